"""Networks that bound how a network's values change, which two copies side by side cannot.

The bounds of two copies at nearly the same input are each off by their relaxation, however close the inputs are.
These networks carry the change itself through the layers. They use `slack` as a free choice within a range, and are
sound because one way to make all the choices gives the true change.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from analyses.claims.builder import step
from analyses.claims.subject import STORED, Subject
from encoders.activations import ITSELF, Activation, Formula, activations
from encoders.builder import NetworkBuilder
from encoders.evaluate import weighted_sums
from encoders.functions import STAIRCASES
from encoders.network import (
    EXACT,
    ZERO,
    Affine,
    Elementwise,
    Ensemble,
    Error,
    Floats,
    Layer,
    Network,
    Neurons,
    Product,
    Staircase,
    layer_errors,
)
from encoders.precision import worst_relative
from encoders.spans import layer_spans
from specs.errors import UnsupportedModel

NAME = "slope"
NO_SLOPE = "the model has a step or a rounding, so no slope bounds its change"
ANY_UP_TO_TWICE = Error(relative=1.0)
SLOPE_AT_MOST_ONE = ("relu", "sigmoid", "tanh", "softplus", "sin", "cos", "atan", "asinh")
RISING = ("relu", "sigmoid", "tanh", "softplus", "erf", "exp", "log", "sqrt", "atan", "asinh", "asin")
GATE_ROOM = 4.0  # times the limit, so that an undecided gate's ReLUs get the lower line of slope 0
LARGEST_GATE = 1e4  # the engine's own rounding grows with it


def embed_all(builder: NetworkBuilder, network: Network, inputs: Neurons) -> Neurons:
    """Append a copy, and return the new number of each of its neurons."""
    return builder.embed(replace(network, outputs=np.arange(network.size)), inputs)


def ideal(network: Network) -> Network:
    """The network with no error at all: a function of its inputs."""
    return replace(network, layers=tuple(_without_error(layer) for layer in network.layers))


def _without_error(layer: Layer) -> Layer:
    return replace(layer, rounding=EXACT, slack=EXACT) if isinstance(layer, Affine) else replace(layer, rounding=EXACT)


def with_bounded_rounding(network: Network) -> Network:
    """Each rounding to the nearest whole number becomes its operand, give or take a half. The rest has slopes."""

    def bounded(layer: Layer) -> Layer:
        if not isinstance(layer, Staircase) or layer.function != "round":
            return layer
        ones = np.ones((layer.size, 1, 1))
        return Affine(layer.name, ones, layer.operands[:, None], np.zeros(layer.size), slack=Error(absolute=0.5))

    return replace(network, layers=tuple(map(bounded, network.layers)))


def sloped(subject: Subject, network: Network) -> Network:
    """One of the subject's networks, as arguments from slopes take it: quantising is then one more error of a run."""
    return with_bounded_rounding(network) if network.jumps and subject.kernel_assumptions() else network


def same_shape(first: Network, second: Network) -> bool:
    """Whether two networks without trees differ in their weights and errors at most."""

    def shape(layer: Layer) -> object:
        return type(layer), getattr(layer, "function", None), np.shape(getattr(layer, "weights", 0))

    return (
        not first.has_trees
        and len(first.layers) == len(second.layers)
        and np.array_equal(first.variables, second.variables)
        and all(
            shape(one) == shape(other) and np.array_equal(one.operands, other.operands)
            for one, other in zip(first.layers, second.layers, strict=True)
        )
    )


def jumps_along(network: Network, inputs: Iterable[int]) -> bool:
    """Whether a step or a rounding may read these inputs, or a value that has an error. If none does, each is constant
    while those inputs move, and the same in a run as in the ideal network."""
    if not network.jumps:
        return False
    if network.has_trees:
        return True
    moves = np.zeros(network.size, bool)
    moves[network.inputs[list(inputs)]] = True
    for layer, span in layer_spans(network):
        if (reads := moves[layer.operands].any()) and isinstance(layer, Staircase):
            return True
        moves[span] = reads or any(error is not EXACT for error in layer_errors(layer, "model"))
    return False


