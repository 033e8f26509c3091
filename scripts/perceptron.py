"""Saves the weights of a ReLU network as ONNX."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Layers = list[tuple[NDArray[np.floating], NDArray[np.floating]]]  # weights [in, out] and bias


def save_perceptron(path: Path, layers: Layers, last: str = "Identity") -> None:
    """`last` is the operator after the last layer. A `Clip` is to [0, 1]."""
    limits = {"zero": 0, "one": 1} if last == "Clip" else {}
    constants: dict[str, object] = dict(limits)
    nodes, value = [], "input"
    for index, (weights, bias) in enumerate(layers):
        constants |= {f"weights{index}": weights, f"bias{index}": bias}
        nodes.append(helper.make_node("Gemm", [value, f"weights{index}", f"bias{index}"], [value := f"sum{index}"]))
        if index < len(layers) - 1:
            nodes.append(helper.make_node("Relu", [value], [value := f"hidden{index}"]))
    nodes.append(helper.make_node(last, [value, *limits], ["output"]))
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", len(layers[0][0])])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", len(layers[-1][1])])],
        [numpy_helper.from_array(np.asarray(array, np.float32), key) for key, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
