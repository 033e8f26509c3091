"""The inputs around one point, at any size, and the search for the largest size that is safe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Protocol

import numpy as np

from analyses.context import Map
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.classifier import Classifier
from analyses.formal.checks.graph import Graph, constant, minus, outside, term_of
from analyses.formal.checks.prover import ENGINE_ALONE, Prover
from analyses.formal.checks.subject import Subject
from specs.formula import Formula, Linear, all_of, any_of, weighted_sum
from specs.query import Query, Region, Row

PROBE_BUDGET = 2000  # subproblems for one step of the search
MOST_PROBES = 40
MOST_INPUTS_TO_RESET = 64  # each costs a run
SMALLEST_SHARE = 1e-6  # of the limit
FINAL_SECONDS = 10.0  # to repeat the best proof with a certificate

Values = Sequence[Fraction | float]
Ranges = Sequence[tuple[Fraction, Fraction] | None]


class Goal(Protocol):
    """What must stay true around a point."""

    @property
    def analysed(self) -> Subject: ...

    def violation(self, outputs: Sequence[Linear]) -> Formula:
        """A row, or any of several, over the outputs of `analysed`."""

    def is_broken(self, point: Values) -> bool: ...


@dataclass
class SameClass:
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
class WithinLimits:
    analysed: Subject
    limits: Mapping[int, tuple[Fraction, Fraction]]  # by output

    def violation(self, outputs: Sequence[Linear]) -> Formula:
        return any_of(outside(outputs[key], *ends) for key, ends in self.limits.items())

    def is_broken(self, point: Values) -> bool:
        outputs = self.analysed.replay(point)
        return not all(low <= outputs[key] <= high for key, (low, high) in self.limits.items())


def _rows(formula: Formula) -> list[Row]:
    return [formula] if isinstance(formula, Row) else [row for part in formula.parts for row in _rows(part)]


@dataclass
class Neighbourhood:
    """At size s, each input moves by up to s times its `reach`, and stays in the domain."""

    name: str
    centre: Witness
    reach: Sequence[Fraction]
    ranges: Ranges
    goal: Goal

    def extent(self, size: Fraction) -> list[tuple[Fraction, Fraction]]:
        """A centre that lies outside the domain still belongs to its neighbourhood."""
        box = []
        for value, reach, ends in zip(self.centre, self.reach, self.ranges, strict=True):
            low, high = value - (move := size * reach), value + move
            box.append((max(low, min(ends[0], value)), min(high, max(ends[1], value))) if ends else (low, high))
        return box

    @cached_property
    def _cases(self) -> tuple[tuple[Row], ...]:
        subject, count = self.goal.analysed, len(self.centre)
        outputs = subject.output_terms(range(count, count + len(subject.outputs)))
        return tuple((row,) for row in _rows(self.goal.violation(outputs)))

    def claim(self, size: Fraction) -> Claim:
        subject, (lower, upper) = self.goal.analysed, zip(*self.extent(size), strict=True)
        query = Query(len(lower), len(subject.outputs), (Region(lower, upper, self._cases),))
        return Claim(subject.network, query, self.goal.is_broken)

    def origin(self) -> list[float]:
        """The centre, as the claim's inputs."""
        return list(map(float, self.centre))

    def point(self, witness: Witness) -> Witness:
        return witness

    def size_of(self, witness: Witness) -> Fraction:
        moves = zip(witness, self.centre, self.reach, strict=True)
        return max((abs(value - centre) / reach for value, centre, reach in moves if reach), default=Fraction())


class Brightness(Neighbourhood):
    """All inputs move together, and each saturates at the ends of its range."""

    def claim(self, size: Fraction) -> Claim:
        subject = self.goal.analysed
        graph, box = Graph(["brightness"], subject.element_type), self.extent(size)
        shifted = [
            weighted_sum([(1, constant(value)), (reach, graph.inputs[0])])
            for value, reach in zip(self.centre, self.reach, strict=True)
        ]

        def beyond(side: int) -> list[Linear]:
            gaps = graph.neurons([minus(term, constant(ends[side])) for term, ends in zip(shifted, box, strict=True)])
            return list(map(term_of, graph.builder.elementwise("saturation", "relu", gaps)))

        clipped = [
            weighted_sum([(1, constant(ends[0])), (1, above_low), (-1, above_high)])
            for ends, above_low, above_high in zip(box, beyond(0), beyond(1), strict=True)
        ]
        violation = self.goal.violation(graph.apply(subject, clipped))
        return graph.claim(
            all_of([graph.within([(-size, size)]), violation]), lambda shift: self.goal.is_broken(self.point(shift))
        )

    def origin(self) -> list[float]:
        return [0.0]

    def point(self, witness: Witness) -> Witness:
        return [ends[witness[0] > 0] for ends in self.extent(abs(witness[0]))]

    def size_of(self, witness: Witness) -> Fraction:
        return abs(witness[0])


