"""A set of windows, and the graph that joins the baseline and the monitor over it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.graph import Graph, constant, outside
from analyses.formal.checks.subject import Subject, Values
from analyses.monitors.baseline import plain_quantities
from analyses.monitors.manifest import Detector
from analyses.monitors.monitor import SCORE, Monitor
from encoders.network import Floats
from specs.formula import Formula, Linear, all_of, any_of, negation, weighted_sum

Cell = tuple[int, int]  # a sample and a column


@dataclass(frozen=True)
class Freedom:
    """A variable that is added to some cells of a window."""

    name: str
    low: Fraction
    high: Fraction
    cells: tuple[Cell, ...]
    usual: Fraction = Fraction(0)


@dataclass(frozen=True)
class Region:
    """The windows that are `fixed` plus their freedoms."""

    name: str
    columns: tuple[str, ...]
    fixed: Floats  # [samples, columns]
    freedoms: tuple[Freedom, ...] = ()

    def freed(self, ranges: Mapping[Cell, tuple[Fraction, Fraction]]) -> "Region":
        """Each of these cells takes any value in its range."""
        fixed, freedoms = self.fixed.copy(), list(self.freedoms)
        for cell, (low, high) in ranges.items():
            fixed[cell] = 0
            freedoms.append(Freedom(self.label(cell), low, high, (cell,), (low + high) / 2))
        return replace(self, fixed=fixed, freedoms=tuple(freedoms))

    def noisy(self, radii: Mapping[int, Fraction]) -> "Region":
        """Each sample of these columns moves on its own."""
        cells = ((sample, column) for sample in range(len(self.fixed)) for column in radii if radii[column])
        values = {cell: Fraction(self.fixed[cell]) for cell in cells}
        return self.freed({cell: (value - radii[cell[1]], value + radii[cell[1]]) for cell, value in values.items()})

    def shifted(self, reaches: Mapping[int, Fraction], samples: int) -> "Region":
        """The newest samples of each of these columns move together. These freedoms come first."""
        newest = range(len(self.fixed) - samples, len(self.fixed))
        shifts = [
            Freedom(f"fault of {self.columns[column]}", -reach, reach, tuple((sample, column) for sample in newest))
            for column, reach in reaches.items()
        ]
        return replace(self, freedoms=(*shifts, *self.freedoms))

    def label(self, cell: Cell) -> str:
        age = len(self.fixed) - 1 - cell[0]
        return self.columns[cell[1]] + (f"[-{age}]" if age else "")

    @property
    def box(self) -> list[tuple[Fraction, Fraction]]:
        return [(each.low, each.high) for each in self.freedoms]

    @property
    def centre(self) -> Floats:
        return np.array([each.usual for each in self.freedoms], dtype=float)

    def windows(self, points: Sequence[Values] | Floats) -> Floats:
        """[points, samples, columns]"""
        windows = np.repeat(self.fixed[None], len(points), axis=0)
        for freedom, values in zip(self.freedoms, np.array(points, dtype=float).T, strict=True):
            for sample, column in freedom.cells:
                windows[:, sample, column] += values
        return windows


def scorer(monitor: Monitor, detector: Detector) -> Subject:
    model = monitor.models[detector.name]
    features, score = plain_quantities("feature", model.input_count), plain_quantities("score", 1)
    return Subject(detector.name, model, [SCORE], features, score, None, None, "model")


class Joined:
    """The monitor and the baseline get the same terms, and each rounds them as its caller would."""

    def __init__(self, monitor: Monitor, region: Region) -> None:
        self.monitor, self.region = monitor, region
        types = [model.element_type for model in (monitor.watched, *monitor.models.values())]
        self.graph = Graph(
            [each.name for each in region.freedoms], min(types, key=lambda each: np.dtype(each).itemsize)
        )
        self.window = np.empty((1, *region.fixed.shape), object)
        for cell, value in np.ndenumerate(np.nan_to_num(region.fixed)):
            self.window[0][cell] = constant(float(value))
        for freedom, term in zip(region.freedoms, self.graph.inputs, strict=True):
            for cell in freedom.cells:
                self.window[0][cell] = weighted_sum([(1, self.window[0][cell]), (1, term)])

    @cached_property
    def tensors(self) -> list[Linear]:
        return self.graph.apply(self.monitor.baseline.subject, self.monitor.baseline_inputs(self.window)[0].tolist())

    @cached_property
    def alarming(self) -> Formula:
        """Some score is beyond its threshold."""
        tensors = np.array([self.tensors if self.monitor.baseline.seen else []], object)
        beyond = []
        for detector in self.monitor.detectors:
            features = self.monitor.features(detector, self.window, tensors)[0].tolist()
            (score,) = self.graph.apply(scorer(self.monitor, detector), features)
            low, high = (None if end is None else Fraction(end) for end in (detector.low, detector.high))
            beyond.append(outside(score, low, high))
        return any_of(beyond)

    @property
    def silent(self) -> Formula:
        """This takes in the constant and zero windows too, on which the monitor in fact alarms."""
        return negation(self.alarming)

    @cached_property
    def scope(self) -> dict[str, Linear]:
        """The newest sample's columns, and the baseline's outputs in the user's units."""
        outputs = self.monitor.baseline.outputs
        scaling = zip(outputs.names, self.tensors, outputs.means, outputs.stds, strict=False)
        named = {name: weighted_sum([(std, term), (1, constant(mean))]) for name, term, mean, std in scaling}
        return dict(zip(self.region.columns, self.window[0, -1], strict=True)) | named

    def claim(self, violation: Sequence[Formula], is_violation: Callable[[Floats], bool]) -> Claim:
        """No window of the region meets all these. `is_violation` judges a window, [1, samples, columns]."""

        def replayed(witness: Witness) -> bool:
            return is_violation(self.region.windows([witness]))

        return self.graph.claim(all_of([self.graph.within(self.region.box), *violation]), replayed)
