"""Rewrites around matrix products and convolutions."""

from math import inf, prod

import numpy as np

from encoders.lowering.matching import (
    before_moves,
    before_no_ops,
    constant_step,
    identities,
    made_by,
    moves_behind,
    operand_made_by,
)
from encoders.lowering.node import Node, Tensor
from encoders.network import Error, Floats, Neurons
from encoders.operators.normalisation import batch_scale
from encoders.precision import HEADROOM, MATCHING, is_power_of_two

LONGEST_CHAIN = 64  # onnxruntime makes ten rounds, each of which folds a few nodes of a chain at most
MOVED_ROUNDINGS = 3  # of a scalar: the one that is left out, its reciprocal, and its product with the others or the sum


def _scalars_behind(tensor: Tensor) -> tuple[list[float], Tensor]:
    """The sizes of the scalar factors that were applied last to make the tensor, and what they were applied to."""
    factors: list[float] = []
    while len(factors) < LONGEST_CHAIN:
        tensor = before_moves(tensor)
        node = tensor.producer
        if not node or not (step := constant_step(node, "Mul", "Div")) or step[1].array.size != 1:
            break
        tensor, size = step[0], np.abs(np.float64(step[1].array.item()))
        factors.append(float(size if node.operator == "Mul" else 1 / size))
    return factors, tensor


def _growth(factors: list[float]) -> float:
    """The largest product of any of the factors."""
    return prod(max(factor, 1.0) for factor in factors)


def _shrinkage(factors: list[float]) -> float:
    """The reciprocal of the smallest product of any of the factors."""
    return _growth([1 / factor if factor else inf for factor in factors])


def cover_moved_scale(node: Node, result: Neurons) -> Neurons:
    """`(a * x) @ (b * w) * c` may be computed as `(a * b * c) * (x @ w)`."""
    after, product = _scalars_behind(node.result)
    if not (matmul := product.producer) or matmul.operator != "MatMul":
        return result
    (left_factors, left), (right_factors, right) = (_scalars_behind(matmul.tensor(index)) for index in (0, 1))
    math, before = node.math, left_factors + right_factors
    gathered = [factor for factor in before + after if factor]
    if max(_growth(gathered), _shrinkage(gathered)) * math.precision.tiny > 1:
        node.refuse("onnxruntime multiplies the scalars around a MatMul together, and these overflow or underflow")
    if node is not matmul or not before:
        return result
    # An operand's error is the same for all its readers, so it cannot stand for roundings that each sum makes alone.
    if inexact := np.count_nonzero(~is_power_of_two(before)):
        math.charge(result, math.precision.error(MOVED_ROUNDINGS * inexact))
    terms = matmul.tensor(0).array.shape[-1]
    if _growth(before) > 1:  # the unscaled terms may underflow
        math.charge(result, Error(absolute=4 * terms * math.precision.tiny * _growth(before)))
    gain = terms * prod(float(np.abs(x.array).max(initial=0.0)) for x in (left, right) if not x.variable)
    if _shrinkage(before) > 1 and _shrinkage(before) * max(gain, 1.0) > HEADROOM / 2:
        # The unscaled sum may overflow. Of two variable factors, neither product passes the larger square.
        variables = [x.array for x in (left, right) if x.variable]
        for x in variables:
            size = math.apply("square", x) if len(variables) == 2 else x
            math.keep(math.combine(node.name, [(gain * _growth(before), size)], rounding=math.precision.error(1)))
    return result


