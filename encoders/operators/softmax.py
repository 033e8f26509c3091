"""Softmax and its logarithm, as functions of differences. The helper layers are exact; one error comes at the end.

That error assumes what every runtime does: it subtracts the largest entry before it takes exponentials.
"""

from collections.abc import Callable
from math import exp, log, prod

import numpy as np

from encoders.lowering.node import Lowering, Node
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import ZERO, Error, Neurons
from encoders.precision import ACCURACY
from specs.errors import UnsupportedModel

MOST_PAIRS = 100_000  # of entries, in all rows together: beyond this the tight form costs more than it gains
FEW_PAIRS = 4096  # up to here every difference is capped; beyond, those that a constant makes large
CAP = 100.0  # on differences: past it an entry's share is below exp(-CAP) either way


def softmax_of(math: RoundingBuilder, x: Neurons) -> Neurons:
    """Along the last axis. Masked entries give 0."""
    live = ~math.is_masked(x)
    if not live.any(axis=-1).all():
        raise UnsupportedModel("a whole row is masked")
    rounding = share_error(math, x)
    if x.shape[-1] == 2 and live.all():
        lead = math.combine(math.name, [(1.0, x), (-1.0, x[..., ::-1])])
        return math.apply("sigmoid", lead, rounding)
    result = np.full(x.shape, ZERO)
    if x.size * x.shape[-1] <= MOST_PAIRS:
        result[live] = _shares_by_pairs(math, x, live, rounding)
    else:
        logarithm = np.broadcast_to(_log_sum(math, x, live), x.shape)
        deficit = math.apply("relu", math.combine(math.name, [(1.0, logarithm[live]), (-1.0, x[live])]))
        result[live] = math.apply("exp", math.combine(math.name, [(-1.0, deficit)]), rounding)
    return result


def share_error(math: RoundingBuilder, x: Neurons) -> Error:
    """Rounding x - max costs as many roundoffs as the difference is large, and exp underflows past -log(tiny)."""
    return math.precision.error(_sum_roundings(x) + ACCURACY["exp"][0] + 2 - log(math.precision.tiny))


def log_softmax_of(math: RoundingBuilder, x: Neurons) -> Neurons:
    exact = math.combine(math.name, [(1.0, x), (-1.0, _log_sum(math, x, np.ones(x.shape, bool)))])
    return _with_log_error(math, exact, x)


def log_sum_exp(math: RoundingBuilder, x: Neurons) -> Neurons:
    return _with_log_error(math, _log_sum(math, x, np.ones(x.shape, bool))[..., 0], x)


def _sum_roundings(x: Neurons) -> float:
    """The relative error of `sum(exp(x - max))`, in unit roundoffs."""
    return x.shape[-1] + ACCURACY["exp"][0] + log(x.shape[-1]) + 1


def _with_log_error(math: RoundingBuilder, exact: Neurons, x: Neurons) -> Neurons:
    """`exact`, with the error of computing `max + log(sum(exp(x - max)))`."""
    rounding = math.precision.error(3, 2 * _sum_roundings(x) + ACCURACY["log"][0] * log(x.shape[-1]))
    return math.combine(math.name, [(1.0, exact)], rounding=rounding)


def _shares_by_pairs(math: RoundingBuilder, x: Neurons, live: np.ndarray, rounding: Error) -> Neurons:
    """`1 / sum_j exp(x_j - x_i)` for each live entry i, flat."""
    width = x.shape[-1]
    others = (np.arange(width)[:, None] + np.arange(1, max(width, 2))) % width
    pairs = live[..., None] & live[..., others] & (width > 1)
    entry, other = np.broadcast_to(x[..., None], pairs.shape)[pairs], x[..., others][pairs]
    capped = (x.size == width or len(entry) <= FEW_PAIRS) | (math.biases(other) - math.biases(entry) > CAP / 2)
    differences = np.full(len(entry), ZERO)
    differences[~capped] = math.combine(math.name, [(1.0, other[~capped]), (-1.0, entry[~capped])])
    room = math.combine(math.name, [(-1.0, other[capped]), (1.0, entry[capped])], CAP)
    differences[capped] = math.combine(math.name, [(-1.0, math.apply("relu", room))], CAP)
    powers = np.full(pairs.shape, ZERO)
    powers[pairs] = math.elementwise(math.name, "exp", differences)
    sums = math.affine(math.name, np.ones((1, pairs.shape[-1])), powers[live], 1.0)[:, 0]
    shares = math.apply("reciprocal", sums, rounding)
    return math.combine(math.name, [(1.0, shares)], slack=Error(absolute=2 * exp(-CAP))) if capped.any() else shares


def _log_sum(math: RoundingBuilder, x: Neurons, live: np.ndarray) -> Neurons:
    """[..., 1]: `log(sum(exp(x)))` of the live entries, as a tree of `a + softplus(b - a)`, which cannot overflow."""
    order = np.argsort(np.where(live, -math.biases(x), np.inf), kind="stable")  # a masked entry is never an `a`
    x, live = (np.take_along_axis(array, order, -1) for array in (x, live))
    while (count := x.shape[-1]) > 1:
        half = (count + 1) // 2
        first, paired = x[..., : count - half], live[..., half:]
        lead = math.combine(math.name, [(1.0, x[..., half:][paired]), (-1.0, first[paired])])
        gain = math.elementwise(math.name, "softplus", lead)
        first[paired] = math.combine(math.name, [(1.0, first[paired]), (1.0, gain)])
        x, live = x[..., :half], live[..., :half]
    return x


def _along_axis(node: Node, function: Callable[[RoundingBuilder, Neurons], Neurons]) -> Neurons:
    x = node.neurons()
    if node.opset < 13:  # these treat all axes from `axis` on as one
        return function(node.math, x.reshape(prod(x.shape[: node.attribute("axis", 1)]), -1)).reshape(x.shape)
    axis = node.attribute("axis", -1)
    return np.moveaxis(function(node.math, np.moveaxis(x, axis, -1)), -1, axis)


def softmax(node: Node) -> Neurons:
    """Entries may be masked with -inf or any large negative constant."""
    return _along_axis(node, softmax_of)


def log_softmax(node: Node) -> Neurons:
    return _along_axis(node, log_softmax_of)


OPERATORS: dict[str, Lowering] = {"LogSoftmax": log_softmax, "Softmax": softmax}
