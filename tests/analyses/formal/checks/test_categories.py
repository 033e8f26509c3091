"""Categories, whole numbers and missing values. The oracle is onnxruntime, fed every cell as a caller would feed it."""

import io
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import workbench
from analyses.engine.decision import Options
from analyses.engine.driver import decide
from analyses.proofs.checker import check
from encoders.builder import NetworkBuilder
from specs.errors import EvidenceError, InputError
from specs.query import Query, Region, Row
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model, random_layers

HEALTH, PLANS, DOORS = ["good", "fair", "poor"], ["family", "single"], [2, 3, 4, 5]
DOMAIN = {
    "load": {"values": [0.5, 1, 4], "missing": True},
    "doors": {"range": [2, 5], "integer": True},
    "health": {"values": HEALTH},
    "plan": {"values": PLANS},
}
TYPES = {"doors": TensorProto.INT64, "health": TensorProto.STRING, "plan": TensorProto.STRING}


def ml(operator, source, result, **settings):
    return helper.make_node(operator, [source], [result], domain="ai.onnx.ml", **settings)


def pipeline(layers):
    """A port for each column: an imputer, a scaler of integers, a one-hot and an ordinal encoder, and a perceptron."""
    model = dense_model(layers)
    nodes = [
        ml("Imputer", "load", "known", imputed_value_floats=[2.0], replaced_value_float=np.nan),
        ml("Scaler", "doors", "scaled", offset=[3.0], scale=[0.5]),
        ml("OneHotEncoder", "health", "hot", cats_strings=sorted(HEALTH), zeros=0),
        helper.make_node("Flatten", ["hot"], ["flat"]),
        ml("LabelEncoder", "plan", "code", keys_strings=PLANS, values_int64s=[0, 1]),
        helper.make_node("Cast", ["code"], ["ordinal"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["known", "scaled", "flat", "ordinal"], ["x"], axis=1),
    ]
    ports = [helper.make_tensor_value_info(name, TYPES.get(name, TensorProto.FLOAT), ["rows", 1]) for name in DOMAIN]
    graph = helper.make_graph([*nodes, *model.graph.node], "p", ports, model.graph.output, model.graph.initializer)
    model.graph.CopyFrom(graph)
    return {"path": model, "outputs": ["y"]}


def every_cell(model):
    """[load, doors, health, plan]; the last load is missing."""
    columns = zip(*product([0.5, 1, 4, np.nan], DOORS, HEALTH, PLANS), strict=True)
    types = (np.float32, np.int64, object, object)
    feeds = {name: np.array(own, kind)[:, None] for name, own, kind in zip(DOMAIN, columns, types, strict=True)}
    (outputs,) = onnxruntime.InferenceSession(model["path"].SerializeToString()).run(None, feeds)
    return outputs.astype(float).reshape(4, 4, 3, 2)


# y = load + (doors - 3) / 2 + 10 [health is poor] + 100 [plan is single], where a missing load is 2
SUM = pipeline([([[1, 1, 0, 0, 10, 100]], [0])])
RANGED = DOMAIN | {"load": {"range": [3, 8], "missing": True}}


@pytest.mark.parametrize("seed", range(4))
def test_verdicts_are_those_of_running_every_cell(seed):
    model = pipeline(random_layers(np.random.default_rng(seed), [6, 8, 8, 1]))
    cells = every_cell(model)
    given = 'health != "fair" and doors > 2 and (load == missing or load < 4)'
    worst = [
        ("range", {}, "at_most", cells.max()),
        ("range", {"given": given}, "at_most", cells[[0, 1, 3], 1:][:, :, [0, 2]].max()),
        ("independence", {"input": "health"}, "tolerance", np.ptp(cells, axis=2).max()),
        ("stability", {"radius": {"doors": 1.5}}, "tolerance", np.abs(np.diff(cells, axis=1)).max()),
        ("monotonic", {"increasing_in": "doors"}, "tolerance", (np.maximum.accumulate(cells, 1) - cells).max()),
        ("monotonic", {"increasing_in": "load"}, "tolerance", (np.maximum.accumulate(cells[:3]) - cells[:3]).max()),
    ]
    for kind, settings, key, limit in worst:
        assert checked(kind, settings | {key: limit + 1e-3}, model, DOMAIN, timeout=5).basis == "certified", (
            kind,
            settings,
        )
        if key == "at_most" or limit > 1e-3:
            assert checked(kind, settings | {key: limit - 1e-3}, model, DOMAIN, timeout=5).outcome == "violated", (
                kind,
                settings,
            )
    beside = float(np.nextafter(np.float32(cells.max()), np.float32(-np.inf)))
    assert checked("range", {"at_most": beside}, model, DOMAIN, timeout=5).outcome != "holds"
    assert checked("range", {"at_most": cells.max() + 1e-6}, model, DOMAIN, timeout=5).outcome != "violated"


def test_a_counterexample_speaks_of_categories_and_missing_values():
    record = checked("property", {"given": 'health == "poor" and plan != single', "then": "y >= 12"}, SUM, RANGED)
    assert "health = 'poor'" in record.reason
    assert [row[3] for row in record.tables[0].rows] == ["missing", 2, "poor", "family", 11.5]


@pytest.mark.parametrize(
    ("given", "then", "outcome"),
    [
        ("load != missing", "y >= 2.4", "holds"),
        ("load <= 4", "y >= 2.4", "holds"),  # a comparison with a missing value is false
        ("not load > 4", "y >= 2.4", "violated"),
        ("2 < doors < 3", "y < 0", "inconclusive"),
        ('health == "good" and health == "poor"', "y < 0", "inconclusive"),
    ],
)
def test_conditions(given, then, outcome):
    assert checked("property", {"given": given, "then": then}, SUM, RANGED).outcome == outcome


def test_many_whole_numbers_have_nothing_between_them():
    nodes = [helper.make_node("Mul", ["x", "pi"], ["angle"]), helper.make_node("Sin", ["angle"], ["y"])]
    model = {"path": graph_model(nodes, {"x": [1, 1]}, constants={"pi": np.pi})}
    assert checked("range", {"at_most": 0.1}, model, {"X": [0, 200]}).outcome == "violated"
    assert checked("range", {"at_most": 0.1}, model, {"X": {"range": [0, 200], "integer": True}}).basis == "certified"


@pytest.mark.parametrize(
    ("changes", "given", "words"),
    [
        ({}, 'health == "por"', "no value 'por'.*poor"),
        ({}, "health > 1", "'health' is text"),
        ({"health": [0, 2]}, None, r"values: \[fair, good, poor\]"),
        ({"health": {"values": ["good", "Poor"]}}, None, "did you mean 'poor'"),
        ({"load": {"values": ["low", "high"]}}, None, "takes numbers"),
        ({"doors": {"values": [2.5]}}, None, "takes int64"),
    ],
)
def test_mistakes_are_named(changes, given, words):
    with pytest.raises(InputError, match=words):
        checked("range", {"given": given, "at_most": 500}, SUM, DOMAIN | changes)


def test_a_category_on_which_the_model_fails_is_never_proved():
    with pytest.raises(InputError, match="Unknown Category"):
        checked("range", {"at_most": 500}, SUM, DOMAIN | {"health": {"values": ["good", "unheard of"]}})


ROWS = "plan,health,doors,load,truth\nsingle,poor,3,4,114\n family ,good,5,,3\nnew,fair,2,NA,-98.5\n"


@pytest.mark.parametrize(("radius", "outcome"), [(0.9, "holds"), (1, "violated")])
def test_only_numbers_that_are_present_move_and_whole_ones_by_whole_steps(tmp_path, radius, outcome):
    (tmp_path / "rows.csv").write_text(ROWS)
    settings = {"data": str(tmp_path / "rows.csv"), "label": "truth", "radius": radius, "tolerance": 1}
    record = checked("robustness", settings, SUM, RANGED)
    assert record.outcome == outcome, record.reason


def test_data_with_text_and_gaps_is_measured(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    data = {"data": str(tmp_path / "rows.csv")}
    assert checked("evaluation", data | {"label": "truth"}, SUM).values["rmse"] == 0
    assert checked("partial_dependence", data | {"inputs": "health"}, SUM, DOMAIN).values["effect.health"] == 10
    assert checked("data_quality", data, SUM, RANGED).values["outside_domain"] == pytest.approx(1 / 3)


def test_a_counterfactual_starts_from_categories():
    point = {"load": "missing", "doors": 2, "health": "good", "plan": "family"}
    record = checked("counterfactual", {"point": point, "threshold": 2.2}, SUM, RANGED)
    assert record.details["counterfactual"] == point | {"doors": 4}


def test_init_and_inspect_list_the_categories(tmp_path):
    onnx.save(SUM["path"], tmp_path / "m.onnx")
    record = workbench.inspect(tmp_path / "m.onnx")
    assert record.details["provable"]
    assert record.tables[1].rows == [["health", 3, "fair, good, poor"], ["plan", 2, "family, single"]]
    plan = workbench.init(tmp_path / "m.onnx", tmp_path / "plan.yaml")
    assert 'health: {values: ["fair", "good", "poor"]}' in plan.read_text()


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "SIGMOID", "RBF"])
def test_a_support_vector_machine_is_proved_to_its_largest_value(kernel):
    random = np.random.default_rng(0)
    arrays = {"support_vectors": random.random(10), "coefficients": random.normal(size=5), "rho": [0.3]}
    node = ml("SVMRegressor", "x", "y", kernel_type=kernel, kernel_params=[1.5, 0.5, 3.0], n_supports=5, **arrays)
    model = graph_model([node], {"x": ["rows", 2]})
    grid = np.array(list(product(np.linspace(0, 1, 101), repeat=2)), np.float32)
    largest = float(onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": grid})[0].max())
    assert checked("range", {"at_most": largest + 0.01}, {"path": model}, {"X": [0, 1]}).basis == "certified"
    assert checked("range", {"at_most": largest - 0.01}, {"path": model}, {"X": [0, 1]}).outcome == "violated"


def test_the_label_of_a_support_vector_machine_is_proved_by_its_lowest_score():
    settings = {"vectors_per_class": [1, 1], "support_vectors": [0.0, 1.0], "coefficients": [1.0, -1.0], "rho": [0.0]}
    settings |= {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 3.0], "classlabels_ints": [7, 9]}
    node = helper.make_node("SVMClassifier", ["x"], ["label", "y"], domain="ai.onnx.ml", **settings)
    model = graph_model([node], {"x": ["rows", 1]}, ("label", "y"))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    rows = np.float32([[0.2], [0.8]])
    labels = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})[0]
    asked = {"data": {"x": rows[:, 0], "label": labels}, "label": "label"}
    assert checked("robustness", asked | {"radius": 0.29}, {"path": model}).basis == "certified"
    assert checked("robustness", asked | {"radius": 0.31}, {"path": model}).outcome == "violated"


