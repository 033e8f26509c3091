import warnings

import numpy as np
import pytest
from onnx import TensorProto, helper

import workbench
from analyses.monitors import storage
from analyses.monitors.examples import Examples
from analyses.monitors.export import Sketch
from analyses.monitors.methods import METHODS, Effort
from analyses.monitors.monitor import PARTS, SCORE
from analyses.monitors.runs import Run, sliding
from analyses.monitors.training import split
from specs.errors import InputError
from tests.support.models import dense_model, graph_model
from tests.support.monitors import DESIGN, DEVIATION, SMOOTHER, level_run, level_runs

RUNS = level_runs(0, 8)


@pytest.fixture(scope="module")
def tracks():
    """Windows of nine positions and an estimate, as in the paper."""
    random = np.random.default_rng(0)
    features = np.cumsum(random.normal(0, 50, (400, 10, 2)), axis=1).reshape(400, 20) + 300
    runs = np.arange(400) // 100
    return Examples(features, random.pareto(3, 400), runs, runs < 3, 9, 2, 0, estimates=True)


def standardised(features):
    points = features.reshape(-1, 10, 2)
    return ((points - points[:, :9].mean(1, keepdims=True)) / points[:, :9].std(1, keepdims=True)).reshape(-1, 20)


@pytest.mark.filterwarnings("ignore:Got `batch_size`")
@pytest.mark.parametrize(("method", "parameters"), [("paper-2", 922), ("paper-10", 1250), ("paper-autoencoder", 266)])
def test_a_preset_has_the_papers_size_and_its_export_matches_scikit_learn(tracks, method, parameters):
    sketch = Sketch.blank(20)
    estimator = METHODS[method](sketch, tracks, Effort(seed=0, epochs=2, bands=2)).estimator
    model, scaled = sketch.model(), standardised(tracks.features)
    weights = {tensor.name: np.prod(tensor.dims) for tensor in model.proto.graph.initializer}
    layers = [node for node in model.proto.graph.node if node.op_type == "Gemm"]
    assert sum(weights[name] for layer in layers for name in layer.input[1:]) == sketch.parameters == parameters
    if method == "paper-autoencoder":
        rebuilt = estimator.predict(scaled)
        assert rebuilt.min() > 0 and rebuilt.max() < 1
        expected = np.sqrt(np.square(scaled - rebuilt).mean(axis=1, keepdims=True))
        assert model.run(tracks.features, [SCORE]) == pytest.approx(expected, abs=1e-3)
    else:
        assert model.run(tracks.features, [PARTS]) == pytest.approx(estimator.predict_proba(scaled), abs=1e-4)
    assert np.isfinite(model.run(np.full((1, 20), 1234.5))).all()


def test_bands_have_equal_counts(tracks):
    edges, bands = tracks.bands(10)
    assert len(edges) == 9
    assert np.bincount(bands[tracks.fitting]).tolist() == [30] * 10


def test_whole_runs_are_held_out():
    runs = [Run(str(number), np.arange(8.0), np.zeros((8, 1)), ("x",)) for number in range(8)]
    fitting, held_out = ({run.name for run in part} for part in split(runs, seed=3))
    assert (len(fitting), len(held_out), fitting & held_out) == (6, 2, set())
    (early,), (late,) = split(runs[:1], seed=3)
    assert early.time.max() < late.time.min()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"method": "autoencoder"},
        {"context": ["truth"], "truth": None, "tensors": [SMOOTHER.graph.node[0].output[0]], "window": 5},
    ],
)
def test_a_trained_monitor_catches_outliers(tmp_path, changes):
    path = tmp_path / "monitor.zip"
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        workbench.train_monitor(DESIGN | changes, RUNS, path, epochs=30)
    workbench.calibrate_monitor(path, level_runs(100, 19))
    record = workbench.assess_monitor(path, level_runs(200, 10), faults={"kind": "outlier", "size": 3}, positions=50)
    assert record.values["detection_rate"] == 1
    assert record.values["false_alarm_rate"] < 0.05
    assert record.details["shares_all_inputs"] == ([] if "context" in changes else ["monitor"])
    assert any(table.title.startswith("Reconstruction error") for table in record.tables)


def test_a_forecaster_expects_more_noise_where_its_context_says_so(tmp_path):
    def run(seed):
        random = np.random.default_rng(seed)
        noise = np.full(300, 1.0 + 9 * (seed % 2))
        return {"level": random.normal(50, noise), "noise": noise}

    path = tmp_path / "monitor.zip"
    design = {"baseline": SMOOTHER, "inputs": "level", "context": ["noise"], "epochs": 3}
    workbench.train_monitor(design, [run(seed) for seed in range(12)], path)
    monitor = storage.load(path)
    quiet, loud = (monitor.score(sliding(np.column_stack(list(run(seed).values())), 3)).values for seed in (20, 21))
    assert np.quantile(loud, 0.9) == pytest.approx(np.quantile(quiet, 0.9), rel=0.5)


