"""Second-order Taylor models (Makino and Berz, 2003) of a network's neurons, over a batch of boxes.

A line for each neuron loses the curvature of all of them at once. Summed as one quadratic form, most of it cancels.
Arrays are [neuron, box] or [neuron, term, box]. What has no enclosure is NaN, which no comparison accepts.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from analyses.proofs.backward import refresh
from analyses.proofs.cases import free_inputs, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from analyses.proofs.reader import require
from analyses.proofs.rules import Rules, Step, is_relu
from analyses.proofs.taylor.parabolas import ROUNDOFF, Parabolas, parabolas
from encoders.activations import activations
from encoders.network import Affine, Floats, Network, Neurons, Product
from specs.query import Region, Row

MOST_INPUTS, MOST_NEURONS, MOST_OPERANDS, MOST_CURVES = 16, 2**15, 2**17, 64
TERMS_AT_ONCE, MOST_BOXES = 2**23, 48
LARGEST = 1e50  # so that TINY covers an underflow, even once that is multiplied

Places = Neurons | slice


def has_taylor_models(network: Network, free_count: int) -> bool:
    is_small = network.size <= MOST_NEURONS and sum(layer.operands.size for layer in network.layers) <= MOST_OPERANDS
    return is_small and 0 < free_count <= MOST_INPUTS and not network.jumps


@dataclass(eq=False)
class Stage:
    """A layer that is computed: an affine one, a product of x and y, or a curve of x, which is then y too."""

    step: Step
    x: Neurons
    y: Neurons
    curve: Parabolas | None
    has_squares: bool  # whether a later product or curve reads it, and so gains from its second-order terms

    @property
    def span(self) -> slice:
        return slice(self.step.start, self.step.end)


class Bilinear(NamedTuple):
    """`constant + by_x s + by_y t + by_both s t`, where s and t are x and y less their centres."""

    constant: Floats
    by_x: Floats
    by_y: Floats
    by_both: Floats


class TaylorModels:
    """With the box scaled to u in [-1, 1], a neuron is `centre + linear . u + squares . m(u)`, to within `rest`.

    m has `u_i u_j` for i < j, and `(u_i^2 - 1/2) / 2`. `swing` bounds the linear part, `bend` all after it, and `size`
    the whole. `error` is how far a neuron can be from its stage's formula, with this module's own roundoff.
    A remainder is the stage's slopes times those of its operands, to within `own_rest`. Without squares all is own.
    """

    def __init__(self, rules: Rules, region: Region) -> None:
        network, is_free = rules.network, free_inputs(region)
        require(has_taylor_models(network, is_free.sum()), "the network or the region has no Taylor models")
        known = Enclosure(rules, *starting_bounds(rules, [region]))
        refresh(known, rules.roles(is_free))
        require(known.sound[0], "the model may overflow or be undefined in the region")
        self._rules, self.free, self._low, self._high = rules, network.inputs[is_free], known.low.T, known.high.T
        self._reach = np.maximum(-self._low, self._high)
        self.whole_box = np.array([known.low[0, self.free], known.high[0, self.free]])
        self.stages = self._stages()
        count, (first, second) = len(self.free), np.triu_indices(len(self.free))
        self._largest_square = np.where(first == second, 0.25, 1.0)
        self._square_starts = np.flatnonzero(first == second)
        self.batch = int(np.clip(TERMS_AT_ONCE // (network.size * (count + len(first))), 1, MOST_BOXES))
        self.linear, self._squares = (np.zeros((network.size, terms, self.batch)) for terms in (count, len(first)))
        numbers = np.zeros((7, network.size, self.batch))
        self.centre, self.swing, self.bend, self._rest, self._own_rest, self._size, self.error = numbers
        self.formulas: dict[Stage, Bilinear] = {}

    def _stages(self) -> list[Stage]:
        """What the outputs need. A curve reads its argument, and so passes over the layers within its activation."""
        network, stages = self._rules.network, list[Stage]()
        is_read, is_bent = np.zeros((2, network.size), bool)
        is_read[network.outputs] = True
        for step, found in zip(self._rules.steps[::-1], activations(network)[::-1], strict=True):
            layer, span, curve = step.layer, slice(step.start, step.end), None
            if not is_read[span].any():
                continue
            if found and found.formula.functions:
                require(sum(each.curve is not None for each in stages) < MOST_CURVES, "it has too many activations")
                x = y = found.arguments
                function = found.formula.network(network.element_type)
                curve = parabolas(function, self._rules.arithmetic, self._low[x].min(), self._high[x].max())
            else:
                x, y = layer.operands.T if isinstance(layer, Product) else (layer.operands.ravel(),) * 2
            stages.append(Stage(step, x, y, curve, bool(is_bent[span].any())))
            is_read[x] = is_read[y] = True
            is_last_relu = len(stages) == 1 and is_relu(layer)  # which only repeats a row
            if stages[-1].has_squares or ((curve or isinstance(layer, Product)) and not is_last_relu):
                is_bent[x] = is_bent[y] = True
        return stages[::-1]

    def enclose(self, boxes: Floats) -> None:
        """Model every neuron on boxes [at most `batch`, low or high, free input]. The last fills up the batch."""
        inputs, boxes = slice(1, self._rules.starts[0]), boxes[np.arange(self.batch).clip(max=len(boxes) - 1)]
        low, high = (ends[inputs].repeat(self.batch, axis=1) for ends in (self._low, self._high))
        low[self.free - 1], high[self.free - 1] = boxes.transpose(1, 2, 0)
        self.centre[inputs], radius = (low + high) / 2, (high - low) / 2
        self.linear[self.free, np.arange(len(self.free))], radius[self.free - 1] = radius[self.free - 1], 0.0
        self.error[inputs] = self._rest[inputs] = radius + ROUNDOFF * (abs(low) + abs(high)) + TINY
        self._measure(inputs, has_squares=False)
        if time.time() > self._rules.deadline:
            raise TimeoutError
        for stage in self.stages:
            if stage.curve or not isinstance(layer := stage.step.layer, Affine):
                self._bilinear(stage)
            else:
                self._affine(stage, layer)
            self._measure(stage.span, stage.has_squares)

    def _measure(self, span: slice, has_squares: bool) -> None:
        self.swing[span] = abs(self.linear[span]).sum(axis=1)
        self.bend[span] = self._rest[span] + (self._largest_square @ abs(self._squares[span]) if has_squares else 0.0)
        size = abs(self.centre[span]) + self.swing[span] + self.bend[span]
        self._size[span] = np.where(size < LARGEST, size, np.nan)

    def _affine(self, stage: Stage, layer: Affine) -> None:
        step, span, x, (groups, channels, width) = stage.step, stage.span, _run(stage.x), layer.weights.shape
        weights, sizes, bias = layer.weights, abs(layer.weights), layer.bias[:, None]

        def times(matrices: Floats, values: Floats, out: Floats | None = None) -> Floats:
            operands = values.reshape(len(values) // (groups * width), groups, width, -1)
            into = None if out is None else out.reshape(len(operands), groups, channels, -1)
            return np.matmul(matrices, operands, out=into).reshape(layer.size, *values.shape[1:])

        self.centre[span] = times(weights, self.centre[x]) + bias
        times(weights, self.linear[x], self.linear[span])
        if stage.has_squares:
            times(weights, self._squares[x], self._squares[span])
        magnitude = times(sizes, np.minimum(self._size[x], self._reach[x])) + abs(bias)
        error = (step.relative + step.per_term * width) * magnitude + np.reshape(step.absolute, (-1, 1))
        self.error[span] = error + ROUNDOFF * (times(sizes, self._size[x]) + abs(bias) + error) + TINY
        self._rest[span] = times(sizes, (self._rest if stage.has_squares else self.bend)[x]) + self.error[span]
        self._own_rest[span] = (self.error if stage.has_squares else self._rest)[span]

    def _bilinear(self, stage: Stage) -> None:
        span, x, y = stage.span, _run(stage.x), _run(stage.y)
        swing, bend, size = self.swing, self.bend, self._size
        formula, error = self._formula(stage, x, y)
        self.formulas[stage] = formula
        constant, by_x, by_y, by_both = formula
        terms = abs(constant) + abs(by_x) * size[x] + (abs(by_y) + abs(by_both) * size[x]) * size[y]
        self.error[span] = error + ROUNDOFF * (terms + error) + TINY
        left, right, squares = by_both[:, None] * self.linear[x], self.linear[y], self._squares[span]
        self.centre[span] = constant + np.einsum("nib,nib->nb", left, right) / 2
        rest = self.error[span] + abs(by_both) * (swing[x] * bend[y] + bend[x] * (swing[y] + bend[y]))
        for values in (self.linear, self._squares)[: 1 + stage.has_squares]:
            np.multiply(by_x[:, None], values[x], out=values[span])
            if not stage.curve:
                values[span] += by_y[:, None] * values[y]
        for i, start in enumerate(self._square_starts if stage.has_squares and left.any() and right.any() else ()):
            row = squares[:, start : start + len(self.free) - i]
            row += (2 * left[:, i, None] if stage.curve else left[:, i, None]) * right[:, i:]
            if not stage.curve:
                row += right[:, i, None] * left[:, i:]
        passed = self._rest if stage.has_squares else bend
        self._rest[span] = rest + abs(by_x) * passed[x] + abs(by_y) * passed[y]
        if not stage.has_squares:
            self._rest[span] += abs(by_both) * swing[x] * swing[y]
        self._own_rest[span] = rest if stage.has_squares else self._rest[span]

    def _formula(self, stage: Stage, x: Places, y: Places) -> tuple[Bilinear, Floats]:
        """The stage as a formula of its operands, and how far the model's neurons can be from it."""
        centre, step = self.centre, stage.step
        if stage.curve is None:
            magnitude = np.minimum(self._size[x], self._reach[x]) * np.minimum(self._size[y], self._reach[y])
            error = step.relative * magnitude + np.reshape(step.absolute, (-1, 1))
            return Bilinear(centre[x] * centre[y], centre[y], centre[x], np.ones(error.shape)), error
        radius = self.swing[x] + self.bend[x] + ROUNDOFF * self._size[x]
        low, high = np.fmax(centre[x] - radius, self._low[x]), np.fmin(centre[x] + radius, self._high[x])
        constant, slope, curvature, error = stage.curve.around(centre[x], low, high)
        return Bilinear(constant, slope, np.zeros(error.shape), curvature), error

    def least(self, row: Row) -> tuple[Floats, Floats]:
        """A lower bound [box] on the row's `a.v - b`, and the weight that each neuron had on the way."""
        rules, inputs, sums = self._rules, slice(1, self._rules.starts[0]), _Sums(self.linear.shape)
        sums.constant -= float(row.bound) + ROUNDOFF * abs(float(row.bound)) + TINY
        for variable, coefficient in row.terms:
            neuron, moved = rules.variables[variable], rules.input_layer.error
            sums.weight[neuron] += float(coefficient)
            error = moved.at(self._reach[neuron], 0) if variable < rules.network.input_count else 0.0
            sums.constant -= abs(float(coefficient)) * (error + ROUNDOFF * (error + self._size[neuron]))
        for stage in reversed(self.stages):
            if sums.weight[stage.span].any() or sums.tilt[stage.span].any():
                self._replace(stage, sums)
        used, weight = np.flatnonzero(sums.squared.any(axis=1)), sums.weight[inputs]
        form = sums.form + _outer(sums.squared[used], self.linear[used], self.linear[used])
        errors = (abs(weight) + abs(sums.tilt[inputs]).sum(axis=1)) * self.error[inputs]
        bound = sums.constant + (weight * self.centre[inputs] - errors).sum(axis=0)
        bound += _least_on_cube(form, (sums.weight[self.free] * self.swing[self.free]).T)
        return np.where(abs(bound) < LARGEST, bound, -np.inf), sums.weight

    def _replace(self, stage: Stage, sums: "_Sums") -> None:
        """Put a stage's formula in place of its neurons, and of their remainders."""
        span, layer, x, y = stage.span, stage.step.layer, _run(stage.x), _run(stage.y)
        weight, tilt, linear, swing, bend = sums.weight[span], sums.tilt[span], self.linear, self.swing, self.bend
        tilted = abs(tilt).sum(axis=1)
        sums.constant -= (abs(weight) * self.error[span] + tilted * self._own_rest[span]).sum(axis=0)
        if isinstance(layer, Affine) and not stage.curve:
            sums.constant += layer.bias @ weight
            for into, values in ((sums.weight, weight), (sums.tilt, tilt))[: 1 + stage.has_squares]:
                by_position = values.reshape(layer.size // layer.weights[..., 0].size, *layer.weights.shape[:2], -1)
                _add(into, x, (layer.weights.swapaxes(1, 2) @ by_position).reshape(-1, *values.shape[1:]))
            return
        formula = self.formulas[stage]
        constant, by_x, by_y, by_both = (weight * each for each in formula)
        least_both = np.minimum(by_both, 0) if stage.curve else -abs(by_both)
        sums.constant += (
            constant - by_x * self.centre[x] - by_y * self.centre[y] + least_both * bend[x] * bend[y]
        ).sum(axis=0)
        if stage.curve:
            _add(sums.squared, x, by_both)
        else:
            sums.form += _outer(by_both, linear[x], linear[y])
        sides = (
            [(x, x, formula.by_x, 2 * by_both)]
            if stage.curve
            else [(x, y, formula.by_x, by_both), (y, x, formula.by_y, by_both)]
        )
        for one, other, slope, mixed in sides:
            _add(sums.weight, one, weight * slope)
            _add(sums.tilt, one, mixed[:, None] * linear[other] + (slope[:, None] * tilt if stage.has_squares else 0.0))
            # Young's inequality, |l| <= (l^2 / k + k) / 2, for the other's linear part times this one's squares.
            k = min(1, 1.6 / len(self.free) ** 0.5) * swing[other] + TINY
            half = abs(mixed) * (bend[one] - self._rest[one]) / 2
            sums.constant -= (half * k).sum(axis=0)
            _add(sums.squared, other, -half / k)


class _Sums:
    """A row is at least `constant + u . form u`, plus three terms for each neuron that is not yet replaced.

    `weight` multiplies the neuron, `squared` the square of its linear part, and `tilt . u` its remainder.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        neurons, inputs, boxes = shape
        self.constant, self.form, self.tilt = np.zeros(boxes), np.zeros((boxes, inputs, inputs)), np.zeros(shape)
        self.weight, self.squared = np.zeros((2, neurons, boxes))


def _run(neurons: Neurons) -> Places:
    """A slice where that names the same neurons, since it copies nothing."""
    return slice(neurons[0], neurons[-1] + 1) if (neurons[1:] - neurons[:-1] == 1).all() else neurons


def _add(sums: Floats, places: Places, parts: Floats) -> None:
    if isinstance(places, slice):
        sums[places] += parts
    else:
        np.add.at(sums, places, parts)


def _outer(weights: Floats, left: Floats, right: Floats) -> Floats:
    """[box, i, j]: the sum over neurons of `weight * left_i * right_j`."""
    return np.asarray(np.einsum("nib,njb->ijb", weights[:, None] * left, right)).T


def _least_on_cube(form: Floats, slopes: Floats) -> Floats:
    """At most `u . form u + slopes . u` on [-1, 1]^n. By `2 |u_i u_j| <= u_i^2 + u_j^2`, it is a sum of parabolas."""
    own = form.diagonal(axis1=1, axis2=2)
    curvature = own + abs(own) - abs(form + form.swapaxes(1, 2)).sum(axis=2) / 2
    is_inside = 2 * curvature > abs(slopes)
    return np.asarray(np.where(is_inside, -slopes * (slopes / (4 * curvature)), curvature - abs(slopes)).sum(axis=1))