def _derivative(builder: NetworkBuilder, function: str, z: Neurons) -> Neurons:
    """f'(z). At a ReLU's kink it may be anything from 0 to 1, as Clarke's generalised derivative is."""

    if function in STAIRCASES:
        raise UnsupportedModel(NO_SLOPE)

    def apply(name: str, operand: Neurons) -> Neurons:
        return builder.elementwise(NAME, name, operand)

    def line(slope: float, operand: Neurons, intercept: float = 0.0, slack: Error = EXACT) -> Neurons:
        return builder.combine(NAME, [(slope, operand)], intercept, slack=slack)

    return {
        "relu": lambda: step(builder, z),
        "sigmoid": lambda: line(-1, apply("square", line(1, apply("sigmoid", z), -0.5)), 0.25),
        "tanh": lambda: line(-1, apply("square", apply("tanh", z)), 1),
        "erf": lambda: line(2 / math.sqrt(math.pi), apply("exp", line(-1, apply("square", z))), 0, Error(2.0**-50)),
        "softplus": lambda: apply("sigmoid", z),
        "exp": lambda: apply("exp", z),
        "log": lambda: apply("reciprocal", z),
        "sqrt": lambda: line(0.5, apply("reciprocal", apply("sqrt", z))),
        "square": lambda: line(2, z),
        "reciprocal": lambda: line(-1, apply("square", apply("reciprocal", z))),
        "sin": lambda: apply("cos", z),
        "cos": lambda: line(-1, apply("sin", z)),
        "atan": lambda: apply("reciprocal", line(1, apply("square", z), 1)),
        "asinh": lambda: apply("reciprocal", apply("sqrt", line(1, apply("square", z), 1))),
        "asin": lambda: apply("reciprocal", apply("sqrt", line(-1, apply("square", z), 1))),
    }[function]()


def _composites(network: Network, factored: bool) -> list[Activation | None]:
    """For each layer, the smooth activation of several layers that it ends, if slopes are to take that as a whole."""
    found = activations(ideal(network)) if factored else [None] * len(network.layers)
    return [each if each and each.formula.depth > 1 and each.formula.functions - {"relu"} else None for each in found]


def _activation_slope(builder: NetworkBuilder, formula: Formula, z: Neurons) -> Neurons:
    """f'(z), as a function of z alone. Bounds can then follow it as closely as they do f."""

    @cache
    def value(part: Formula) -> Neurons:
        if isinstance(layer := part.layer, Affine):
            return builder.combine(NAME, [*zip(layer.weights.ravel(), map(value, part.parts), strict=True)], layer.bias)
        if isinstance(layer, Elementwise):
            return builder.elementwise(NAME, layer.function, value(part.parts[0]))
        return builder.product(NAME, *map(value, part.parts)) if layer else np.where(part is ITSELF, z, ZERO)

    @cache
    def factor(function: str, operand: Formula) -> Neurons:
        """relu(-x) is on where relu(x) is off. With one choice for both at the kink, ELU's slope has no jump."""
        layer = operand.layer
        is_negation = isinstance(layer, Affine) and layer.weights.tolist() == [[[-1.0]]] and not layer.bias.any()
        if function == "relu" and is_negation:
            return builder.combine(NAME, [(-1.0, factor(function, operand.parts[0]))], 1.0)
        return _derivative(builder, function, value(operand))

    def chained(outer: Neurons, inner: Formula) -> Neurons:
        return outer if inner is ITSELF else builder.product(NAME, outer, slope(inner))

    @cache
    def slope(part: Formula) -> Neurons:
        if isinstance(layer := part.layer, Affine):
            return builder.combine(NAME, [*zip(layer.weights.ravel(), map(slope, part.parts), strict=True)])
        if isinstance(layer, Elementwise):
            return chained(factor(layer.function, part.parts[0]), part.parts[0])
        if layer is None:
            return builder.constant(NAME, np.full(z.shape, float(part is ITSELF)))
        left, right = part.parts
        return builder.combine(NAME, [(1.0, chained(value(left), right)), (1.0, chained(value(right), left))])

    return slope(formula)


def _linear_part(builder: NetworkBuilder, layer: Affine, operands: Neurons) -> Neurons:
    return builder.add(Affine(layer.name, layer.weights, operands[layer.operands], np.zeros(layer.size)))


def _product_rule(builder: NetworkBuilder, layer: Product, change: Neurons, one: Neurons, other: Neurons) -> Neurons:
    """a'b' - ab = (a' - a) b + a' (b' - b), where `one` holds a and b, and `other` holds a' and b'."""
    left, right = layer.operands.T
    parts = builder.product(NAME, change[left], one[right]), builder.product(NAME, other[left], change[right])
    return builder.combine(NAME, [(1.0, part) for part in parts])


