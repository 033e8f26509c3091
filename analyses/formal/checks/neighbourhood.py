"""The inputs around one point, at any size, and what must stay true there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.binding.quantities import Quantities
from analyses.engine.packing import directed
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.classifier import Classifier
from analyses.formal.checks.graph import Graph, outside
from analyses.formal.checks.subject import STORED, Subject, Values
from encoders.network import ZERO, Floats
from specs.errors import InputError
from specs.formula import Formula, Linear, all_of, any_of
from specs.plan.models import Domain
from specs.query import Query, Region, Row

ROOM = 1 + 2.0**-50  # covers the float64 rounding of a radius
MOST_INPUTS_TO_RESET = 64  # each costs a run
AT_THE_END = 1e-3  # of a range's width: a value so little beyond an end is taken for that end, rounded
SINGLE_ROUNDING = 2.0**-23  # data is often stored in float32


class Goal(ABC):
    """What must stay true around a point."""

    @property
    @abstractmethod
    def analysed(self) -> Subject: ...

    @abstractmethod
    def violation(self, outputs: Sequence[Linear]) -> Formula:
        """A row, or any of several, over the outputs of `analysed`."""

    @abstractmethod
    def is_broken(self, point: Values) -> bool: ...

    @cached_property
    def rows(self) -> list[Row]:
        """Those of the violation, in a query on the network of `analysed`."""
        subject, count = self.analysed, len(self.analysed.inputs)
        return _rows(self.violation(subject.output_terms(range(count, count + len(subject.outputs)))))


@dataclass
class SameClass(Goal):
    classifier: Classifier
    decision: int

    @property
    def analysed(self) -> Subject:
        return self.classifier.analysed

    def violation(self, outputs: Sequence[Linear]) -> Formula:
        return self.classifier.lost(outputs, self.decision)

    def is_broken(self, point: Values) -> bool:
        return not self.classifier.keeps(self.classifier.subject.replay(point), self.decision)


@dataclass
class WithinLimits(Goal):
    subject: Subject
    limits: Mapping[int, tuple[Fraction, Fraction]]  # by output

    @property
    def analysed(self) -> Subject:
        return self.subject

    def violation(self, outputs: Sequence[Linear]) -> Formula:
        return any_of(outside(outputs[key], *ends) for key, ends in self.limits.items())

    def is_broken(self, point: Values) -> bool:
        outputs = self.analysed.replay(point)
        return not all(low <= outputs[key] <= high for key, (low, high) in self.limits.items())


def _rows(formula: Formula) -> list[Row]:
    return [formula] if isinstance(formula, Row) else [row for part in formula.parts for row in _rows(part)]


def domain_ends(quantities: Quantities, domain: Domain) -> Floats:
    """[2, n]: each input's range, rounded outward; endless where the domain gives none."""
    lower, upper = zip(*(ends or (-math.inf, math.inf) for ends in quantities.ranges(domain)), strict=True)
    return np.array([directed(lower, -math.inf), directed(upper, math.inf)])


@dataclass
class Neighbourhood:
    """At size s, each input moves by up to s times its `reach`, and stays in the domain."""

    name: str
    centre: Floats
    reach: Floats
    domain: Floats  # [2, n]
    goal: Goal

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """An end of the domain does not hold back an input that has already passed it."""
        low, high = self.domain
        room = AT_THE_END * (high - low) + SINGLE_ROUNDING * np.abs(self.centre)
        return (
            np.where(self.centre < low - room, -math.inf, np.minimum(low, self.centre)),
            np.where(self.centre > high + room, math.inf, np.maximum(high, self.centre)),
        )

    @property
    def can_move(self) -> bool:
        low, high = self.limits
        return bool(((self.reach > 0) & (high - low > SINGLE_ROUNDING * np.abs(self.centre))).any())

    def region(self, size: Fraction) -> Region:
        move = self.reach * float(size) * ROOM
        ends = (np.nextafter(self.centre + sign * move, sign * math.inf) for sign in (-1, 1))
        lower, upper = (_rational(np.where(move > 0, np.clip(end, *self.limits), self.centre)) for end in ends)
        return Region(tuple(lower), tuple(upper), tuple((row,) for row in self.goal.rows))

    def claim(self, size: Fraction) -> Claim:
        subject = self.goal.analysed
        query = Query(len(self.centre), len(subject.outputs), (self.region(size),))
        network = subject.black_box(subject.run_to_tensor) if subject.opaque else subject.network
        return Claim(network, query, self.goal.is_broken)

    def origin(self) -> Floats:
        """The centre, as the claim's inputs."""
        return self.centre

    def point(self, witness: Witness) -> Floats:
        return np.array(witness, dtype=float)

    def size_of(self, witness: Witness) -> float:
        return float(np.abs(self.moves(self.point(witness))).max())

    def within(self, witness: Witness, size: float) -> Witness:
        """The nearest point at a smaller size."""
        return _rational(np.clip(self.point(witness), self.centre - size * self.reach, self.centre + size * self.reach))

    def moves(self, point: Floats) -> Floats:
        """Each input's change, as a multiple of its reach."""
        return (point - self.centre) / np.where(self.reach > 0, self.reach, math.inf)


