"""Reductions over axes."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import ZERO, Neurons
from encoders.operators.piecewise import clamp, magnitude
from encoders.operators.softmax import log_sum_exp

Reducer = Callable[[RoundingBuilder, Neurons], Neurons]


def reduce_axes(math: RoundingBuilder, reducer: Reducer, x: Neurons, axes: Sequence[int]) -> Neurons:
    """Apply a reducer of the last axis to several axes, which stay with length 1."""
    chosen = sorted({axis % x.ndim for axis in axes})
    moved = np.moveaxis(x, chosen, range(x.ndim - len(chosen), x.ndim))
    rows = moved.reshape(*moved.shape[: x.ndim - len(chosen)], prod(x.shape[axis] for axis in chosen))
    return np.expand_dims(reducer(math, rows), chosen)


def _product(math: RoundingBuilder, x: Neurons) -> Neurons:
    """In any order: the factors above 1 could overflow together, or magnify what the others lose to underflow."""
    if x.shape[-1] <= 2:
        return _product_by_halves(math, x)
    largest = _product_by_halves(math, clamp(math, magnitude(math, x), low=1.0))
    lost = math.noise(largest, 2 * x.shape[-1] * math.precision.tiny)
    return math.combine(math.name, [(1.0, _product_by_halves(math, x)), (1.0, lost)])


def _product_by_halves(math: RoundingBuilder, x: Neurons) -> Neurons:
    while (half := x.shape[-1] // 2) > 0:
        x = np.concatenate([math.times(x[..., :half], x[..., half : 2 * half]), x[..., 2 * half :]], axis=-1)
    return x[..., 0]


def _sum_of_squares(math: RoundingBuilder, x: Neurons) -> Neurons:
    return math.total(math.apply("square", x))


REDUCERS: dict[str, Reducer] = {
    "ReduceL1": lambda math, x: math.total(magnitude(math, x)),
    "ReduceL2": lambda math, x: math.apply("sqrt", _sum_of_squares(math, x)),
    "ReduceLogSum": lambda math, x: math.apply("log", math.total(x)),
    "ReduceLogSumExp": log_sum_exp,
    "ReduceMax": lambda math, x: math.maximum(math.name, x),
    "ReduceMean": RoundingBuilder.mean,
    "ReduceMin": lambda math, x: math.minimum(math.name, x),
    "ReduceProd": _product,
    "ReduceSum": RoundingBuilder.total,
    "ReduceSumSquare": _sum_of_squares,
}


def reduction(node: Node) -> Neurons:
    x, axes = node.neurons(), np.ravel(node.setting("axes", 1, [])).tolist()
    if not node.attribute("noop_with_empty_axes", 0) and not axes:
        axes = list(range(x.ndim))
    if x.size == 0:
        node.refuse("its operand is empty")
    reduced = reduce_axes(node.math, REDUCERS[node.operator], x, axes)
    return reduced if node.attribute("keepdims", 1) else reduced.squeeze(tuple({axis % x.ndim for axis in axes}))


def cumulative_sum(node: Node) -> Neurons:
    axis = node.constant(1).item()
    x = np.moveaxis(node.neurons(), axis, -1)
    node.check_size((x.size, x.shape[-1]))
    counted = np.tri(x.shape[-1], k=-node.attribute("exclusive", 0), dtype=bool)
    terms = np.where(counted.T if node.attribute("reverse", 0) else counted, x[..., None, :], ZERO)
    return np.moveaxis(node.math.total(terms), -1, axis)


OPERATORS: dict[str, Lowering] = {"CumSum": cumulative_sum, **dict.fromkeys(REDUCERS, reduction)}
