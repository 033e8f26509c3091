"""Cuts the range of each feature into cells, within which no test changes. All cells have one numbering."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analyses.proofs.cases import rounded
from analyses.proofs.trees.intervals import enclose
from analyses.proofs.trees.rows import Scene
from encoders.network import Affine, Ensemble, Floats, Neurons, Staircase
from encoders.spans import layer_spans
from specs.query import Case

Ints = NDArray[np.int64]

MOST_VALUES = 1024  # of a whole input whose features are worked out value by value


def _pairs(neurons: Neurons | int, values: Floats) -> NDArray[np.complex128]:
    """NumPy sorts and searches complex numbers as pairs."""
    pairs = np.empty(np.broadcast(neurons, values).shape, complex)
    pairs.real, pairs.imag = neurons, values
    return pairs


class Cells:
    """Cell k holds the values of `neuron[k]` above the top of the cell before, and up to `top[k]`.

    A feature is a neuron with cells: those from `first` to `last`. Feature 0 is the zero neuron, for no test at all.
    """

    def __init__(self, scene: Scene, neurons: Neurons, thresholds: Floats) -> None:
        """For the tests `neuron <= threshold`."""
        low, high = scene.known.low, scene.known.high
        self.is_whole = np.zeros(scene.network.size, bool)
        self.is_whole[list(scene.whole)] = True
        for layer, span in layer_spans(scene.network):
            self.is_whole[span] = isinstance(layer, Staircase)
        cuts = np.where(self.is_whole[neurons], np.floor(thresholds), thresholds)
        inside = (low[neurons] <= cuts) & (cuts < high[neurons])
        features = np.flatnonzero(np.bincount(np.append(0, neurons)))
        keys = np.sort(np.append(_pairs(neurons[inside], cuts[inside]), _pairs(features, high[features])))
        self._keys = keys[np.append(True, keys[1:] != keys[:-1])]
        self.neuron, self.top = self._keys.real.astype(np.int64), self._keys.imag
        is_first = np.diff(self.neuron, prepend=-1) > 0
        self.owner, self.first = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        self.last = np.append(self.first[1:], len(self.top)) - 1
        self.is_open = ~is_first & ~self.is_whole[self.neuron]  # whether `bottom` is left out
        self.bottom = np.where(is_first, low[self.neuron], np.roll(self.top, 1) + ~self.is_open)

    def feature(self, neurons: Neurons | int) -> Ints:
        return self.owner[np.searchsorted(self.neuron, neurons)]

    def span(self, neuron: int) -> Ints:
        """A neuron's cells, if any."""
        return np.arange(*np.searchsorted(self.neuron, [neuron, neuron + 1]))

    def holding(self, neurons: Neurons | int, values: Floats) -> Ints:
        """The first cell whose top is at least the value; one past the feature's last if there is none."""
        return np.searchsorted(self._keys, _pairs(neurons, values))

    def last_up_to(self, neurons: Neurons, thresholds: Floats) -> Ints:
        """The last cell that meets `neuron <= threshold`; one before the feature's first if there is none."""
        return np.searchsorted(self._keys, _pairs(neurons, thresholds), side="right") - 1


