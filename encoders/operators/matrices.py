"""Matrix products. Two variable factors, as in attention, give a layer of products and a layer of sums."""

from math import prod

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Neurons
from encoders.precision import is_power_of_two, product_is_exact


def matrix_product(math: RoundingBuilder, left: Tensor, right: Tensor) -> Neurons:
    """`left @ right` by NumPy's rules, where at least one is variable."""
    a, b = left.array, right.array
    if a.ndim == 1:
        product = matrix_product(math, Tensor(a[None], left.variable), right)
        return product[..., 0] if b.ndim == 1 else product[..., 0, :]
    if b.ndim == 1:
        return matrix_product(math, left, Tensor(b[:, None], right.variable))[..., 0]
    if not left.variable:
        return matrix_product(math, Tensor(b.mT, True), Tensor(a.mT)).mT
    if right.variable:
        return math.total(math.times(a[..., :, None, :], b.mT[..., None, :, :]))
    if b.ndim == 2:
        return math.matrix(b.T, a)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    math.check_room(0, prod(batch) * (prod(a.shape[-2:]) + prod(b.shape[-2:])))
    weights = np.broadcast_to(b.mT, batch + b.mT.shape[-2:]).reshape(-1, *b.mT.shape[-2:])
    rows = np.moveaxis(np.broadcast_to(a, batch + a.shape[-2:]), -2, 0)
    return np.moveaxis(math.dot(weights, rows.reshape(-1, a.shape[-1])).reshape(*rows.shape[:-1], -1), 0, -2)


def matmul(node: Node) -> Neurons:
    return matrix_product(node.math, node.tensor(0), node.tensor(1))


def gemm(node: Node) -> Neurons:
    left, right = (
        Tensor(operand.array.T, operand.variable) if node.attribute(flag, 0) else operand
        for operand, flag in ((node.tensor(0), "transA"), (node.tensor(1), "transB"))
    )
    if not left.variable and not right.variable:
        left = Tensor(node.math.constant(node.name, left.array), True)
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    product = matrix_product(node.math, left, right)
    if node.is_variable(2):
        return node.math.plus(node.math.rescale(product, alpha), node.math.rescale(node.neurons(2), beta))
    bias = node.floats(2, 0.0)
    if beta == 1:
        return node.math.rescale(product, alpha, bias)
    roundings, computed = int(not is_power_of_two(beta)), int(not product_is_exact(bias, np.asarray(beta)))
    return node.math.rescale(product, alpha, beta * bias, roundings=roundings, computed=computed)


def einsum(node: Node) -> Neurons:
    """One or two operands."""
    if len(node.operands) > 2:
        node.refuse("more than two operands are not supported")
    tensors = [node.tensor(index) for index in range(len(node.operands))]
    terms, result = _subscripts(node.attribute("equation"), [tensor.array.ndim for tensor in tensors])
    labels = "".join(dict.fromkeys(result + "".join(terms)))
    arrays = [_aligned(tensor.array, term, labels) for tensor, term in zip(tensors, terms, strict=True)]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if len(arrays) == 1:
        return node.math.total(arrays[0].reshape(*shape[: len(result)], -1))
    # As a batched matrix product: [both, left only, summed] @ [both, summed, right only].
    kept, summed = range(len(result)), list(range(len(result), len(labels)))
    rows = [axis for axis in kept if arrays[1].shape[axis] == 1]
    columns = [axis for axis in kept if arrays[0].shape[axis] == 1 and axis not in rows]
    both = [axis for axis in kept if axis not in rows + columns]
    factors = []
    for tensor, array, groups, absent in zip(
        tensors, arrays, ((both, rows, summed), (both, summed, columns)), (columns, rows), strict=True
    ):
        lengths = [1 if axis in absent else length for axis, length in enumerate(shape)]
        node.check_size(tuple(lengths))
        ordered = np.broadcast_to(array, lengths).transpose([axis for group in (*groups, absent) for axis in group])
        factors.append(Tensor(ordered.reshape([prod(shape[a] for a in group) for group in groups]), tensor.variable))
    order = both + rows + columns
    return matrix_product(node.math, *factors).reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _subscripts(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with a digit for each axis of an ellipsis."""
    sources, arrow, result = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    spans = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(spans)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in sources if label.isalpha() and sources.count(label) == 1))
    spelled = [term.replace("...", digits[len(digits) - span :]) for term, span in zip(terms, spans, strict=True)]
    return spelled, result.replace("...", digits)


def _aligned(array: np.ndarray, term: str, labels: str) -> np.ndarray:
    """The array with one axis for each label, of length 1 where it has none. A repeated label takes the diagonal."""
    present = [axis for axis, label in enumerate(labels) if label in term]
    ordered = np.einsum(array, [labels.index(label) for label in term], present)
    return np.expand_dims(ordered, [axis for axis in range(len(labels)) if axis not in present])


OPERATORS: dict[str, Lowering] = {"Einsum": einsum, "Gemm": gemm, "MatMul": matmul}
