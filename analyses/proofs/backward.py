"""The backward pass, which bounds many linear objectives at once. Each objective has a lane.

This is CROWN (Zhang et al., NeurIPS 2018), the back-substitution of DeepPoly (Singh et al., POPL 2019): from the last
layer down, each neuron is replaced by its formula or by a line on the safe side, less |coefficient| * error.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from analyses.parallel import spans
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY, curve_lines, mixed, product_planes, relu_lines
from analyses.proofs.rules import FEEDS_CURVE, FEEDS_RELU, Step, is_relu
from analyses.proofs.staircases import Open, staircase_lines, staircase_range
from encoders.functions import FUNCTIONS
from encoders.network import Affine, Elementwise, Floats, Neurons, Staircase

CHOICE_STEPS = 254
LARGE_KERNEL = 4096
BUSY_BOX = 128  # neurons to bound in one layer

Terms = tuple[Neurons, Floats]  # neurons, and their coefficients as [lane, neuron]


@dataclass(frozen=True)
class Hints:
    """The lines that each lane picks, in an enclosure of one box."""

    slots: Neurons
    choices: np.ndarray  # [lane, slot]
    bounds: Callable[[Neurons], tuple[Floats, Floats]] | None = None  # by lane, where it has made splits
    open_ends: Callable[[Neurons], Open] = lambda neurons: (False, False)


class Objectives:
    """In each lane, the objective is at least `constant` plus the terms that are waiting, on all of the lane's box."""

    def __init__(self, enclosure: Enclosure, boxes: np.ndarray, hints: Hints | None = None) -> None:
        self.constant = np.zeros(len(boxes))
        self._enclosure, self._rules, self._hints = enclosure, enclosure.rules, hints
        self._span, self._boxes = slice(boxes.min(), boxes.max() + 1), boxes - boxes.min()
        self._live = np.asarray(enclosure.live[self._span].any(axis=0))
        self._waiting: dict[int, list[Terms]] = defaultdict(list)

    def add(self, neurons: Neurons, coefficients: Floats) -> None:
        """Add `coefficients @ neurons`, with shapes [lane, n] and [n]."""
        if not (self._live[neurons].all() and (neurons[1:] > neurons[:-1]).all()):
            neurons, coefficients = self._collected(neurons, coefficients)
        while len(neurons):
            layer = int(self._rules.layer_of(neurons[0]))
            count = neurons.searchsorted(self._rules.starts[layer + 1])
            self._waiting[layer].append((neurons[:count], coefficients[:, :count]))
            neurons, coefficients = neurons[count:], coefficients[:, count:]

    def add_sides(self, neurons: Neurons) -> None:
        """Add each neuron of one affine layer to a lane of its own, and its negation to the next lane."""
        step, signs = self._rules.steps[self._rules.layer_of(neurons[0])], np.tile([1.0, -1.0], len(neurons))
        layer, offsets = step.layer, neurons.repeat(2) - step.start
        if isinstance(layer, Affine) and len(layer.operands) == 1:  # a dense layer: its rows of weights are the result
            error = self._enclosure.error[self._span][self._boxes, step.start + offsets]
            self.constant += signs * layer.bias[offsets] - error
            live = np.flatnonzero(self._live[layer.operands[0]])
            rows = layer.weights[0].take(offsets, axis=0).take(live, axis=1)
            self.add(layer.operands[0, live], signs[:, None] * rows)
            return
        distinct, column = np.unique(step.start + offsets, return_inverse=True)
        coefficients = np.zeros((len(signs), len(distinct)))
        coefficients[np.arange(len(signs)), column] = signs
        self.add(distinct, coefficients)

    def least(self) -> tuple[Floats, Terms]:
        """Bounds [lane], and slopes on the inputs: `objective >= bound + slopes @ (x - corner)` on the lane's box.

        The corner is the one at which the right side is least.
        """
        if time.time() > self._rules.deadline:
            raise TimeoutError
        while (index := max(self._waiting, default=-1)) >= 0:
            step, (neurons, coefficients) = self._rules.steps[index], self._take(index)
            if isinstance(step.layer, Affine):
                self._affine(step, step.layer, neurons, coefficients)
            else:
                self._nonlinear(index, step, neurons, coefficients)
        neurons, slopes = self._take(-1)
        bound = self.constant + self._least_of(neurons, slopes)
        # An overflow anywhere has left an infinity or a NaN here.
        usable = (abs(bound) < 1e300) & self._enclosure.sound[self._span][self._boxes]
        slopes[~usable] = 0.0
        return np.where(usable, bound - TINY, -np.inf), (neurons, slopes)

    def least_by_intervals(self) -> Floats:
        """Bounds [lane] from the intervals of the waiting terms, which know that a rounding's value is whole."""
        known, bound = self._enclosure, self.constant.copy()
        for neurons, slopes in chain.from_iterable(self._waiting.values()):
            bound += self._least_of(neurons, slopes)
        return np.where((abs(bound) < 1e300) & known.sound[self._span][self._boxes], bound - TINY, -np.inf)

    def _least_of(self, neurons: Neurons, slopes: Floats) -> Floats:
        known = self._enclosure
        low, high, error = (each[self._span].take(neurons, axis=1) for each in (known.low, known.high, known.error))
        at_low = _dot(np.maximum(slopes, 0), self._to_lanes(low - error))
        return at_low + _dot(np.minimum(slopes, 0), self._to_lanes(high + error))

    def _by_lane(self, values: Floats, columns: Neurons) -> Floats:
        return self._to_lanes(values[..., self._span, :].take(columns, axis=-1))

    def _to_lanes(self, values: Floats) -> Floats:
        """From [..., box, column] to [..., lane, column], or to one row that all lanes share."""
        return values if values.shape[-2] == 1 else values.take(self._boxes, axis=-2)

    def _take(self, layer: int) -> Terms:
        parts = self._waiting.pop(layer, [])
        if len(parts) == 1:
            return parts[0]
        neurons = self._distinct(np.concatenate([np.zeros(0, np.int64), *(named for named, _ in parts)]))
        total = np.zeros((len(neurons), len(self.constant)))
        for named, coefficients in parts:
            total[slice(None) if len(named) == len(neurons) else neurons.searchsorted(named)] += coefficients.T
        return neurons, total.T

    def _distinct(self, neurons: Neurons) -> Neurons:
        named = np.zeros(len(self._live), bool)
        named[neurons] = True
        return np.flatnonzero(named & self._live)

    def _collected(self, neurons: Neurons, coefficients: Floats) -> Terms:
        """The same sum, with each live neuron named once and in order."""
        distinct, kept = self._distinct(neurons), self._live[neurons]
        place = np.empty(len(self._live), np.int64)
        place[distinct] = np.arange(len(distinct))
        if len(distinct) == np.count_nonzero(kept):
            return distinct, coefficients[:, np.flatnonzero(kept)[np.argsort(neurons[kept], kind="stable")]]
        from scipy.sparse import csc_array

        ends, rows = np.concatenate([[0], kept.cumsum()]), place[neurons[kept]]
        summing = csc_array((np.ones(len(rows)), rows, ends), shape=(len(distinct), len(neurons)))
        return distinct, (summing @ coefficients.T).T

    def _affine(self, step: Step, layer: Affine, neurons: Neurons, coefficients: Floats) -> None:
        offsets, (groups, channels, width) = neurons - step.start, layer.weights.shape
        error = self._by_lane(self._enclosure.error, neurons)
        self.constant += coefficients @ layer.bias[offsets] - _dot(abs(coefficients), error)
        position, channel = np.divmod(offsets, channels)
        if position[0] == position[-1]:
            operands = layer.operands[position[0]]
            live = np.flatnonzero(self._live[operands])
            self.add(operands[live], coefficients @ layer.weights[position[0] % groups, channel].take(live, axis=1))
            return
        if groups > 1 and channels * width > LARGE_KERNEL:  # too large to copy for each position
            for group in set((position % groups).tolist()):
                part = position % groups == group
                self._spread(layer, layer.weights[group], position[part], channel[part], coefficients[:, part])
        else:
            self._spread(layer, layer.weights[0] if groups == 1 else None, position, channel, coefficients)

    def _spread(self, layer: Affine, shared: Floats | None, position: Neurons, channel: Neurons, terms: Floats) -> None:
        """Only the positions and the channels that are reached take part."""
        is_first, used = np.append(True, position[1:] > position[:-1]), np.flatnonzero(np.bincount(channel))
        reached = position[is_first]
        block = np.zeros((len(reached), len(used), len(terms)))
        block[is_first.cumsum() - 1, used.searchsorted(channel)] = terms.T
        if shared is None:
            weights = layer.weights[reached[:, None] % len(layer.weights), used]
        else:
            weights = shared[None] if len(used) == len(shared) else shared[None, used]
        spread = weights.swapaxes(1, 2) * block if len(used) == 1 else weights.swapaxes(1, 2) @ block
        self.add(layer.operands[reached].ravel(), spread.reshape(-1, len(terms)).T)

    def _nonlinear(self, index: int, step: Step, neurons: Neurons, coefficients: Floats) -> None:
        if self._hints and len(slots := self._hints.slots):
            slot = slots.searchsorted(neurons).clip(max=len(slots) - 1)
            if (tuned := slots[slot] == neurons).any():
                choice = self._hints.choices[:, slot[tuned]] / CHOICE_STEPS
                lines = self._chosen_lines(index, step, neurons[tuned], choice)
                self._replace(step, neurons[tuned], coefficients[:, tuned], lines)
                neurons, coefficients = neurons[~tuned], coefficients[:, ~tuned]
        self._replace(step, neurons, coefficients, self._by_lane(self._enclosure.lines[index], neurons - step.start))

    def _replace(self, step: Step, neurons: Neurons, coefficients: Floats, lines: Floats) -> None:
        (below, above), operands = lines, np.atleast_2d(step.layer.operands[neurons - step.start].T)
        positive, negative = np.maximum(coefficients, 0), np.minimum(coefficients, 0)
        self.constant += _dot(positive, below[-1]) + _dot(negative, above[-1])
        for which, operand in enumerate(operands):
            self.add(operand, positive * below[which] + negative * above[which])

    def _chosen_lines(self, index: int, step: Step, neurons: Neurons, choice: Floats) -> Floats:
        assert self._hints is not None
        known, layer, offsets = self._enclosure, step.layer, neurons - step.start
        bounds = self._hints.bounds or (lambda operands: (known.low[:, operands], known.high[:, operands]))
        operands = layer.operands[offsets]
        if is_relu(layer):
            lines = relu_lines(*bounds(operands), choice)
        elif isinstance(layer, Staircase):
            (low, high), threshold = bounds(operands), layer.thresholds[offsets]
            values = staircase_range(layer.function, threshold, low, high, self._hints.open_ends(operands))
            lines = mixed(staircase_lines(threshold, low, high, *values, self._rules.roundoff), choice)
        elif isinstance(layer, Elementwise):
            (low, high), curves = bounds(operands), known.curves[index][..., offsets]
            lines = mixed(curves, choice)
            if (cut := (low > known.low[:, operands]) | (high < known.high[:, operands])).any():
                curves = curve_lines(FUNCTIONS[layer.function], low[cut], high[cut], self._rules.roundoff)
                lines[:, :, cut] = mixed(curves, choice[cut])
        else:
            lines = product_planes(*bounds(operands[:, 0]), *bounds(operands[:, 1]), choice)
        lines[0, -1] -= known.error[:, neurons]
        lines[1, -1] += known.error[:, neurons]
        return lines


