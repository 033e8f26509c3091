"""Bounds, errors and lines of every neuron over a batch of boxes, computed a layer at a time."""

import numpy as np

from analyses.proofs.lines import TINY, curve_lines, function_range, product_planes, relu_lines
from analyses.proofs.rules import LARGEST, Rules, Step, is_relu
from analyses.proofs.staircases import staircase_lines, staircase_range
from encoders.functions import FUNCTIONS, LARGEST_WHOLE
from encoders.network import FAINT, Affine, Elementwise, Floats, Product, Staircase


def _widen(low: Floats, high: Floats, relative: Floats | float) -> tuple[Floats, Floats]:
    at_low, at_high = relative * abs(low), relative * abs(high)
    return np.minimum(low - at_low, high - at_high), np.maximum(high + at_high, low + at_low)


def _lowered(low: Floats) -> Floats:
    """A lower bound that is 0 or at least TINY in size, so that no product of two bounds underflows."""
    return np.where(abs(low) < TINY, -TINY * (low < 0), low)


class Enclosure:
    """Arrays are [box, neuron]. Nothing is claimed of a box that is not `sound`, beyond its `low` and `high`."""

    def __init__(self, rules: Rules, low: Floats, high: Floats) -> None:
        self.rules, self.low, self.high = rules, low, high
        inputs = slice(0, rules.starts[0])
        low[:, inputs], high[:, inputs] = _lowered(low[:, inputs]), -_lowered(-high[:, inputs])
        reach = np.maximum(-low[:, inputs], high[:, inputs])
        self.sound = np.asarray((reach < rules.limit).all(axis=1))
        self.error, self.live = np.zeros(low.shape), np.ones(low.shape, bool)
        self.error[:, inputs], self.live[:, inputs] = rules.roundoff * reach + TINY * (reach > 0), reach > 0
        self.lines: dict[int, Floats] = {}  # by layer, each moved outward by the neuron's error
        self.curves: dict[int, Floats] = {}

    def narrow(self, where: tuple[slice | np.ndarray, slice | np.ndarray], low: Floats, high: Floats) -> None:
        """Intersect with what is known. A NaN changes nothing."""
        self.low[where] = np.fmax(self.low[where], _lowered(low))
        self.high[where] = np.fmin(self.high[where], -_lowered(-high))

    def enclose(self, index: int) -> None:
        """Give a layer its intervals, errors and default lines, from the intervals of its operands."""
        step = self.rules.steps[index]
        columns = np.s_[:, step.start : step.end]
        if isinstance(step.layer, Affine):
            low, high, size, error = self._affine(step, step.layer)
        else:
            rule = self._staircase if isinstance(step.layer, Staircase) else self._curve
            low, high, size, error = (self._relu if is_relu(step.layer) else rule)(index, step)
            self.lines[index][0, -1] -= error
            self.lines[index][1, -1] += error
        self.sound &= ((size < step.limit) & (error < LARGEST)).all(axis=1)
        low[~self.sound] = high[~self.sound] = np.nan
        self.error[columns] = error
        self.narrow(columns, low, high)

    def _affine(self, step: Step, layer: Affine) -> tuple[Floats, Floats, Floats, Floats]:
        """`W+ low + W- high + b <= z <= W+ high + W- low + b`, widened by the error. Also the magnitude and error."""
        groups, channels, width = layer.weights.shape
        boxes, (positive, negative) = len(self.low), step.signed

        def times(values: Floats, weights: Floats) -> Floats:
            sums = values.reshape(boxes * len(layer.operands) // groups, groups, width).swapaxes(0, 1) @ weights
            return sums.swapaxes(0, 1).reshape(boxes, layer.size)

        low, high, live = (each.take(layer.operands, axis=1) for each in (self.low, self.high, self.live))
        reach, terms, absolute = np.maximum(-low, high), live.sum(axis=2), step.absolute
        if step.faint_gain is not None and (faint := np.logical_and(live, reach <= FAINT)).any():
            terms = terms - faint.sum(axis=2)
            absolute = absolute + step.faint_gain * np.where(faint, reach, 0).max(axis=2).repeat(channels, axis=1)
        relative = step.relative + step.per_term * terms
        low, high = _widen(low, high, relative[:, :, None])
        relative = relative.repeat(channels, axis=1)
        size = times(reach, positive) - times(reach, negative) + abs(layer.bias)
        margin = relative * abs(layer.bias) + absolute
        least = times(low, positive) + times(high, negative) + (layer.bias - margin)
        most = times(high, positive) + times(low, negative) + (layer.bias + margin)
        error = relative * size + (absolute + TINY)
        if step.faint_gain is not None:  # no partial sum passes half of `size + abs(z)`
            saving = 0.5 * step.per_term * np.maximum(terms - 1, 0).repeat(channels, axis=1)
            error -= saving * np.maximum(size - np.maximum(-least, most), 0)
        return least, most, size, error

    def _relu(self, index: int, step: Step) -> tuple[Floats, Floats, Floats, Floats]:
        low, high = (each.take(step.layer.operands, axis=1) for each in (self.low, self.high))
        live = self.live[:, step.start : step.end] = high > 0
        self.lines[index] = relu_lines(low, high)
        error = live * (2 * self.rules.roundoff * np.maximum(-low, high) + TINY)
        return np.maximum(low, 0), np.maximum(high, 0), high, error

    def _staircase(self, index: int, step: Step) -> tuple[Floats, Floats, Floats, Floats]:
        layer, roundoff = step.layer, self.rules.roundoff
        assert isinstance(layer, Staircase)
        low, high = (each.take(layer.operands, axis=1) for each in (self.low, self.high))
        least, most = staircase_range(layer.function, layer.thresholds, low, high)
        self.lines[index] = staircase_lines(layer.thresholds, low, high, least, most, roundoff)[1]
        size = np.maximum(-least, most)
        live = self.live[:, step.start : step.end] = size > 0
        return least, most, np.where(size < LARGEST_WHOLE, size, np.inf), live * (3 * roundoff * size + TINY)

    def _curve(self, index: int, step: Step) -> tuple[Floats, Floats, Floats, Floats]:
        layer, roundoff = step.layer, self.rules.roundoff
        low, high = (each.take(layer.operands.T, axis=1) for each in (self.low, self.high))
        if isinstance(layer, Product):
            live = self.live[:, layer.operands[:, 0]] & self.live[:, layer.operands[:, 1]]
            corners = np.array([x[:, 0] * y[:, 1] for x in (low, high) for y in (low, high)])
            least, most = corners.min(axis=0), corners.max(axis=0)
            self.lines[index] = live * product_planes(low[:, 0], high[:, 0], low[:, 1], high[:, 1], 0.5)
        else:
            assert isinstance(layer, Elementwise)
            function, live = FUNCTIONS[layer.function], np.ones(low.shape, bool)
            least, most = function_range(function, low, high)
            most = np.maximum(most, TINY) if function.never_zero else most
            self.curves[index] = curve_lines(function, low, high, roundoff)
            self.lines[index] = self.curves[index][1].copy()
        self.live[:, step.start : step.end] = live
        size = np.maximum(-least, most)
        least, most = _widen(least, most, step.relative)
        error = (step.relative + 3 * roundoff) * size + step.absolute + TINY
        return live * (least - step.absolute), live * (most + step.absolute), size, live * error
