"""Small ONNX models for tests."""

from itertools import pairwise

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def graph_model(nodes, inputs, outputs=("y",), constants=None, dtype=np.float32, opset=20):
    """`inputs` maps names to shapes. Floating-point constants are converted to `dtype`."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    arrays = {name: np.asarray(value) for name, value in (constants or {}).items()}
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, element, None) for name in outputs],
        [numpy_helper.from_array(a.astype(dtype) if a.dtype.kind == "f" else a, name) for name, a in arrays.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def dense_model(layers, activation="Relu", dtype=np.float32, batch="batch"):
    """A perceptron from x to y. `layers` lists (weights [out, in], bias [out]); the last has no activation."""
    nodes, constants, previous = [], {}, "x"
    for index, (weights, bias) in enumerate(layers):
        constants |= {f"w{index}": np.asarray(weights, float), f"b{index}": np.asarray(bias, float)}
        last = index == len(layers) - 1
        result = "y" if last else f"z{index}"
        nodes.append(helper.make_node("Gemm", [previous, f"w{index}", f"b{index}"], [result], f"fc{index}", transB=1))
        if not last:
            previous = f"h{index}"
            nodes.append(helper.make_node(activation, [result], [previous], f"activation{index}"))
    return graph_model(nodes, {"x": [batch, np.shape(layers[0][0])[1]]}, constants=constants, dtype=dtype)


def loop_model(steps, depth=1):
    """Applies tanh `depth` times in each step. Without a number of steps, it never ends."""
    types = {"step": TensorProto.INT64, "go": TensorProto.BOOL, "on": TensorProto.BOOL}
    step, go, on = (helper.make_tensor_value_info(name, kind, []) for name, kind in types.items())
    before, after = (helper.make_tensor_value_info(f"h{index}", TensorProto.FLOAT, [1, 1]) for index in (0, depth))
    nodes = [helper.make_node("Tanh", [f"h{index}"], [f"h{index + 1}"]) for index in range(depth)]
    body = helper.make_graph(
        [*nodes, helper.make_node("Identity", ["go"], ["on"])], "body", [step, go, before], [on, after]
    )
    loop = helper.make_node("Loop", ["steps" if steps else "", "always", "x"], ["y"], body=body)
    return graph_model([loop], {"x": [1, 1]}, constants={"steps": steps or 0, "always": True})


def random_layers(rng, widths):
    """Layers for `dense_model`, scaled so that values keep their size."""
    return [(rng.normal(size=(m, n)) * (2 / n) ** 0.5, rng.normal(size=m) * 0.3) for n, m in pairwise(widths)]