def derivative(
    builder: NetworkBuilder,
    network: Network,
    inputs: Neurons,
    direction: Neurons,
    gates: Floats | None = None,
    factored: bool = True,
) -> Neurons:
    """The derivative of the ideal network's outputs along `direction` [inputs], by forward-mode differentiation.

    `gates`, from `gate_sizes`, leave its value as it is, and tighten its bound on one side. So does `factored`, on
    both: an activation such as SiLU then multiplies the slope of its argument once.
    """
    values = embed_all(builder, ideal(network), inputs)
    slopes = np.full(network.size, ZERO)
    slopes[network.inputs] = direction
    for (layer, span), whole in zip(layer_spans(network), _composites(network, factored), strict=True):
        if not slopes[layer.operands].any():
            continue
        if whole:
            factor = _activation_slope(builder, whole.formula, values[whole.arguments])
            slopes[span] = builder.product(NAME, factor, slopes[whole.arguments])
        elif isinstance(layer, Affine):
            slopes[span] = _linear_part(builder, layer, slopes)
        elif isinstance(layer, Elementwise):
            factor, incoming = _derivative(builder, layer.function, values[layer.operands]), slopes[layer.operands]
            slopes[span] = builder.product(NAME, factor, incoming)
            if gates is not None and gates[span].any():
                gated = gates[span] != 0
                slopes[span][gated] = _gate(builder, factor[gated], incoming[gated], gates[span][gated])
        elif isinstance(layer, Product):
            slopes[span] = _product_rule(builder, layer, slopes, values, values)
        else:
            raise UnsupportedModel(NO_SLOPE)
    return slopes[network.outputs]


def _gate(builder: NetworkBuilder, on: Neurons, slope: Neurons, sizes: Floats) -> Neurons:
    """`on * slope`, where `on` is 0 or 1 and `abs(slope) <= abs(sizes)`.

    While `on` is undecided, the engine bounds this by min(0, slope) for a positive size, and max(0, slope) for a
    negative one. Nothing is tighter, and a product's planes are much looser. Its bound on the other side is poor.
    """

    def relu(terms: list[tuple[Floats | float, Neurons]], bias: Floats | float = 0.0) -> Neurons:
        return builder.elementwise(NAME, "relu", builder.combine(NAME, terms, bias))

    sign, size = np.sign(sizes), np.abs(sizes)
    loss = relu([(-sign, slope)])
    loss_if_off = relu([(1.0, loss), (-size, on)])
    gain_if_on = relu([(sign, slope), (1.0, loss), (size, on)], -size)
    return builder.combine(NAME, [(-sign, loss), (sign, loss_if_off), (sign, gain_if_on)])


def gate_sizes(network: Network, axis: int, output: int, sign: int) -> Floats:
    """For a lower bound on `sign` times an output's slope along an input.

    A ReLU gets a size if its effect on the output has one sign, as in the last hidden layer, and if the slope of its
    operand varies and has a known limit. The size has that sign and lies above that limit. Other neurons get 0.
    """
    limits, wanted = np.zeros(network.size), np.zeros(network.size, bool)
    limits[network.inputs[axis]] = 1.0
    varies = np.zeros(network.size, bool)
    for layer, span in layer_spans(network):
        if isinstance(layer, Affine):
            limits[span] = weighted_sums(np.abs(layer.weights), layer.operands, limits[:, None])[:, 0]
            varies[span] = reads_any(layer, varies)
        elif isinstance(layer, Elementwise) and layer.function in SLOPE_AT_MOST_ONE:
            limits[span], varies[span] = limits[layer.operands], limits[layer.operands] > 0
            wanted[span] = varies[layer.operands] & (layer.function == "relu")
        else:
            limits[span] = np.where(reads_any(layer, limits != 0), np.nan, 0.0)
    effects = _effects(network, output)
    return np.where(wanted & (limits < LARGEST_GATE), GATE_ROOM * limits * sign * effects, 0.0)


