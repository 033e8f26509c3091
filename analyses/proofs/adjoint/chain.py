"""Reads a network as dense layers with a ReLU between each two. All else that it does becomes bounded noise.

Arrays are [box, neuron].
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analyses.proofs.lines import TINY
from analyses.proofs.rules import Rules, Step, is_relu
from encoders.evaluate import neuron_values
from encoders.network import EXACT, ZERO, Affine, Floats, Neurons, Staircase
from encoders.precision import TO_HALF, half_error

ACTIVATION = "activation"  # the name of each ReLU layer that the chain keeps
ROUNDOFF = 2.0**-32  # of the sizes of a result's terms: 64 times what a sum of 2^15 products can lose in float64
MOST_NEURONS, MOST_WEIGHTS = 1 << 15, 1 << 22


class NoChain(Exception):
    """The network has another form."""


class Interval(NamedTuple):
    low: Floats
    high: Floats

    @staticmethod
    def around(centre: Floats | float, radius: Floats) -> "Interval":
        return Interval(centre - radius, centre + radius)

    @property
    def centre(self) -> Floats:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> Floats:
        return (self.high - self.low) / 2

    @property
    def reach(self) -> Floats:
        return np.maximum(-self.low, self.high)

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def minus(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def hull(self, other: "Interval") -> "Interval":
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _terms(layer: Affine) -> tuple[Floats, Neurons]:
    """Weights and operands, as [neuron, term]."""
    groups, channels, width = layer.weights.shape
    if layer.size * width > MOST_WEIGHTS:
        raise NoChain
    operands = layer.operands.repeat(channels, axis=0)
    return np.tile(layer.weights.reshape(-1, width), (len(layer.operands) // groups, 1)) * (operands != ZERO), operands


def _error(step: Step, magnitude: Floats) -> Floats:
    """Of an affine layer."""
    return (step.relative + step.per_term * step.layer.operands.shape[1]) * magnitude + step.absolute


class Band:
    """Layers in which each neuron is `slope * t[source] + shift + noise`, for one vector t. Neuron 0 is its place 0."""

    def __init__(self, rules: Rules, base: Neurons) -> None:
        self._rules, self._base, self._places = rules, len(base), np.full(rules.network.size, -1)
        self._places[np.append(ZERO, base)] = np.arange(1 + len(base))
        self.source = np.arange(-1, len(base))
        self.slope, self.shift = np.append(0.0, np.ones(len(base))), np.zeros(1 + len(base))
        self._layers: list[tuple[Step, Floats, Neurons]] = []

    @property
    def has_layers(self) -> bool:
        return bool(self._layers)

    def places(self, neurons: Neurons) -> Neurons:
        if (self._places[neurons] < 0).any():
            raise NoChain
        return self._places[neurons]

    def one_for_each(self, neurons: Neurons) -> Neurons:
        """The places of these neurons, which must follow one entry of t each."""
        places = self.places(neurons)
        if not (np.array_equal(np.sort(self.source[places]), np.arange(self._base)) and self.slope[places].all()):
            raise NoChain
        return places

    def add(self, step: Step, typical: Floats) -> bool:
        """Take the layer in, unless it mixes entries of t. A ReLU counts as on or off as at the `typical` values."""
        layer = step.layer
        if isinstance(layer, Affine):
            (weights, operands), bias = _terms(layer), layer.bias
        elif is_relu(layer) or (isinstance(layer, Staircase) and layer.function == "round"):
            operands, bias = layer.operands[:, None], np.zeros(layer.size)
            weights = np.where((typical[operands] > 0) | (not is_relu(layer)), 1.0, 0.0)
        else:
            raise NoChain
        places = self.places(operands)
        source = self.source[places].max(axis=1)
        if ((self.source[places] != source[:, None]) & (places > 0)).any():
            return False
        if isinstance(layer, Affine) and layer.weights.shape[1] > 1:
            return False
        self._places[step.start : step.end] = len(self.source) + np.arange(layer.size)
        self.source = np.append(self.source, source)
        self.slope = np.append(self.slope, (weights * self.slope[places]).sum(axis=1))
        self.shift = np.append(self.shift, (weights * self.shift[places]).sum(axis=1) + bias)
        self._layers.append((step, weights, places))
        return True

    def noise(self, t: Interval, error: Floats, read: Neurons) -> tuple[Interval, Floats]:
        """The noise and the reach of the neurons at `read`, if the first ones are within `error` of t."""
        padding = np.zeros((1, len(error)))  # here the boxes come last, so that taking neurons copies whole rows
        centre, radius = (np.vstack([each.T, padding])[self.source] for each in (t.centre, t.radius))
        centre, radius = self.slope[:, None] * centre, abs(self.slope[:, None]) * radius
        size = abs(centre) + radius + abs(self.shift[:, None])
        centre += self.shift[:, None]
        middle, spread, end = np.zeros(centre.shape), np.zeros(centre.shape), 1 + self._base
        spread[1:end] = error.T + ROUNDOFF * size[1:end]
        for step, weights, places in self._layers:
            span, end, layer = slice(end, end + len(weights)), end + len(weights), step.layer
            bias = abs(layer.bias[:, None]) if isinstance(layer, Affine) else 0.0
            value, width = centre[places] + middle[places], radius[places] + spread[places]
            middle[span], spread[span] = _sums(weights, middle[places]), _sums(abs(weights), spread[places])
            if isinstance(layer, Affine):
                magnitude = _sums(abs(weights), abs(value) + width) + bias
                spread[span] += half_error(magnitude) if self._rounds_to_half(layer) else _error(step, magnitude.T).T
            elif is_relu(layer):  # which is its operand plus relu(-operand), or 0 plus relu(operand)
                most = np.maximum((1 - 2 * weights) * value[:, 0] + width[:, 0], 0)
                middle[span] += most / 2
                spread[span] += most / 2
            else:
                spread[span] += 0.5
            sizes = size[places] + abs(middle[places]) + spread[places]
            spread[span] += ROUNDOFF * (_sums(abs(weights) + is_relu(layer), sizes) + bias + spread[span]) + TINY
        reach = abs(centre[read] + middle[read]) + radius[read] + spread[read]
        return Interval.around(middle[read].T, spread[read].T), reach.T

    def _rounds_to_half(self, layer: Affine) -> bool:
        is_copy = layer.weights.shape[2] == 1 and (layer.weights == 1).all() and not layer.bias.any()
        parts = zip(vars(layer.rounding).values(), vars(TO_HALF).values(), strict=True)
        is_half = layer.slack is EXACT and all(np.array_equal(*each) for each in parts)
        return bool(is_copy and is_half and self._rules.arithmetic == "model")


def _sums(weights: Floats, values: Floats) -> Floats:
    return np.asarray(np.einsum("nk,nkb->nb", weights, values))


class Stage:
    """From h, the inputs or the last activations, to z, the next ReLU's operands or the outputs.

    It is `z = weights (h + e) + bias + d`, where h is counted in units of `unit_before` and z in units of `unit`.
    """

    def __init__(self, before: Band, dense: Step, after: Band, read: Neurons) -> None:
        assert isinstance(dense.layer, Affine)
        weights, operands = _terms(dense.layer)
        given = before.one_for_each(np.unique(operands[operands != ZERO]))
        self._before, self._dense, self._after = before, dense, after
        self._given, self._read = given[np.argsort(before.source[given])], after.one_for_each(read)
        if len(weights) * len(given) > MOST_WEIGHTS:
            raise NoChain
        matrix, self._sizes = np.zeros((2, len(weights), len(given)))
        entries = np.arange(len(weights))[:, None], before.source[before.places(operands)]
        np.add.at(matrix, entries, weights)
        np.add.at(self._sizes, entries, abs(weights))
        self._rows, self._dense_bias = after.source[self._read], abs(dense.layer.bias)
        self._slope_before, shift_before = before.slope[self._given], before.shift[self._given]
        self._slope, self._shift = after.slope[self._read], after.shift[self._read]
        self.weights = self._slope[:, None] * matrix[self._rows] * self._slope_before
        self.bias = self._slope * (matrix @ shift_before + dense.layer.bias)[self._rows] + self._shift
        self._bias_size = self._sizes @ abs(shift_before) + self._dense_bias
        self._unit_before = self._unit = 1.0

    def set_units(self, before: float, after: float) -> None:
        """Any positive units will do, since relu(k z) = k relu(z)."""
        if not 1e-30 < after < 1e30:
            raise NoChain
        self._unit_before, self._unit = before, after
        self.weights, self.bias = self.weights * (before / after), self.bias / after

    def size(self, reach: Floats) -> Floats:
        """Of all the terms of z, given the reach of h + e."""
        terms = reach * (self._unit_before * abs(self._slope_before)) @ self._sizes.T + self._bias_size
        return np.asarray((terms[:, self._rows] * abs(self._slope) + abs(self._shift)) / self._unit)

    def noise_before(self, h: Interval, error: Floats) -> tuple[Interval, Floats]:
        """e, and the error of the dense layer. The network's own h is within `error` of this one."""
        unit = self._unit_before
        noise, reach = self._before.noise(Interval(h.low * unit, h.high * unit), error, self._given)
        scale = self._slope_before * unit
        e = Interval.around(noise.centre / scale, noise.radius / abs(scale))
        return e, _error(self._dense, reach @ self._sizes.T + self._dense_bias)

    def noise_after(self, z: Interval, error: Floats) -> Interval:
        """d, given the bounds of z without it and the error of the dense layer."""
        order, gain = np.argsort(self._rows), self._unit / self._slope
        centre, radius = (z.centre - self._shift / self._unit) * gain, z.radius * abs(gain)
        noise = self._after.noise(Interval.around(centre[:, order], radius[:, order]), error, self._read)[0]
        return Interval(noise.low / self._unit, noise.high / self._unit)

    def noise_into_relu(self, z: Interval, error: Floats) -> Interval:
        """Where z is too low for any noise to switch the ReLU on, d = 0 gives the same activation."""
        noise = self.noise_after(z, error)
        if self._after.has_layers:
            floor = -np.maximum(noise.high, 0)
            noise = self.noise_after(Interval(np.maximum(z.low, floor), np.maximum(z.high, floor)), error)
        return Interval(np.minimum(noise.low, 0), np.maximum(noise.high, 0))


@dataclass(frozen=True)
class Chain:
    rules: Rules
    stages: list[Stage]

    @staticmethod
    def of(rules: Rules, point: Floats) -> "Chain":
        """`point` is a typical input, which only affects how tight the noise is."""
        network, stages = rules.network, []
        if network.size > MOST_NEURONS or network.has_trees:
            raise NoChain
        typical, band = neuron_values(network, point[None])[0], Band(rules, network.inputs)
        begun: tuple[Band, Step] | None = None
        for step in rules.steps:
            if step.layer.name == ACTIVATION and is_relu(step.layer) and begun:
                stages.append(Stage(*begun, band, step.layer.operands))
                begun = None
            elif band.add(step, typical):
                continue
            elif begun:
                raise NoChain
            else:
                begun = band, step
            band = Band(rules, np.arange(step.start, step.end))
        if not begun:
            raise NoChain
        return Chain(rules, [*stages, Stage(*begun, band, network.outputs)])

    def input_error(self, box: Interval) -> Floats:
        layer = self.rules.input_layer
        return layer.error.at(Interval(*layer.bounds(*box)).reach, 0)
