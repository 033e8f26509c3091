"""Follows tensors of float16 and of quantised integers through the operators that know nothing of them.

A float16 node computes in float32 or better, and its result may be rounded to float16. A runtime may also leave that
rounding out, for all readers or for some, so it is an error and not a function.
"""

from dataclasses import replace

import numpy as np

from encoders.lowering.matching import CASTS, before_moves, constant_step, moves_behind
from encoders.lowering.node import Node, Tensor
from encoders.network import EXACT, Affine, Error
from encoders.operators import dynamic, quantised, shapes
from encoders.precision import HALF_UNIT
from encoders.protobuf import subgraphs, type_name

HALF = "float16"
KEEPING_INTEGERS = {*shapes.OPERATORS, "ArgMax", "Clip", "Gather", "Max", "MaxPool", "Min", "Relu", "Shape", "Size"}
LINEAR = {"Add", "Div", "Mul", "Sub", *quantised.WEIGHTED}
ASSUMPTION = (
    "Each float16 node accumulates in float32 or better, and rounds its result once at most. "
    "Subnormal weights are not flushed to zero."
)


def narrow_type(tensor: Tensor) -> str:
    return tensor.element or (HALF if tensor.array.dtype == np.float16 else "")


def operand_type(node: Node) -> str:
    """The narrow type among the operands, if any. An operator that cannot take it is refused."""
    element = next(filter(None, (narrow_type(x) for x in node.operands if isinstance(x, Tensor))), "")
    if node.operator in quantised.OPERATORS or node.operator in CASTS:
        return element
    if element in quantised.INTEGERS and node.operator not in KEEPING_INTEGERS:
        node.refuse(f"arithmetic on {element} is supported only in quantised operators")
    if element and (subgraphs(node.proto) or node.operator in ("GRU", "LSTM", "RNN")):
        node.refuse(f"{element} is not supported in recurrent operators and control flow")
    return element


def cast(node: Node) -> Tensor | None:
    """A cast from or to a narrow type; None for any other node."""
    if node.operator not in CASTS:
        return None
    source = node.tensor(0)
    target = type_name(node.attribute("to")) if node.operator == "Cast" else narrow_type(node.tensor(1))
    if not (source.element or target == HALF):
        return None
    node.ignore("saturate", "round_mode")
    if not source.variable:
        return Tensor(source.array.astype(np.float16))
    if target == source.element:
        return source
    if target == HALF:
        return rounded(node, source)
    if target in ("float32", "float64") or (not target and node.is_variable(1) and node.tensor(1).integer is None):
        return Tensor(source.array, True)
    return node.refuse(f"a cast from {source.element} to {target or 'this type'} is not supported")


def rounded(node: Node, x: Tensor) -> Tensor:
    node.state.assumptions[ASSUMPTION] = None
    return Tensor(node.math.narrowed(x.array), True, x.producer, HALF)


def for_one_reader(tensor: Tensor) -> Tensor:
    """A result with several readers, as one of them sees it: in float16, each has a rounding of its own."""
    if tensor.element != HALF or not tensor.variable or not (node := tensor.producer):
        return tensor
    node.math.name, known = node.name, node.state.discrete
    own = node.math.narrowed(node.math.before_narrowing(tensor.array))
    if known.cuts:
        known.carry_missing(tensor.array, own, np.float16)
    return replace(tensor, array=own)


def with_type(node: Node, result: Tensor, element: str, first_layer: int) -> Tensor:
    """A node's result, given its operands' `element` type and the first layer that it added."""
    if not result.variable or result.integer is not None or node.operator in CASTS:
        return result
    if node.operator in quantised.OPERATORS or element == dynamic.PENDING:
        return rounded(node, result) if result.element == HALF else result
    if element != HALF:
        return replace(result, element=element) if element else result
    _cover_constants(node, result)
    if all(layer.rounding is EXACT for layer in node.math.layers[first_layer:]):
        return replace(result, element=HALF)
    return rounded(node, result)


def _cover_constants(node: Node, result: Tensor) -> None:
    """A runtime may fold constants into weights in float16, or leave a computed constant in float32."""
    step = constant_step(node, "Add", "Mul")
    x = step[0] if step else node.tensor(0) if node.operator == "BatchNormalization" else None
    folding = ("Conv",) if step else ("Conv", "MatMul")
    if x and (source := before_moves(x).producer) and source.operator in folding:
        node.refuse(f"onnxruntime folds it into {source.place} in float16: fold it before converting the model")
    for operand in node.operands:
        if isinstance(operand, Tensor) and operand.array.dtype == np.float16:
            origin = [*moves_behind(operand)][-1]
            maker = origin.producer.operator if origin.producer else "Constant"
            if maker not in ("Constant", "ConstantOfShape", "DequantizeLinear"):
                node.refuse("it takes a constant that is computed in float16: fold the constants of the model")
            with np.errstate(over="ignore"):
                is_exact = maker != "DequantizeLinear" and (origin.array.astype(np.float16) == origin.array).all()
            if not is_exact:
                if node.operator not in LINEAR or not isinstance(node.math.layer_of(result.array), Affine):
                    node.refuse("it takes a constant that is rounded to float16: fold the constants of the model")
                node.math.charge(result.array, Error(2 * HALF_UNIT))
