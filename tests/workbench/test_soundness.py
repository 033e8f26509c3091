"""Nothing that onnxruntime can do on a region is ever proved impossible."""

from contextlib import suppress
from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import workbench
from analyses.engine import ranges
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.random_graphs import RandomGraph
from workbench.cli import main


def exactly(value):
    top, bottom = Fraction(float(value)).as_integer_ratio()
    return f"(/ {top} {bottom})"


def spec(lower, upper, outputs, violation="true"):
    lines = [f"(declare-const X_{index} Real)" for index in range(len(lower))]
    lines += [f"(declare-const Y_{index} Real)" for index in range(outputs)]
    for index, (low, high) in enumerate(zip(lower, upper, strict=True)):
        lines.append(f"(assert (<= {exactly(low)} X_{index} {exactly(high)}))")
    return "\n".join([*lines, f"(assert {violation})"])


def runtime_outputs(model, points):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    shape = session.get_inputs()[0].shape
    return np.array([session.run(None, {"x": point.reshape(shape)})[0].ravel() for point in np.float32(points)])


def random_case(seed):
    """A model, a box whose ends are float32 values, and the runtime's outputs on samples of it."""
    rng = np.random.default_rng(seed)
    graph = RandomGraph(rng, *[(1, 2), (2, 2), (2, 4)][seed % 3])
    model, count = graph.model(rng.integers(1, 5)), graph.channels * graph.side**2
    centre = rng.normal(size=count) * graph.pick([0.1, 1, 1, 10]) + graph.pick([0, 0, -20, 20])
    radius = graph.pick([0, 1e-6, 1e-3, 0.1, 1]) * (rng.random(count) < graph.pick([0.3, 1]))
    lower, upper = np.float32([centre - radius, centre + radius])
    points = np.clip(np.float32(centre + radius * rng.uniform(-3, 3, (100, count))), lower, upper)
    return model, lower, upper, runtime_outputs(model, points)


def assert_enclosed(model, lower, upper, outputs):
    """Returns whether every output has bounds. They cannot have any where the runtime's are not finite."""
    found = workbench.bounds(model, spec(lower, upper, outputs.shape[1])).values
    for index, column in enumerate(outputs.T.astype(float)):
        for side, sign in (("lower", -1), ("upper", 1)):
            if (end := found.get(f"Y_{index}_{side}")) is not None:
                assert np.all(sign * column <= sign * end), (index, side, end, column)
    return len(found) == 2 * outputs.shape[1]


def planted(model, lower, upper, outputs, seed, **options):
    """The answer to a violation that only the runtime's most extreme sample is known to meet."""
    index, column = seed % outputs.shape[1], outputs[:, seed % outputs.shape[1]]
    violation = f"(>= Y_{index} {exactly(column.max())})" if seed % 2 else f"(<= Y_{index} {exactly(column.min())})"
    text = spec(lower, upper, outputs.shape[1], violation)
    return workbench.verify(model, text, **{"falsify": False, "timeout": 0.3, "threads": 1, **options}).outcome


@pytest.mark.parametrize("seed", range(60))
def test_bounds_enclose_the_runtime_and_its_worst_sample_is_never_proved_impossible(seed, monkeypatch):
    monkeypatch.setattr(ranges, "MOST_BOXES", 200)
    case = random_case(seed)
    assert_enclosed(*case)
    if np.isfinite(case[3]).all():
        assert planted(*case, seed, timeout=0.1) != "holds"


def enclosed_at(model, *points):
    """Whether there are bounds around the points, which must then enclose the runtime."""
    points = np.float32(points)
    return assert_enclosed(model, points.min(axis=0), points.max(axis=0), runtime_outputs(model, points))


@pytest.mark.parametrize("method", ["auto", "bounds", "smt", "milp", "cegar"])
@pytest.mark.parametrize("inputs", [2, 20])
def test_no_method_proves_a_planted_violation_behind_always_active_neurons(method, inputs):
    rng = np.random.default_rng(inputs)
    layers = [(weights, bias + 3) for weights, bias in random_layers(rng, [inputs, 8, 8, 2])]
    model, points = dense_model(layers, batch=1), np.float32(rng.uniform(0, 0.01, (50, inputs)))
    for side in range(2):
        case = model, points.min(axis=0), points.max(axis=0), runtime_outputs(model, points)
        assert planted(*case, side, method=method) != "holds"


@pytest.mark.parametrize("root, one, half", [(1.41421, 1.0, 0.5), (2**0.5, 1.000005, 0.5), (2**0.5, 1.0, 0.500004)])
def test_gelu_with_constants_that_the_runtime_replaces(root, one, half):
    nodes = [node("Div", ["x", "root"], ["a"]), node("Erf", ["a"], ["b"]), node("Add", ["b", "one"], ["c"])]
    nodes += [node("Mul", ["x", "c"], ["d"]), node("Mul", ["d", "half"], ["y"])]
    model = graph_model(nodes, {"x": [1, 4]}, constants={"root": root, "one": one, "half": half})
    assert enclosed_at(model, [-1, -0.5, 1, 2])


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1), (0, 2, 1, 3)])
def test_a_product_that_underflows_or_overflows_on_the_way(order):
    model = graph_model([node("ReduceProd", ["x"], ["y"])], {"x": [1, 4]})
    assert enclosed_at(model, np.array([1e-25, 1e-25, 1e14, 1e14])[list(order)])
    assert not enclosed_at(model, np.array([1e-25, 1e-25, 1e25, 1e25])[list(order)])