def reads_any(layer: Layer, marked: np.ndarray) -> np.ndarray:
    """Which of a layer's neurons have an operand that is marked [neurons], with a weight other than zero."""
    if isinstance(layer, Affine):
        return weighted_sums(layer.weights != 0, layer.operands, marked[:, None])[:, 0] > 0
    if isinstance(layer, Ensemble):
        return np.full(layer.size, marked[layer.operands].any())
    return np.asarray(marked[layer.operands].reshape(layer.size, -1).any(axis=1))


def _effects(network: Network, output: int) -> Floats:
    """1 or -1 for a neuron whose rise can only raise or only lower an output, and 0 for any other."""
    raises, lowers = moves = np.zeros((2, network.size), bool)
    raises[network.outputs[output]] = True
    for layer, span in reversed(layer_spans(network)):
        ways = moves[:, span]
        if isinstance(layer, Affine):
            ways = ways.reshape(2, -1, *layer.weights.shape[:2])
            same, flipped = (np.einsum("gck,spgc->spgk", side, ways) for side in (layer.weights > 0, layer.weights < 0))
            passed = same | flipped[::-1]
        elif isinstance(layer, Elementwise) and layer.function in RISING:
            passed = ways
        else:
            passed = np.tile(ways.any(axis=0).repeat(layer.operands.size // layer.size), (2, 1))
        for known, new in zip(moves, passed, strict=True):
            known[layer.operands.ravel()[new.ravel()]] = True
    return raises.astype(float) - lowers


def gradients(
    builder: NetworkBuilder,
    network: Network,
    inputs: Neurons,
    outputs: Sequence[int],
    along: Iterable[int],
    factored: bool = True,
) -> list[Neurons]:
    """The gradient [inputs] of each of these outputs of the ideal network, by reverse-mode differentiation.

    Only the slopes `along` these inputs hold. Going backward, they share one pass, in which their parts can cancel.
    """
    if jumps_along(network, along):
        raise UnsupportedModel(NO_SLOPE)
    values = embed_all(builder, ideal(network), inputs)
    factors = {
        layer: _derivative(builder, layer.function, values[layer.operands])
        for layer in network.layers
        if isinstance(layer, Elementwise) and not isinstance(layer, Staircase)
    }
    found, composites = [], _composites(network, factored)
    whole_factor = cache(lambda whole: _activation_slope(builder, whole.formula, values[whole.arguments]))
    for output in outputs:
        slopes = np.full(network.size, ZERO)  # of the output along each neuron
        slopes[network.outputs[output]] = builder.constant(NAME, [1.0])[0]
        for (layer, span), whole in zip(layer_spans(network)[::-1], composites[::-1], strict=True):
            incoming = slopes[span]
            if not incoming.any() or isinstance(layer, Staircase):
                continue
            if whole:
                _add_to(builder, slopes, whole.arguments, builder.product(NAME, whole_factor(whole), incoming))
                continue
            if isinstance(layer, Affine):
                transposed = np.ascontiguousarray(layer.weights.swapaxes(1, 2))
                by_position = incoming.reshape(len(layer.operands), -1).copy()
                parts = builder.add(Affine(NAME, transposed, by_position, np.zeros(layer.operands.size)))
            elif isinstance(layer, Elementwise):
                parts = builder.product(NAME, factors[layer], incoming)
            else:
                parts = builder.product(NAME, values[layer.operands[:, ::-1]], incoming[:, None])
            _add_to(builder, slopes, layer.operands.ravel(), parts.ravel())
        found.append(slopes[network.inputs])
    return found


def _add_to(builder: NetworkBuilder, sums: Neurons, places: Neurons, parts: Neurons) -> None:
    """`sums[places] += parts`, for neurons. A place may occur several times."""
    wanted = places != ZERO
    places, parts = places[wanted], parts[wanted]
    earlier = np.unique(places[sums[places] != ZERO])
    places, parts = np.append(places, earlier), np.append(parts, sums[earlier])
    order = np.argsort(places, kind="stable")
    distinct, first, counts = np.unique(places[order], return_index=True, return_counts=True)
    table = np.full((len(distinct), counts.max(initial=1)), ZERO)
    table[np.arange(len(distinct)).repeat(counts), np.arange(len(places)) - first.repeat(counts)] = parts[order]
    if table.shape[1] > 1:
        table = builder.affine(NAME, np.ones((1, table.shape[1])), table)
    sums[distinct] = table[:, 0]


def difference(
    builder: NetworkBuilder, networks: tuple[Network, Network], inputs: tuple[Neurons, Neurons], offset: Neurons
) -> tuple[Neurons, Neurons]:
    """For two networks of the same shape, errors included: the first's outputs, and the second's minus those.

    `offset` holds the second's inputs minus the first's. This is differential verification, as in ReluDiff (Paulsen,
    Wang and Wang, 2020): W'x' - Wx = W'(x' - x) + (W' - W)x, and f(z') - f(z) = f'(c)(z' - z) for some c between.
    """
    first, second = networks
    one, other = (embed_all(builder, network, neurons) for network, neurons in zip(networks, inputs, strict=True))
    change = np.full(first.size, ZERO)
    change[first.inputs] = offset
    for (layer, span), twin in zip(layer_spans(first), second.layers, strict=True):
        if isinstance(layer, Staircase) and change[layer.operands].any():  # which has no mean value
            parts = [builder.combine(NAME, [(1.0, other[span]), (-1.0, one[span])])]
        else:
            parts = _exact_change(builder, layer, twin, change, one, other)
        terms: list[tuple[float | np.ndarray, Neurons]] = [(1.0, part) for part in parts]
        floor: float | np.ndarray = 0.0
        for source, values in ((layer, one), (twin, other)):
            share, absolute = _error_size(source)
            floor = floor + absolute
            if np.any(share):
                terms += [(share, _anywhere_within_magnitude(builder, source, values, span)), (-share, values[span])]
        if len(terms) == len(parts) == 1 and not np.any(floor):
            change[span] = parts[0]
        elif terms or np.any(floor):
            change[span] = builder.combine(NAME, terms or [(0.0, one[span])], slack=Error(absolute=floor))
    return one[first.outputs], change[first.outputs]


def _exact_change(
    builder: NetworkBuilder, layer: Layer, twin: Layer, change: Neurons, one: Neurons, other: Neurons
) -> list[Neurons]:
    """Parts whose sum is the twin's formula on its operands minus the layer's on its own."""
    moved = change[layer.operands].any()
    if isinstance(layer, Affine):
        assert isinstance(twin, Affine)
        parts = [_linear_part(builder, twin, change)] if moved else []
        weights, bias = twin.weights - layer.weights, twin.bias - layer.bias
        if weights.any() or bias.any():
            parts.append(builder.add(Affine(layer.name, weights, one[layer.operands], bias, slack=STORED)))
        return parts
    if not moved:
        return []
    if isinstance(layer, Product):
        return [_product_rule(builder, layer, change, one, other)]
    if isinstance(layer, Ensemble):
        raise UnsupportedModel(NO_SLOPE)
    return [change_of_function(builder, layer.function, (1.0, one[layer.operands]), change[layer.operands])]


def change_of_function(builder: NetworkBuilder, function: str, start: tuple[float, Neurons], gap: Neurons) -> Neurons:
    """f(z + gap) - f(z), where z is `start`'s factor times its neurons.

    By the mean value theorem, it is the derivative at some point between, times the gap.
    """
    part_way = builder.combine(NAME, [(0.5, gap)], slack=ANY_UP_TO_TWICE)
    between = builder.combine(NAME, [start, (1.0, part_way)])
    return builder.product(NAME, _derivative(builder, function, between), gap)


def _error_size(layer: Layer) -> tuple[float | np.ndarray, float | np.ndarray]:
    """The layer's error as a share of its magnitude and an absolute part.

    Both are enlarged, since the magnitude is reached through the layer's own neurons, which already carry the error.
    """
    errors = (layer.rounding, layer.slack) if isinstance(layer, Affine) else (layer.rounding,)
    terms = layer.weights.shape[2] if isinstance(layer, Affine) else 0
    share = sum(worst_relative(error, terms) for error in errors)
    room = (1 + 2.0**-40) / np.maximum(1 - share, 2.0**-60)
    return share * room, sum(error.absolute for error in errors) * room


def _anywhere_within_magnitude(builder: NetworkBuilder, layer: Layer, values: Neurons, span: slice) -> Neurons:
    """The layer's formula, give or take its whole magnitude."""
    if isinstance(layer, Affine):
        return builder.add(Affine(NAME, layer.weights, values[layer.operands], layer.bias, slack=ANY_UP_TO_TWICE))
    return builder.combine(NAME, [(1.0, values[span])], slack=ANY_UP_TO_TWICE)
