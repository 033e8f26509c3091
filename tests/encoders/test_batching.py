"""Rows that are run together give what each gives alone, on onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node as node

from encoders.model import load_model
from encoders.runtime import RuntimeFailure
from tests.support.models import graph_model
from tests.support.onnx_checks import EXPORTS

CONSTANTS = {"zero": [0], "one": [1], "minus": [-1], "far": [-99], "first": 0, "step": 1, "many": [20]}
CONSTANTS |= {"w": np.ones((1, 1, 1)), "shift": [1, 0, 0, -1, 0, 0], "column": [-1, 1, 1], "yes": True}
COUNT = [node("Shape", ["x"], ["s"]), node("Gather", ["s", "first"], ["n"])]
AS_FLOAT = {"to": onnx.TensorProto.FLOAT}


def loop(*nodes, steps="many"):
    """Twenty steps from x, each of which makes `after` from `before` and its number `i`."""
    types = {"i": np.int64, "go": bool, "before": np.float32, "on": bool, "after": np.float32}
    values = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None if kind is np.float32 else []
        )
        for name, kind in types.items()
    ]
    body = onnx.helper.make_graph([*nodes, node("Identity", ["go"], ["on"])], "step", values[:3], values[3:])
    return node("Loop", [steps, "yes", "x"], ["y"], body=body)


# Each takes [rows, 1, 1], and would give other results in a batch.
LEAKS = {
    "recurrence": [node("RNN", ["x", "w", "w"], ["y"], hidden_size=1)],
    "running sum": [node("CumSum", ["x", "first"], ["y"])],
    "centring": [node("ReduceMean", ["x"], ["m"]), node("Sub", ["x", "m"], ["y"])],
    "softmax": [node("Softmax", ["x"], ["y"], axis=-3)],
    "reversal": [node("Slice", ["x", "minus", "far", "zero", "minus"], ["y"])],
    "delay": [node("Pad", ["x", "shift"], ["y"])],
    "first row": [node("Gather", ["x", "zero"], ["a"]), node("Add", ["x", "a"], ["y"])],
    "row count": [*COUNT, node("Cast", ["n"], ["f"], **AS_FLOAT), node("Div", ["x", "f"], ["y"])],
    "row count past the probes": [
        *COUNT,
        node("Div", ["n", "many"], ["q"]),
        node("Cast", ["q"], ["f"], **AS_FLOAT),
        node("Add", ["x", "f"], ["y"]),
    ],
    "row number": [
        *COUNT,
        node("Range", ["first", "n", "step"], ["r"]),
        node("Cast", ["r"], ["f"], **AS_FLOAT),
        node("Reshape", ["f", "column"], ["c"]),
        node("Add", ["x", "c"], ["y"]),
    ],
    "attention": [
        node("Transpose", ["x"], ["q"], perm=[1, 0, 2]),
        node("Transpose", ["x"], ["k"], perm=[1, 2, 0]),
        node("MatMul", ["q", "k"], ["a"]),
        node("MatMul", ["a", "q"], ["y"]),
    ],
    "sum in a loop": [loop(node("CumSum", ["before", "first"], ["after"]))],
    "a step for each row": [*COUNT, loop(node("Tanh", ["before"], ["after"]), steps="n")],
    "axes swapped in a loop": [loop(node("Transpose", ["before"], ["t"]), node("CumSum", ["t", "first"], ["after"]))],
    "another axis in later steps": [
        loop(
            node("Min", ["i", "step"], ["j"]),
            node("Sub", ["step", "j"], ["a"]),
            node("CumSum", ["before", "a"], ["after"]),
        )
    ],
    "shared scale": [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "offset"]),
        node("DequantizeLinear", ["q", "scale", "offset"], ["y"]),
    ],
}


def together_and_alone(model, count=24):
    rows = np.random.default_rng(0).uniform(0.1, 2, (count, model.input_count))
    return model.run(rows), np.array([model.replay(row) for row in rows])


def stacking(model):
    return model._runtime(None).stacking


@pytest.mark.parametrize("first", [1, "batch"])
@pytest.mark.parametrize("nodes", LEAKS.values(), ids=LEAKS)
def test_rows_that_could_meet_are_run_in_turn(nodes, first):
    model = load_model(graph_model(nodes, {"x": [first, 1, 1]}, constants=CONSTANTS))
    assert stacking(model) == "scan"
    assert np.array_equal(*together_and_alone(model))


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("*.onnx.gz")), ids=lambda path: path.name)
def test_real_exports_are_batched_or_scanned(path):
    model = load_model(path)
    assert np.allclose(*together_and_alone(model), atol=1e-5)
    # These have the batch's length among their constants, or a Range over the rows.
    scanned = path.name.startswith(("torch_dynamo", "torch_script_physics"))
    assert stacking(model) == ("scan" if scanned and "activations" not in path.name else "first axis")


def test_a_loop_that_keeps_rows_apart_is_batched():
    model = load_model(graph_model([loop(node("Add", ["before", "x"], ["after"]))], {"x": [1, 2]}, constants=CONSTANTS))
    assert np.array_equal(*together_and_alone(model))
    assert stacking(model) == "first axis"


def random_step(rng, source, result, earlier):
    """A node on a tensor of three axes that gives another, and its constants."""
    axis, name = int(rng.integers(-3, 3)), f"for {result}"
    shapes = [[-1, 2, 2], [2, -1, 2], [2, 2, -1], [0, 0, -1], [-1, 1, 2], [1, -1, 4], [-1, 4, 1]]
    steps = [
        (node("Transpose", [source], [result], perm=rng.permutation(3).tolist()), {}),
        (node("Reshape", [source, name], [result]), {name: shapes[rng.integers(len(shapes))]}),
        (node("Softmax", [source], [result], axis=axis), {}),
        (node("CumSum", [source, name], [result]), {name: axis}),
        (node("ReduceMax", [source, name], [result]), {name: [axis]}),
        (node("Gather", [source, name], [result], axis=axis), {name: [1, 0]}),
        (node("Concat", [source, earlier], [result], axis=axis), {}),
        (node("Mul", [source, earlier], [result]), {}),
        (node("MatMul", [source, earlier], [result]), {}),
        (node("MatMul", [name, source], [result]), {name: rng.normal(size=(2, 2))}),
    ]
    return steps[rng.choice(len(steps), p=[0.25, 0.25, *[0.0625] * 8])]


def test_random_graphs_that_move_their_axes_never_mix_rows():
    rng, seen = np.random.default_rng(0), []
    for _ in range(400):
        names = ["x", "a", "b", "c", "y"]
        steps = [random_step(rng, names[at], names[at + 1], names[rng.integers(at + 1)]) for at in range(4)]
        constants = {name: value for _, own in steps for name, value in own.items()}
        model = load_model(graph_model([step for step, _ in steps], {"x": ["n", 2, 2]}, constants=constants))
        try:
            model.replay(np.ones(4))
        except RuntimeFailure:
            continue
        assert np.allclose(*together_and_alone(model, 16), atol=1e-5), onnx.printer.to_text(model.proto)
        seen.append(stacking(model))
    assert seen.count("first axis") > 30 and seen.count("scan") > 30