def test_a_baseline_of_single_rows_gets_an_autoencoder(tmp_path):
    def rows(seed):
        speed = np.random.default_rng(seed).uniform(1, 2, 500)
        return {"speed": speed, "drag": speed**2}

    path = tmp_path / "monitor.zip"
    design = {"baseline": dense_model([(np.ones((1, 2)), np.zeros(1))]), "inputs": ["speed", "drag"], "epochs": 100}
    assert workbench.train_monitor(design, rows(0), path).method == "autoencoder"
    workbench.calibrate_monitor(path, rows(1), span=1, alpha="1%")
    outcomes = [workbench.monitor(path, {"speed": [1.5], "drag": [drag]}).outcome for drag in (2.25, 3.9)]
    assert outcomes == ["holds", "violated"]


def test_a_classifier_is_compared_with_chance(tmp_path):
    record = workbench.train_monitor(DESIGN, RUNS, tmp_path / "m.zip", method="classifier", bands=3, epochs=5)
    assert {"balanced_accuracy", "pcc", "majority_baseline", "ece", "accuracy_within_1"} <= record.intervals.keys()
    assert record.values["pcc"] == pytest.approx(1 / 3, abs=0.03)


def test_training_repeats_exactly(tmp_path):
    for name in ("one.zip", "other.zip"):
        workbench.train_monitor(DESIGN, RUNS, tmp_path / name, epochs=2)
    assert (tmp_path / "one.zip").read_bytes() == (tmp_path / "other.zip").read_bytes()


def imported_scores(tmp_path, model, **imported):
    workbench.train_monitor(DESIGN | {"imported": {"path": model, **imported}}, RUNS, tmp_path / "m.zip")
    return storage.load(tmp_path / "m.zip").score(np.array([[[3.0], [6.0], [9.0]]])).values[0, 0]


def test_an_imported_reconstruction_is_scored_by_its_root_mean_square(tmp_path):
    halves = dense_model([(np.eye(4) / 2, np.zeros(4))])
    assert imported_scores(tmp_path, halves, gives="reconstruction") == pytest.approx(np.sqrt(162 / 4) / 2)


def test_imported_probabilities_are_scored_by_their_expected_band(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["logits"]), helper.make_node("Softmax", ["logits"], ["y"])]
    weights = np.zeros((4, 3), np.float32)
    weights[0, 2] = np.log(2) / 3
    model = graph_model(nodes, {"x": [1, 4]}, ["y"], {"w": weights})
    assert imported_scores(tmp_path, model, gives="probabilities", edges=[0.02, 0.05]) == pytest.approx(0.625)


def test_a_classifier_as_scikit_learn_exports_it_is_imported(tmp_path):
    shared = {"domain": "ai.onnx.ml"}
    linear = {"coefficients": [0.0] * 8, "intercepts": [0.0, np.log(3)], "post_transform": "SOFTMAX"}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "p"], classlabels_ints=[0, 1], **linear, **shared),
        helper.make_node("ZipMap", ["p"], ["maps"], classlabels_int64s=[0, 1], **shared),
    ]
    maps = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = [
        helper.make_tensor_value_info("label", TensorProto.INT64, [None]),
        helper.make_value_info("maps", helper.make_sequence_type_proto(maps)),
    ]
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 4])], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("ai.onnx.ml", 1)], ir_version=8)
    assert imported_scores(tmp_path, model, gives="probabilities") == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": ["level", "truth"], "estimates": False, "truth": None}, "not whole samples"),
        ({"window": 2}, "reads 3 samples"),
        ({"tensors": ["nowhere"]}, "no tensor 'nowhere'"),
        ({"context": ["levle"]}, "did you mean 'level'"),
        ({"outputs": ["truth"]}, "names both a column and an output"),
        ({"method": "paper-2", "truth": None}, "name the 'truth' columns"),
        ({"window": 60}, "too few complete windows"),
        ({"max_gap": 0.2}, "longer than the sample period"),
        ({"imported": {"path": DEVIATION, "gives": "score"}, "window": 4}, "takes 4 values, and the design has 5"),
        ({"imported": {"path": DEVIATION, "gives": "reconstruction"}}, "gives 1 values, and 4 are expected"),
        (
            {"imported": {"path": dense_model([(np.ones((2, 4)), np.zeros(2))]), "gives": "probabilities"}},
            "not probabilities",
        ),
    ],
)
def test_a_bad_design_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        workbench.train_monitor(DESIGN | changes, RUNS, tmp_path / "m.zip")
    assert not list(tmp_path.iterdir())


def test_runs_without_a_window_are_refused(tmp_path):
    with pytest.raises(InputError, match="complete window"):
        workbench.train_monitor(DESIGN, [level_run(0, 2), level_run(1, 2)], tmp_path / "m.zip")


def test_a_trained_score_cannot_be_negative(tmp_path):
    path = tmp_path / "monitor.zip"
    workbench.train_monitor(DESIGN, RUNS, path, epochs=2)
    workbench.calibrate_monitor(path, level_runs(100, 19))
    record = workbench.monitor(path, level_run(300), formula="always(score >= 0)")
    assert (record.outcome, record.reason[:7]) == ("inconclusive", "Vacuous")
    assert workbench.monitor(path, level_run(300), formula="always(score < 100)").outcome == "holds"