def test_monotonicity_along_an_input_leaves_out_its_missing_value():
    assert checked("monotonic", {"increasing_in": ["load", "doors"]}, SUM, RANGED).basis == "certified"
    assert checked("monotonic", {"decreasing_in": "load"}, SUM, RANGED).outcome == "violated"


def test_the_checker_takes_only_a_whole_input_for_whole():
    builder = NetworkBuilder(1)
    network = builder.build(builder.elementwise("wave", "sin", builder.combine("angle", [(np.pi, builder.inputs)])))
    query = Query(1, 1, (Region((Fraction(0),), (Fraction(5),), ((Row(((1, Fraction(-1)),), Fraction(-1, 2)),),)),))
    whole = replace(query, whole=frozenset([0]))
    certificate = decide(network, whole, lambda _: False, Options(certify=True, timeout=10)).certificate
    check(network, whole, "model", io.BytesIO(certificate))
    with pytest.raises(EvidenceError):
        check(network, query, "model", io.BytesIO(certificate))


def test_an_embedding_is_charged_the_rounding_of_its_table():
    table = np.random.default_rng(0).normal(size=(10, 3))
    nodes = [helper.make_node("Gather", ["table", "x"], ["rows"]), helper.make_node("ReduceSum", ["rows"], ["y"])]
    model = graph_model(nodes, {"x": [1, 3]}, constants={"table": table})
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    record = checked("range", {"at_most": 3 * table.sum(axis=1).max() + 1e-3}, {"path": model}, {"X": [0, 9]})
    assert (record.basis, record.details["element_type"]) == ("certified", "float32")


