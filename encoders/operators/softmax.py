"""Softmax and its logarithm, as functions of differences. The helper layers are exact; one error comes at the end.

That error assumes what every runtime does: it subtracts the largest entry before it takes exponentials.
"""

from collections.abc import Callable
from math import exp, log, prod

import numpy as np

from encoders.lowering.arithmetic import Arithmetic
from encoders.lowering.node import Lowering, Node
from encoders.network import ZERO, Error, Neurons
from encoders.precision import ACCURACY
from specs.errors import UnsupportedModel

MOST_PAIRS = 100_000  # of entries, in all rows together: beyond this the tight form costs more than it gains
CAP = 100.0  # on differences: past it an entry's share is below exp(-CAP) either way


def softmax_of(math: Arithmetic, x: Neurons) -> Neurons:
    """Along the last axis. Masked entries give 0."""
    live = ~math.is_masked(x)
    if not live.any(axis=-1).all():
        raise UnsupportedModel("a whole row is masked")
    # Rounding x - max costs as many roundoffs as the difference is large, and exp underflows past -log(tiny).
    rounding = math.precision.error(_sum_roundings(x) + ACCURACY["exp"][0] + 2 - log(math.precision.tiny))
    if x.shape[-1] == 2 and live.all():
        lead = math.combine(math.name, [(1.0, x), (-1.0, x[..., ::-1])])
        return math.apply("sigmoid", lead, rounding)
    result = np.full(x.shape, ZERO)
    if x.size * x.shape[-1] <= MOST_PAIRS:
        capped = x.size == x.shape[-1]  # a classifier's scores can be far apart, and for one row the cap is cheap
        shares = math.apply("reciprocal", _relative_sums(math, x, live, capped=capped), rounding)
        result[live] = (
            math.combine(math.name, [(1.0, shares)], slack=Error(absolute=2 * exp(-CAP))) if capped else shares
        )
    else:
        _, powers, sums = _centred_sums(math, x, live)
        shares = np.broadcast_to(math.elementwise(math.name, "reciprocal", sums), x.shape)
        result[live] = math.product(math.name, powers[live], shares[live], rounding=rounding)
    return result


def log_softmax_of(math: Arithmetic, x: Neurons) -> Neurons:
    rounding, live = _log_error(math, x), np.ones(x.shape, bool)
    if x.size * x.shape[-1] <= MOST_PAIRS:
        logarithm = math.elementwise(math.name, "log", _relative_sums(math, x, live)).reshape(x.shape)
        return math.combine(math.name, [(-1.0, logarithm)], rounding=rounding)
    centred, _, sums = _centred_sums(math, x, live)
    terms = [(1.0, centred), (-1.0, math.elementwise(math.name, "log", sums))]
    return math.combine(math.name, terms, rounding=rounding)


def log_sum_exp(math: Arithmetic, x: Neurons) -> Neurons:
    centred, _, sums = _centred_sums(math, x, np.ones(x.shape, bool))
    terms = [(1.0, x[..., :1]), (-1.0, centred[..., :1]), (1.0, math.elementwise(math.name, "log", sums))]
    return math.combine(math.name, terms, rounding=_log_error(math, x))[..., 0]


def _sum_roundings(x: Neurons) -> float:
    """The relative error of `sum(exp(x - max))`, in unit roundoffs."""
    return x.shape[-1] + ACCURACY["exp"][0] + log(x.shape[-1]) + 1


def _log_error(math: Arithmetic, x: Neurons) -> Error:
    return math.precision.error(3, 2 * _sum_roundings(x) + ACCURACY["log"][0] * log(x.shape[-1]))


def _relative_sums(math: Arithmetic, x: Neurons, live: np.ndarray, *, capped: bool = False) -> Neurons:
    """`sum_j exp(x_j - x_i)` for each live entry i, flat."""
    width = x.shape[-1]
    others = (np.arange(width)[:, None] + np.arange(1, max(width, 2))) % width
    pairs = live[..., None] & live[..., others] & (width > 1)
    own = np.broadcast_to(x[..., None], pairs.shape)
    if capped:
        room = math.combine(math.name, [(-1.0, x[..., others][pairs]), (1.0, own[pairs])], CAP)
        differences = math.combine(math.name, [(-1.0, math.apply("relu", room))], CAP)
    else:
        differences = math.combine(math.name, [(1.0, x[..., others][pairs]), (-1.0, own[pairs])])
    powers = np.full(pairs.shape, ZERO)
    powers[pairs] = math.elementwise(math.name, "exp", differences)
    return math.affine(math.name, np.ones((1, pairs.shape[-1])), powers[live], 1.0)[:, 0]


def _centred_sums(math: Arithmetic, x: Neurons, live: np.ndarray) -> tuple[Neurons, Neurons, Neurons]:
    """`x - c` for a c near each row's mean, which keeps the range small; its exponentials; and their sum."""
    width = x.shape[-1]
    centre = math.affine(math.name, np.full((1, width), 1 / width), np.where(live, x, ZERO))
    centred = math.combine(math.name, [(1.0, np.where(live, x, ZERO)), (-1.0, centre)])
    powers = np.where(live, math.elementwise(math.name, "exp", centred), ZERO)
    return centred, powers, math.affine(math.name, np.ones((1, width)), powers)


def _along_axis(node: Node, function: Callable[[Arithmetic, Neurons], Neurons]) -> Neurons:
    x = node.neurons()
    if node.opset < 13:  # these treat all axes from `axis` on as one
        return function(node.math, x.reshape(prod(x.shape[: node.attribute("axis", 1)]), -1)).reshape(x.shape)
    axis = node.attribute("axis", -1)
    return np.moveaxis(function(node.math, np.moveaxis(x, axis, -1)), -1, axis)


def softmax(node: Node) -> Neurons:
    """Entries may be masked with -inf or the type's lowest value."""
    return _along_axis(node, softmax_of)


def log_softmax(node: Node) -> Neurons:
    return _along_axis(node, log_softmax_of)


OPERATORS: dict[str, Lowering] = {"LogSoftmax": log_softmax, "Softmax": softmax}
