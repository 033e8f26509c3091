"""Lays networks, boxes and cases out as the kernels read them."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from analyses.engine.kernels.layout import (
    AFFINE,
    FEEDS_CURVE,
    FEEDS_RELU,
    FEEDS_STAIRCASE,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    TINY,
    Bytes,
    Ints,
    PackedNetwork,
    Rows,
)
from encoders.functions import FUNCTIONS, STAIRCASES
from encoders.network import (
    EXACT,
    Affine,
    Arithmetic,
    Elementwise,
    Error,
    Layer,
    Network,
    Product,
    Staircase,
    layer_errors,
    opposite_pairs,
)
from encoders.precision import overflow_limit
from specs.query import Case

MAX_CASE_ROWS = 4096  # `roundoff` allows for this many; leaving out a case's other rows can only lose a proof
OWN_LIMIT = 1e100  # keeps the engine's float64 products finite
INFLATION = 1 + 2.0**-20  # covers the rounding of the error terms themselves

_packed: WeakKeyDictionary[Network, dict[Arithmetic, PackedNetwork]] = WeakKeyDictionary()


def pack_network(network: Network, arithmetic: Arithmetic) -> PackedNetwork:
    """The network as flat arrays, made once for each arithmetic."""
    known = _packed.setdefault(network, {})
    if arithmetic not in known:
        known[arithmetic] = _pack(network, arithmetic)
    return known[arithmetic]


def kind_of(layer: Layer) -> int:
    if isinstance(layer, Affine):
        return AFFINE
    if isinstance(layer, Staircase):
        return STAIRCASE + list(STAIRCASES).index(layer.function)
    return list(FUNCTIONS).index(layer.function) if isinstance(layer, Elementwise) else PRODUCT


def _has_tiny_weights(layer: Affine) -> bool:
    """Whether the engine's products with these weights could underflow."""
    return bool(layer.weights[np.abs(layer.weights) < TINY].any())


def _faint_gain(layer: Layer, rounding: Error) -> float:
    if not (isinstance(layer, Affine) and rounding.is_dot_product):
        return 0.0
    return 4 * float(np.abs(layer.weights).sum(axis=2).max())


def _roundoff(network: Network, affine: list[Affine], operands: Ints) -> float:
    """Twice the unit roundoff for each term of the longest sum that a pass forms."""
    fan_out = int(np.bincount(operands)[1:].max(initial=0))
    repeats = max(int(np.bincount(network.variables)[1:].max(initial=0)), 2)
    widest = max((layer.weights.shape[2] for layer in affine), default=0)
    return 2.0**-52 * max(2 * network.size + fan_out + MAX_CASE_ROWS // 2 * repeats, widest)


def _offsets(sizes: Sequence[int]) -> Ints:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _pack(network: Network, arithmetic: Arithmetic) -> PackedNetwork:
    layers, size, rounds = network.layers, network.size, arithmetic == "model"
    affine = [layer for layer in layers if isinstance(layer, Affine)]
    # Vector loads may run past the last weight and the last bias.
    weights = np.concatenate([*(layer.weights.transpose(0, 2, 1).ravel() for layer in affine), np.zeros(LANES)])
    operands = np.concatenate([np.zeros(0, np.int64), *(layer.operands.ravel() for layer in affine)])
    roundoff = _roundoff(network, affine, operands)
    bias, absolute = np.zeros(size + LANES), np.zeros(size)
    first, second = np.zeros((2, size), np.int64)
    for layer, start in zip(layers, network.starts, strict=False):
        neurons = slice(start, start + layer.size)
        absolute[neurons] = INFLATION * sum(error.absolute for error in layer_errors(layer, arithmetic))
        if isinstance(layer, Affine):
            bias[neurons] = layer.bias
            absolute[neurons] += TINY * _has_tiny_weights(layer)
        elif isinstance(layer, Product):
            first[neurons], second[neurons] = layer.operands.T
        elif isinstance(layer, Staircase):
            first[neurons], bias[neurons] = layer.operands, layer.thresholds
        else:
            first[neurons] = layer.operands

    shapes = [layer.weights.shape if isinstance(layer, Affine) else (0, 0, 0) for layer in layers]
    groups, channels, width = np.array(shapes, np.int64).reshape(-1, 3).T.copy()
    errors = [layer_errors(layer, arithmetic) for layer in layers]
    limit = min(overflow_limit(network.element_type), OWN_LIMIT) if rounds else OWN_LIMIT
    opposites = [start + opposite_pairs(layer) for layer, start in zip(layers, network.starts, strict=False)]
    input_error = network.input_layer(arithmetic).error
    return PackedNetwork(
        size=size,
        input_count=network.input_count,
        layer_count=len(layers),
        roundoff=roundoff,
        input_error=float(input_error.relative),
        input_underflow=float(input_error.absolute),
        input_limit=limit,
        kind=np.array([kind_of(layer) for layer in layers], np.int64),
        start=np.array(network.starts, np.int64),
        channels=channels,
        width=width,
        groups=groups,
        weight_start=_offsets([math.prod(shape) for shape in shapes]),
        operand_start=_offsets([layer.operands.size if isinstance(layer, Affine) else 0 for layer in layers]),
        relative=roundoff
        + INFLATION * np.array([np.max(rounding.relative + slack.relative) for rounding, slack in errors]),
        per_term=INFLATION * np.array([rounding.per_term + slack.per_term for rounding, slack in errors]),
        is_dot_product=np.array([rounding.is_dot_product for rounding, _ in errors], np.uint8),
        faint_gain=np.array([_faint_gain(layer, each[0]) for layer, each in zip(layers, errors, strict=True)]),
        # The runtime never computes a helper layer that is marked exact, so it cannot overflow there.
        limit=np.array([OWN_LIMIT if layer.rounding is EXACT else limit for layer in layers]),
        weights=weights,
        operands=operands,
        opposite_start=_offsets([pairs.shape[1] for pairs in opposites]),
        opposites=np.hstack([np.zeros((2, 0), np.int64), *opposites]),
        bias=bias,
        absolute=absolute,
        first=first,
        second=second,
    )


def roles(network: Network, free: Ints) -> Bytes:
    """The FEEDS flags [neurons], given the inputs that vary. A product with a constant sets none."""
    varies, role = np.zeros(network.size, bool), np.zeros(network.size, np.uint8)
    varies[1 + free] = True
    for layer, start in zip(network.layers, network.starts, strict=False):
        operands = varies[layer.operands].reshape(len(layer.operands), -1)
        varies[start : start + layer.size] = np.repeat(operands.any(axis=1), layer.size // len(operands))
        if kind_of(layer) == RELU:
            role[layer.operands] |= FEEDS_RELU
        elif kind_of(layer) >= STAIRCASE:  # rounding alone can carry a fixed operand over a jump
            role[layer.operands] |= FEEDS_STAIRCASE
        elif kind_of(layer) != AFFINE:
            role[layer.operands[operands.all(axis=1)]] |= FEEDS_CURVE
    return role


def pack_cases(network: Network, cases: Sequence[Case]) -> Rows:
    kept = [case[:MAX_CASE_ROWS] for case in cases]
    rows = [row for case in kept for row in case]
    return Rows(
        case_count=len(kept),
        row_count=len(rows),
        case_start=_offsets([len(case) for case in kept]),
        term_start=_offsets([len(row.terms) for row in rows]),
        neuron=network.variables[np.array([variable for row in rows for variable, _ in row.terms], np.int64)],
        coefficient=np.array([float(coefficient) for row in rows for _, coefficient in row.terms]),
        constant=np.array([-float(row.bound) for row in rows]),
    )