@pytest.mark.parametrize("scaling", [{}, {"std": 2}])
def test_a_value_that_only_a_test_for_nan_reads_still_blocks_a_plan_check(scaling):
    nodes = [node("Log", ["x"], ["log"]), node("IsNaN", ["log"], ["bad"]), node("Where", ["bad", "five", "x"], ["y"])]
    model = {"path": graph_model(nodes, {"x": [1, 1]}, constants={"five": 5.0}), "inputs": [{"name": "x", **scaling}]}
    assert checked("range", {"at_most": 3}, model, {"x": [-1, 2]}, timeout=1).outcome != "holds"
    assert checked("range", {"at_most": 3}, model, {"x": [1, 2]}).outcome == "holds"


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scale", [1.000003, 1.0002])
def test_a_resize_that_barely_moves_an_axis(mode, scale):
    resize = node("Resize", ["x", "", "scales"], ["y"], mode=mode, coordinate_transformation_mode="asymmetric")
    assert enclosed_at(graph_model([resize], {"x": [1, 1, 4, 1]}, constants={"scales": [1, 1, scale, 2]}), [9, 0, 9, 0])


def test_a_coefficient_that_float64_cannot_hold_is_bad_input():
    model = graph_model([node("Relu", ["x"], ["y"])], {"x": [1]})
    with pytest.raises(InputError, match="beyond the range of float64"):
        workbench.verify(model, spec([0], [1], 1, "(>= (* 1e300 1e300 Y_0) 1)"))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    "formula, values, outcome, reason",
    [
        ("always(if(sqrt(x) > 5, -1, 1) > 0)", [-1] * 10, "inconclusive", "undefined"),
        ("always(x > 0 and eventually[0,5](x > 0))", [1] * 6 + [np.nan] * 4, "inconclusive", "'x' is missing"),
        ("always(eventually[0,5](x > 0))", [1] * 6 + [np.nan] * 4, "holds", "could not be judged"),
    ],
)
def test_stl_excuses_the_end_of_a_trace_but_no_unknown_value(formula, values, outcome, reason, dense):
    record = workbench.stl(formula, {"time": np.arange(10.0), "x": np.array(values, float)}, dense=dense)
    assert record.outcome == outcome
    assert reason in record.reason


def test_an_output_that_is_always_zero():
    model = {"path": graph_model([node("Pad", ["x", "pads"], ["y"])], {"x": [1]}, constants={"pads": np.array([0, 1])})}
    assert checked("range", {"at_least": 0.5}, model, {"X": [1, 2]}).outcome == "violated"
    assert checked("range", {"output": "Y_1", "at_most": 0.5}, model, {"X": [1, 2]}).outcome == "holds"


@pytest.mark.parametrize("mistake", [["--timeout", "soon", "a.onnx", "a.vnnlib"], ["--unknown", "a.onnx"], ["a.onnx"]])
def test_a_usage_error_leaves_no_earlier_verdict_and_spares_other_files(tmp_path, mistake):
    for content, stays in (("unsat\n", False), ("(assert true)\n", True)):
        (path := tmp_path / "result").write_text(content)
        with suppress(SystemExit):
            assert main(["verify", *mistake, "--result-file", str(path)]) == 2
        assert path.exists() == stays


def test_a_cast_to_a_small_float_is_not_taken_for_a_cast_to_an_integer():
    nodes = [node("Cast", ["x"], ["a"], to=TensorProto.FLOAT8E4M3FN), node("Cast", ["a"], ["y"], to=TensorProto.FLOAT)]
    record = workbench.verify(graph_model(nodes, {"x": [1]}), spec([0.5], [0.9], 1, "(>= Y_0 0.4)"))
    assert record.outcome == "violated"


def test_float32_overflow_inside_a_float64_model_blocks_a_query_with_a_product():
    nodes = [node("Cast", ["x"], ["a"], to=TensorProto.FLOAT), node("Cast", ["a"], ["y"], to=TensorProto.DOUBLE)]
    query = """(vnnlib-version <2.0>) (declare-network N (declare-input X float64 [1]) (declare-output Y float64 [1]))
        (assert (<= 1e39 X[0] 2e39)) (assert (>= (* Y[0] Y[0]) 1e79))"""
    model = graph_model(nodes, {"x": [1]}, dtype=np.float64)
    assert workbench.verify(model, query, timeout=0.5).outcome != "holds"


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("side, mask, spread", [(4, -1e9, 1), (20, -1e9, 1), (50, -1e4, 1), (4, 0, 500), (50, 0, 500)])
def test_softmax_has_bounds_with_large_masks_and_entries_far_apart(operator, side, mask, spread):
    nodes = [node("Add", ["x", "mask"], ["scores"]), node(operator, ["scores"], ["all"])]
    nodes.append(node("Gather", ["all", "row"], ["y"]))
    constants = {"mask": np.where(np.tri(side), 0.0, mask), "row": np.array([1])}
    centre = np.random.default_rng(0).normal(size=side**2) * spread
    assert enclosed_at(graph_model(nodes, {"x": [side, side]}, constants=constants), centre - 0.01, centre + 0.01)


def test_layer_normalisation_stays_within_the_root_of_its_width():
    model = graph_model(
        [node("LayerNormalization", ["x", "scale"], ["y"])], {"x": [1, 4]}, constants={"scale": [1.0] * 4}
    )
    assert enclosed_at(model, [1, -1, -1, -1], [-1, 1, 1, 1])
    assert workbench.verify(model, spec([-1] * 4, [1] * 4, 4, "(>= Y_0 2.2)"), method="bounds").outcome == "holds"