def cover_folded_weights(node: Node, result: Neurons) -> Neurons:
    """Scales after a convolution, or a BatchNormalization after MatMul, may be multiplied into the weights."""
    scales: list[Floats] = []
    source: Node | None = node
    while source and len(scales) < LONGEST_CHAIN:
        if source.operator == "BatchNormalization":
            x, scale = source.tensor(0), batch_scale(source)
        elif step := constant_step(source, "Mul", "Add"):
            x, scale = step[0], step[1].array if source.operator == "Mul" else np.ones(1)
        else:
            break
        scales.append(np.abs(scale).astype(np.float64))
        source = before_moves(x).producer
    weighted = ("Conv", "MatMul") if node.operator == "BatchNormalization" else ("Conv",)
    if not scales or not source or source.operator not in weighted or source.is_variable(1):
        return result
    math, precision, weights = node.math, node.math.precision, np.abs(source.constant(1))
    growth = _growth([float(scale.max()) for scale in scales])
    if float(weights.max()) * growth > precision.limit:
        node.refuse(f"onnxruntime multiplies its scale into the weights of {source.place}, where it may overflow")
    if math.layer_of(result).operands is not math.layer_of(source.result.array).operands:  # or `fuse` has covered it
        shrinkage = _shrinkage([float(scale[scale > 0].min(initial=1.0)) for scale in scales])
        if subnormal := np.count_nonzero((weights > 0) & (weights < np.float64(precision.tiny * shrinkage))):
            math.charge(result, Error(absolute=subnormal * precision.smallest * precision.limit * growth))
    return result


def refuse_channels_across_columns(node: Node, result: Neurons) -> Neurons:
    x, product = before_no_ops(node.tensor(0)).array, before_moves(node.tensor(0))
    if not product.producer or product.producer.operator != "MatMul" or product.producer.is_variable(1):
        return result
    if product.array.ndim == 2 and product.array.shape[1] == x.shape[1] and product.array.size == x.size:
        channels = np.moveaxis(x, 1, 0).reshape(x.shape[1], -1)
        if not np.array_equal(np.sort(channels), np.sort(product.array.T)):
            node.refuse("onnxruntime may apply it to the columns of the MatMul before it, which are not its channels")
    return result


def _transposes_behind(tensor: Tensor) -> list[Node]:
    nodes = (earlier.producer for earlier in moves_behind(tensor))
    return [node for node in nodes if node and node.operator == "Transpose"]


def refuse_misread_transpose(node: Node, result: Neurons) -> Neurons:
    if node.operator == "Transpose":
        source = before_moves(node.tensor(0)).producer
        neighbours = [node] if source and source.operator == "Gemm" else []
    else:
        neighbours = _transposes_behind(node.tensor(0)) + _transposes_behind(node.tensor(1))
    for transpose in neighbours:
        if transpose.attribute("perm") == [0, 1] and transpose.result.array.shape[0] > 1:
            node.refuse(f"onnxruntime may swap the axes at {transpose.place}, although its perm is [0, 1]")
    if node.operator == "MatMul" and node.tensor(1).array.ndim == 1:
        left = identities(node.tensor(0))
        for source_array in (identities(transpose.tensor(0)) for transpose in _transposes_behind(node.tensor(0))):
            if min(left.shape[-2:]) > 1 and source_array.ndim > 1 and np.array_equal(source_array.mT, left):
                node.refuse("onnxruntime ignores a Transpose before a product with a vector: make the vector a column")
    return result


def refuse_misread_attention(node: Node, result: Neurons) -> Neurons:
    """BERT's `Softmax(Q @ K / c + (1 - mask) * -10000)`, and GPT-2's, which has a causal Where after the Div."""
    masked = made_by(node.tensor(0), "Add")
    causal = operand_made_by(masked, "Where")[0] or made_by(node.tensor(0), "Where")
    scores, _ = operand_made_by(causal or masked, "Div")
    complement, _ = operand_made_by(operand_made_by(masked, "Mul")[0], "Sub")
    product = scores and made_by(scores.tensor(0), "MatMul")
    if result.ndim != 4 or not (scores and product and (complement or causal)):
        return result
    # Even a constant reaches the kernel, if it is computed from the length of a free axis.
    if complement and (complement.is_variable(1) or not np.isin(complement.constant(1), (0, 1)).all()):
        node.refuse("onnxruntime may round its attention mask to whole numbers: make the mask a constant of 0s and 1s")
    if not scores.is_variable(1):
        divisor, root = scores.constant(1), np.sqrt(product.tensor(0).array.shape[-1])
        if ((divisor != divisor.dtype.type(root)) & (np.abs(divisor / root - 1) < MATCHING)).any():
            node.refuse(f"onnxruntime may replace the divisor of {scores.place} by {root:.9g}: write that in full")
    return result