def _dot(coefficients: Floats, values: Floats) -> Floats:
    return np.asarray(coefficients @ values[0] if len(values) == 1 else np.einsum("ij,ij->i", coefficients, values))


def tighten(enclosure: Enclosure, boxes: np.ndarray, neurons: Neurons, hints: Hints | None = None) -> None:
    """Bound each neuron in its box, from below in one lane and from above in the next."""
    objectives = Objectives(enclosure, boxes.repeat(2), hints)
    objectives.add_sides(neurons)
    bound = objectives.least()[0]
    enclosure.narrow((boxes, neurons), bound[::2], -bound[1::2])


def refresh(enclosure: Enclosure, roles: np.ndarray) -> None:
    """Enclose each layer in order, and tighten by a backward pass the operands that shape a later relaxation."""
    for index, step in enumerate(enclosure.rules.steps):
        enclosure.enclose(index)
        boxes, neurons = wanted_neurons(enclosure, roles, index)
        later, earlier = step.opposites
        if not len(later):
            _tighten_layer(enclosure, index, boxes, neurons)
            continue
        kept = ~np.isin(neurons, later[roles[later] == roles[earlier]])
        _tighten_layer(enclosure, index, boxes[kept], neurons[kept])
        enclosure.narrow(np.s_[:, later], -enclosure.high[:, earlier], -enclosure.low[:, earlier])