class Brightness(Neighbourhood):
    """All inputs move together, and each saturates at the ends of its range."""

    def _graph(self) -> tuple[Graph, Formula]:
        """Not kept, since it holds a copy of the network's wiring for each point."""
        subject = self.goal.analysed
        graph = Graph(["brightness"], subject.element_type)
        builder, moved = graph.builder, (self.reach, graph.builder.inputs)
        terms = [(1.0, builder.combine("brightness", [moved], self.centre, slack=STORED))]
        for sign, limit in zip((-1, 1), self.limits, strict=True):
            bounded, excess = np.isfinite(limit), np.full(len(limit), ZERO)
            beyond = builder.combine("saturation", [(sign, terms[0][1][bounded])], -sign * limit[bounded])
            excess[bounded] = builder.elementwise("saturation", "relu", beyond)
            terms.append((-sign, excess))
        outputs = builder.embed(subject.rounding_network, builder.combine("saturation", terms))
        return graph, self.goal.violation(subject.output_terms(outputs.tolist()))

    def claim(self, size: Fraction) -> Claim:
        def is_violation(shift: Witness) -> bool:
            return self.goal.is_broken(self.point(shift))

        if (subject := self.goal.analysed).opaque:
            if subject.onnx.takes_integers:
                raise InputError(f"`brightness` needs floating-point inputs, but '{subject.name}' takes integers")
            rows = _rows(self.goal.violation(subject.output_terms(range(1, 1 + len(subject.outputs)))))
            query = Query(1, len(subject.outputs), (Region((-size,), (size,), tuple((row,) for row in rows)),))
            network = subject.black_box(lambda shifts: subject.run_to_tensor(self._shifted(shifts)))
            return Claim(network, query, is_violation)
        graph, violation = self._graph()
        return graph.claim(all_of([graph.within([(-size, size)]), violation]), is_violation)

    def _shifted(self, shifts: Floats | float) -> Floats:
        return np.clip(self.centre + shifts * self.reach, *self.limits)

    def origin(self) -> Floats:
        return np.zeros(1)

    def point(self, witness: Witness) -> Floats:
        return self._shifted(float(witness[0]))

    def size_of(self, witness: Witness) -> float:
        return abs(float(witness[0]))

    def within(self, witness: Witness, size: float) -> Witness:
        return [Fraction(math.copysign(size, witness[0]))]


def _rational(values: Floats) -> Witness:
    return list(map(Fraction, values.tolist()))


def sparsest(around: Neighbourhood, witness: Witness) -> Floats:
    """The counterexample with each input put back that it can do without, least moved first."""
    point = around.point(witness)
    if len(point) <= MOST_INPUTS_TO_RESET:
        for index in np.argsort(np.abs(around.moves(point)), kind="stable"):
            trial = np.where(np.arange(len(point)) == index, around.centre, point)
            point = trial if around.goal.is_broken(trial) else point
    return point


def short_size(size: float) -> float:
    return float(f"{size:.6g}")


def exact_size(size: float) -> Fraction:
    return Fraction(repr(size))