def test_a_missing_value_that_nothing_replaces_is_a_counterexample():
    domain, test = {"X": {"range": [0, 1], "missing": True}}, helper.make_node("IsNaN", ["x"], ["absent"])
    replaced = graph_model(
        [test, helper.make_node("Where", ["absent", "c", "x"], ["y"])], {"x": [1, 1]}, constants={"c": 7.0}
    )
    assert checked("range", {"within": [-0.1, 7.1]}, {"path": replaced}, domain).basis == "certified"
    assert checked("range", {"at_most": 6.9}, {"path": replaced}, domain).outcome == "violated"
    passed_on = graph_model([helper.make_node("Neg", ["x"], ["y"])], {"x": [1, 1]})
    assert "X_0 = missing" in checked("range", {"at_most": 99}, {"path": passed_on}, domain).reason


def test_bins_are_proved_as_skl2onnx_writes_them():
    steps = [("Less", "x", "edges", "below"), ("Mul", "x", "zero", "none"), ("Add", "none", "one", "last")]
    nodes = [helper.make_node(operator, operands, [result]) for operator, *operands, result in steps]
    nodes += [
        helper.make_node("Cast", ["below"], ["flags"], to=TensorProto.FLOAT),
        helper.make_node("Concat", ["flags", "last"], ["row"], axis=1),
        helper.make_node("ArgMax", ["row"], ["bin"], axis=1),
        ml("OneHotEncoder", "bin", "hot", cats_int64s=[0, 1, 2]),
        helper.make_node("MatMul", ["hot", "points"], ["y"]),
    ]
    constants = {"edges": [0.25, 0.5], "zero": [0.0], "one": [1.0], "points": [[1.0], [2.0], [4.0]]}
    model = {"path": graph_model(nodes, {"x": [1, 1]}, constants=constants)}
    assert checked("range", {"at_most": 2.1}, model, {"X": [0, 0.49]}).basis == "certified"
    assert checked("range", {"at_most": 2.1}, model, {"X": [0, 0.5]}).outcome == "violated"