@dataclass
class Bracket:
    """The largest safe size is at least `safe`, which is proved, and below `broken`, where `witness` breaks it."""

    safe: float
    broken: float = math.inf
    witness: Witness | None = None


@dataclass
class SizeSearch:
    """Bisects for the largest safe size. Only its two final answers are evidence."""

    limit: float
    precision: float  # relative
    budget: int | None = PROBE_BUDGET

    def each(
        self, prover: Prover, around: Sequence[Neighbourhood], known: Sequence[Bracket], mapper: Map, seconds: float
    ) -> list[Bracket]:
        """Narrow what is known of each neighbourhood, in so many seconds for them all."""
        starts = list(zip(around, known, strict=True))
        prover.spread(mapper, self._narrow, starts, seconds / len(starts))
        return [self._result(prover, *start) for start in starts]

    def _narrow(self, prover: Prover, start: tuple[Neighbourhood, Bracket]) -> None:
        around, known = start
        found = known if prover.rechecking else self._bisect(prover, around, known)
        safe, broken = prover.note(
            f"sizes around {around.name}", lambda: [found.safe, min(found.broken, 2 * self.limit)]
        )
        prover.grant(FINAL_SECONDS)
        if safe > known.safe:
            prover.prove(f"safe size around {around.name}", around.claim(_exact(safe)), method=ENGINE_ALONE)
        if broken < min(known.broken, 2 * self.limit):
            suspects = [np.array(found.witness, dtype=float)] if found.witness else []
            claim = around.claim(_exact(broken) * Fraction(1001, 1000))
            prover.prove(f"broken size around {around.name}", claim, seconds=0, suspects=suspects)

    def _result(self, prover: Prover, around: Neighbourhood, known: Bracket) -> Bracket:
        safe, broken = (prover.answers.get(f"{end} size around {around.name}") for end in ("safe", "broken"))
        size = prover.notes[f"sizes around {around.name}"][0] if safe and safe.status == "holds" else known.safe
        witness = broken.witness if broken and broken.witness else known.witness
        return Bracket(size, float(around.size_of(witness)) if witness else math.inf, witness)

    def _bisect(self, prover: Prover, around: Neighbourhood, known: Bracket) -> Bracket:
        found, unproved = replace(known), known.broken
        for _ in range(MOST_PROBES):
            done = found.safe >= min(self.limit, unproved * (1 - self.precision))
            if done or unproved < SMALLEST_SHARE * self.limit or prover.seconds <= 0:
                break
            middle = math.sqrt(found.safe * unproved) if found.safe else unproved / 2
            size = float(f"{min(middle, self.limit) if unproved < math.inf else self.limit:.6g}")
            claim, seconds = around.claim(_exact(size)), prover.seconds / 2
            answer = prover.explore(claim, seconds=seconds, method=ENGINE_ALONE, budget=self.budget)
            if answer.status == "holds":
                found.safe = size
            elif answer.witness:
                unproved = found.broken = float(around.size_of(answer.witness))
                found.witness = answer.witness
            else:
                unproved = size
        return found


def sparsest(around: Neighbourhood, point: Witness) -> Witness:
    """The counterexample with each input put back that it can do without, least moved first."""
    point, centre = list(point), around.centre
    if len(point) > MOST_INPUTS_TO_RESET:
        return point
    for index in sorted(range(len(point)), key=lambda at: abs(point[at] - centre[at]) / (around.reach[at] or 1)):
        if around.goal.is_broken(trial := [*point[:index], centre[index], *point[index + 1 :]]):
            point = trial
    return point


def _exact(size: float) -> Fraction:
    return Fraction(repr(size))
