"""Operators that give constants, and the folding of any node whose operands are all constants."""

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.operators import shapes

# IEEE 754 fixes these results, so NumPy gives what onnxruntime would, without the cost of a session.
_UFUNCS: dict[str, np.ufunc] = {
    "Add": np.add,
    "And": np.logical_and,
    "Equal": np.equal,
    "Less": np.less,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def fold(node: Node) -> list[Tensor]:
    if node.operator.startswith(_RANDOM):
        node.refuse("its result is random")
    if ufunc := _UFUNCS.get(node.operator):
        arrays = [node.constant(index) for index in range(len(node.operands))]
        node.check_size(np.broadcast(*arrays).shape)
        return [Tensor(np.asarray(ufunc(*arrays)))]
    results = node.execute()
    if not all(isinstance(result, np.ndarray) for result in results):
        node.refuse("sequences and maps are not supported")
    return [Tensor(result) for result in results]


def constant(node: Node) -> Tensor:
    value = node.attribute("value")
    return Tensor(node.execute()[0] if value is None else value)


def constant_of_shape(node: Node) -> Tensor:
    lengths = tuple(node.constant(0).tolist())
    node.check_size(lengths)
    return Tensor(np.broadcast_to(node.attribute("value", np.zeros(1, np.float32)).reshape(()), lengths))


def shape(node: Node) -> Tensor:
    """Dynamic dimensions of the inputs are 1."""
    lengths = node.tensor(0).array.shape[node.attribute("start") : node.attribute("end")]
    return Tensor(np.array(lengths, np.int64))


def size(node: Node) -> Tensor:
    return Tensor(np.array(node.tensor(0).array.size, np.int64))


def is_not_finite(node: Node) -> Tensor:
    """Always false: nothing is proved where a value may be undefined or overflow."""
    if not node.is_variable(0):
        return Tensor(node.execute()[0])
    node.ignore("detect_negative", "detect_positive")
    node.math.keep(node.neurons())
    return Tensor(np.zeros(node.neurons().shape, bool))


OPERATORS: dict[str, Lowering] = {
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "IsInf": is_not_finite,
    "IsNaN": is_not_finite,
    "Shape": shape,
    "Size": size,
}

# These take constant operands themselves.
FOLDED = OPERATORS.keys() | shapes.OPERATORS.keys() | {"Cast", "CastLike", "DequantizeLinear", "Gather", "Where"}