class Links:
    """Pairs of features that stay near each other, or in order: the same input of two copies of a model.

    Where a feature is in cell k, its `partner` is in one of the cells from `near[k]` to `far[k]`.
    """

    def __init__(self, scene: Scene, case: Case, cells: Cells, twins: Neurons) -> None:
        self.partner = np.full(len(cells.first), -1)
        self.near, self.far = np.zeros((2, len(cells.top)), np.int64)
        self.pairs: list[tuple[int, int]] = []
        orders = set(_orders(scene, case))
        for one, other in twins[twins[:, 0] != twins[:, 1]].tolist():
            if min(len(cells.span(one)), len(cells.span(other))) < 2:
                continue
            features = cells.feature(np.array([one, other]))
            atoms, centre, radius = scene.expand({other: Fraction(1), one: Fraction(-1)})
            least = rounded(scene.least(atoms) + centre - radius, -1)
            most = rounded(-scene.least({n: -a for n, a in atoms.items()}) + centre + radius, 1)
            least, most = max(least, 0.0) if (one, other) in orders else least, most
            most = min(most, 0.0) if (other, one) in orders else most
            if (self.partner[features] < 0).all():
                self.partner[features] = features[::-1]
                self.pairs.append((one, other))
                self._fill(cells, one, other, least, most)
                self._fill(cells, other, one, -most, -least)

    def narrowed(self, ends: np.ndarray) -> np.ndarray:
        """The first and last cells [2, feature, box], within what each partner's allow."""
        linked, ends = np.flatnonzero(self.partner >= 0), ends.copy()
        lowest, highest = ends[:, self.partner[linked]]
        ends[0, linked] = np.maximum(ends[0, linked], self.near[lowest])
        ends[1, linked] = np.minimum(ends[1, linked], self.far[highest])
        return ends

    def _fill(self, cells: Cells, one: int, other: int, least: float, most: float) -> None:
        """For `least <= other - one <= most`."""
        own, last = cells.span(one), cells.span(other)[-1]
        bottom, top = cells.bottom[own], cells.top[own]
        lowest = np.where(cells.is_open[own], np.nextafter(bottom, np.inf), bottom)
        self.near[own] = cells.holding(other, np.nextafter(bottom + least, -np.inf) if least else lowest)
        self.far[own] = np.minimum(cells.holding(other, np.nextafter(top + most, np.inf) if most else top), last)


def _orders(scene: Scene, case: Case) -> Iterator[tuple[int, int]]:
    """The neurons (a, b) for which a row says a <= b. Rounding keeps the order of two inputs."""
    network = scene.network
    for row in case:
        if len(row.terms) == 2 and row.bound <= 0 and row.terms[0][1] == -row.terms[1][1] != 0:
            a, b = (int(network.variables[variable]) for variable, _ in sorted(row.terms, key=lambda term: -term[1]))
            if (a <= network.input_count) == (b <= network.input_count):
                yield a, b


@dataclass(frozen=True)
class Categories:
    """The inputs that have few values or gaps, and the neurons that depend on one alone, such as its one-hot code."""

    scene: Scene

    @cached_property
    def pieces(self) -> dict[int, Floats]:
        """For each such input that is not fixed, ranges [2, k] that hold all its values."""
        low, high = self.scene.known.low, self.scene.known.high
        found = dict(self.scene.pieces)
        for neuron in self.scene.whole:
            if high[neuron] - low[neuron] < MOST_VALUES:
                values = np.arange(low[neuron], high[neuron] + 1)
                starts, ends = found.get(neuron, np.array([[-np.inf], [np.inf]]))[:, :, None]
                if len(values := values[((starts <= values) & (values <= ends)).any(axis=0)]):
                    found[neuron] = np.array([values, values])
        return {neuron: own for neuron, own in found.items() if low[neuron] < high[neuron]}

    @cached_property
    def source(self) -> Neurons:
        """For each neuron that depends on such an input alone, that input; else 0. `ranges` relies on "alone"."""
        network, known = self.scene.network, self.scene.known
        if not self.pieces:
            return np.zeros(network.size, np.int64)
        least, most = np.full(network.size, network.size), np.zeros(network.size, np.int64)
        free = network.inputs[known.low[network.inputs] < known.high[network.inputs]]
        least[free] = most[free] = free
        for layer, span in layer_spans(network):
            if isinstance(layer, Ensemble):
                least[span], most[span] = 0, network.size
                continue
            operands = layer.operands.reshape(len(layer.operands), 1, -1)
            if isinstance(layer, Affine):
                operands = operands * np.tile(layer.weights != 0, (len(operands) // len(layer.weights), 1, 1))
            least[span], most[span] = least[operands].min(axis=2).ravel(), most[operands].max(axis=2).ravel()
        return np.where((least == most) & np.isin(most, list(self.pieces)), most, 0)

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        """The bounds [neuron, k] where each of these inputs is in its k-th piece, or as near to it as it can be."""
        scene, known, inputs = self.scene, self.scene.known, self.scene.network.inputs
        count = max(own.shape[1] for own in self.pieces.values())
        lower, upper = (np.repeat(ends[inputs, None], count, axis=1) for ends in (known.low, known.high))
        for neuron, own in self.pieces.items():
            at = neuron - 1, slice(own.shape[1])
            lower[at], upper[at] = np.clip(own, known.low[neuron], known.high[neuron])
        found = enclose(scene.network, scene.arithmetic, lower, upper)
        return found.low, found.high