def wanted_neurons(enclosure: Enclosure, roles: np.ndarray, index: int) -> tuple[np.ndarray, Neurons]:
    """Those of a layer that are worth a backward pass, each with its box."""
    step = enclosure.rules.steps[index]
    span = slice(step.start, step.end)
    if not (isinstance(step.layer, Affine) and roles[span].any()):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    unstable = (enclosure.low[:, span] < 0) & (enclosure.high[:, span] > 0)
    wanted = (roles[span] >= FEEDS_CURVE) | ((roles[span] == FEEDS_RELU) & unstable)
    boxes, neurons = np.nonzero(wanted & enclosure.sound[:, None])
    return boxes, step.start + neurons


def _tighten_layer(enclosure: Enclosure, index: int, boxes: np.ndarray, neurons: Neurons) -> None:
    rules = enclosure.rules
    if len(boxes) and rules.is_sparse_up_to(index):
        from analyses.proofs.sparse import neuron_bounds

        bound = neuron_bounds(enclosure, boxes, neurons, index)
        enclosure.narrow((boxes, neurons), bound[::2], -bound[1::2])
        return
    # A box with much to do has passes of its own, whose lanes share its lines and skip all of its dead neurons.
    is_busy = len(boxes) > BUSY_BOX * len(enclosure.low)
    for together in np.split(np.arange(len(boxes)), np.flatnonzero(np.diff(boxes)) + 1 if is_busy else 1):
        for part in spans(len(together), rules.lanes // 2):
            tighten(enclosure, boxes[together[part]], neurons[together[part]])