def test_a_category_that_reads_as_a_number_is_the_models_own():
    encoder = ml("LabelEncoder", "grade", "y", keys_strings=["1.0", "2.0"], values_floats=[5.0, 6.0], default_float=0.0)
    model = graph_model([encoder], {"grade": ["rows", 1]})
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.STRING
    declared = {"path": model, "inputs": ["grade"]}
    record = checked("property", {"then": "y < 5.5"}, declared, {"grade": {"values": [1.0, 2.0]}})
    assert record.outcome == "violated" and "grade = '2.0', y = 6" in record.reason


def test_codes_in_place_of_the_models_texts_are_refused():
    with pytest.raises(InputError, match="knows none of these values; its categories are fair, good, poor"):
        checked("range", {"at_most": 500}, SUM, DOMAIN | {"health": {"values": [0, 1, 2]}})


def test_a_pass_names_the_numbers_that_the_radius_did_not_move():
    model = {"path": dense_model([([[1, 9]], [0])]), "inputs": ["load", "children"]}
    domain = {"load": [0, 5], "children": {"values": [0, 1, 2]}}
    record = checked("stability", {"radius": 1, "tolerance": 2}, model, domain)
    assert record.outcome == "holds" and record.reason.endswith("were not moved: children.")


def test_a_cell_finds_the_category_that_was_learnt_with_its_space(tmp_path):
    keys = [" Private", " ?", "State "]
    encoder = ml("LabelEncoder", "work", "y", keys_strings=keys, values_floats=[5.0, 6.0, 7.0], default_float=0.0)
    model = graph_model([encoder], {"work": ["rows", 1]})
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.STRING
    (tmp_path / "rows.csv").write_text("truth,work\n" + "5.5, Private\n6.5, ?\n7.5,State \n" * 4)
    settings, declared = {"data": tmp_path / "rows.csv", "label": "truth"}, {"path": model, "inputs": ["work"]}
    for domain in ({}, {"work": {"values": keys[:1]}}):
        assert workbench.check("evaluation", settings, models={"m": declared}, domain=domain).values["mae"] == 0.5


