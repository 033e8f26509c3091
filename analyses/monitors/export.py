"""Writes a detector as ONNX, from its raw features to its score, so that a proof covers all that runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from analyses.monitors.monitor import PARTS, SCORE
from encoders.model import Model, load_model
from encoders.network import Floats

OPSET, IR_VERSION = 17, 8
FEATURES = "features"
ACTIVATIONS = {"relu": "Relu", "logistic": "Sigmoid", "tanh": "Tanh"}


class Sketch:
    """Adds nodes to a model. It uses only operators that read the same in every opset, since the model may be old."""

    def __init__(self, proto: onnx.ModelProto, dtype: type[np.floating]) -> None:
        self.proto, self.dtype, self.parameters = proto, dtype, 0

    @classmethod
    def blank(cls, width: int) -> "Sketch":
        features = helper.make_tensor_value_info(FEATURES, onnx.TensorProto.FLOAT, ["windows", width])
        graph = helper.make_graph([], "monitor", [features], [])
        opsets = [helper.make_opsetid("", OPSET)]
        return cls(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), np.float32)

    @classmethod
    def extending(cls, model: Model) -> "Sketch":
        proto = onnx.load_model_from_string(model.proto.SerializeToString())
        proto.ir_version = max(proto.ir_version, 4)  # before that, each weight had to be an input too
        if not any(opset.domain in ("", "ai.onnx") for opset in proto.opset_import):
            proto.opset_import.append(helper.make_opsetid("", OPSET))
        for node in proto.graph.node:
            if node.op_type == "ZipMap":
                node.CopyFrom(helper.make_node("Identity", node.input, node.output))
        sketch = cls(proto, model.element_type)
        weights = map(numpy_helper.to_array, proto.graph.initializer)
        sketch.parameters = sum(each.size for each in weights if each.dtype.kind == "f")
        return sketch

    def node(self, operator: str, *operands: str | ArrayLike, name: str = "", **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(np.asarray(each, self.dtype)) for each in operands]
        name = name or f"monitor_{operator}_{len(self.proto.graph.node)}"
        self.proto.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def pick(self, x: str, columns: ArrayLike) -> str:
        return self.node("Gather", x, self._constant(np.asarray(columns, np.int64)), axis=1)

    def dense(self, x: str, weights: Sequence[Floats], biases: Sequence[Floats], activation: str = "relu") -> str:
        """A multi-layer perceptron, up to its last activation."""
        for depth, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
            x = self.node("Gemm", self.node(ACTIVATIONS[activation], x) if depth else x, matrix, bias)
            self.parameters += matrix.size + bias.size
        return x

    def root_mean_square(self, errors: str, width: int) -> None:
        squares = self.node("Mul", errors, errors, name=PARTS)
        self.node("Sqrt", self.node("MatMul", squares, np.full((width, 1), 1 / width)), name=SCORE)

    def expected_band(self, probabilities: str, bands: int) -> None:
        """From 0 for the lowest band to 1 for the highest."""
        parts = self.node("Identity", probabilities, name=PARTS)
        self.node("MatMul", parts, np.linspace(0, 1, bands)[:, None], name=SCORE)

    def model(self, *outputs: str) -> Model:
        """By default, the outputs are the score and its parts."""
        known = {name for node in self.proto.graph.node for name in node.output}
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        names = outputs or [name for name in (SCORE, PARTS) if name in known]
        del self.proto.graph.output[:]
        self.proto.graph.output.extend(helper.make_tensor_value_info(name, element, [None, None]) for name in names)
        return load_model(self.proto.SerializeToString())

    def values(self, x: str, features: Floats) -> Floats:
        """A tensor as the runtime computes it. Training on these leaves no second copy of the scaling."""
        return self.model(x).run(features)

    def _constant(self, value: np.ndarray) -> str:
        name = f"monitor_constant_{len(self.proto.graph.initializer)}"
        self.proto.graph.initializer.append(numpy_helper.from_array(value, name))
        return name