def on_port(kind, nodes, **constants):
    model = graph_model(nodes, {"x": ["rows", 1]}, constants=constants)
    model.graph.input[0].type.tensor_type.elem_type = kind
    return {"path": model, "inputs": ["x"], "outputs": ["y"]}


def test_categories_that_differ_by_a_space_or_a_capital_stay_apart(tmp_path):
    encoder = ml("LabelEncoder", "x", "y", keys_strings=["a", " a", "A"], values_floats=[1.0, 5.0, 7.0])
    model = on_port(TensorProto.STRING, [encoder])
    (tmp_path / "rows.csv").write_text("truth,x\n" + "1.5,a\n5.5, a\n7.5,A\n" * 4)
    assert checked("evaluation", {"data": str(tmp_path / "rows.csv"), "label": "truth"}, model).values["mae"] == 0.5
    assert checked("range", {"given": 'x == " a"', "within": [4, 6]}, model).basis == "certified"


def test_a_row_of_a_long_table_is_not_taken_for_an_integer_like_its_index():
    nodes = [helper.make_node("Gather", ["table", "x"], ["row"]), helper.make_node("Add", ["row", "row"], ["y"])]
    model = on_port(TensorProto.INT64, nodes, table=0.2 * (np.arange(1100) == 1000))
    assert checked("range", {"at_most": 0.3}, model, {"x": [0, 1099]}).outcome == "violated"
    assert checked("range", {"at_most": 0.5}, model, {"x": [0, 1099]}).basis == "certified"


def test_a_missing_value_is_not_lost_in_a_choice_by_index():
    nodes = [helper.make_node("ArgMax", ["k"], ["i"]), helper.make_node("Gather", ["x", "i"], ["y"])]
    model = {"path": graph_model(nodes, {"x": [2], "k": [2]}), "inputs": ["a", "b", "c", "d"]}
    domain = {"a": {"range": [0, 1], "missing": True}, "b": [0, 1], "c": [0, 1], "d": [0, 1]}
    assert checked("range", {"given": "c < 1e-9 and d <= c", "at_most": 2}, model, domain, timeout=1).outcome != "holds"


def test_a_large_code_is_charged_its_rounding_to_a_float():
    encoder = ml("LabelEncoder", "x", "code", keys_int64s=[0, 1], values_int64s=[0, 2**24 + 3])
    model = on_port(TensorProto.INT64, [encoder, helper.make_node("Cast", ["code"], ["y"], to=TensorProto.FLOAT)])
    assert checked("range", {"at_most": 2**24 + 3.5}, model, {"x": [0, 1]}).outcome == "violated"


def test_a_category_that_would_become_its_neighbour_is_refused():
    encoder = ml("LabelEncoder", "x", "y", keys_int64s=[1, 2**53 + 1], values_floats=[0.0, 9.0])
    with pytest.raises(InputError, match="9007199254740993 is too large"):
        checked("range", {"at_most": 1}, on_port(TensorProto.INT64, [encoder]), {"x": {"values": [1, 2**53 + 1]}})


def test_the_categories_in_the_file_do_not_narrow_a_condition():
    encoder = ml("LabelEncoder", "x", "y", keys_int64s=[1, 2, 3], values_floats=[0.0] * 3, default_float=9.0)
    model = on_port(TensorProto.INT64, [encoder])
    assert checked("range", {"given": "x == 2", "at_most": 1}, model).basis == "certified"
    for given in ("0 <= x <= 10", "x == 2 or x == 7"):
        with pytest.raises(InputError, match="'x' has no range"):
            checked("range", {"given": given, "at_most": 1}, model)
        domain = {"x": {"range": [0, 10], "integer": True}}
        assert checked("range", {"given": given, "at_most": 1}, model, domain).outcome == "violated"
