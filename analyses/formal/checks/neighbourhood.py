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
from analyses.formal.checks.graph import Graph, outside
from analyses.formal.checks.prover import ENGINE_ALONE, Prover
from analyses.formal.checks.subject import STORED, Subject, Values
from analyses.formal.packing import directed
from analyses.model import Quantities
from encoders.network import ZERO, Floats
from specs.formula import Formula, Linear, all_of, any_of
from specs.plan.models import Domain
from specs.query import Query, Region, Row

PROBE_BUDGET = 2000  # subproblems for one step of the search
MOST_PROBES = 40
ROOM = 1 + 2.0**-50  # covers the float64 rounding of a radius
MOST_INPUTS_TO_RESET = 64  # each costs a run
AT_THE_END = 1e-3  # of a range's width: a value so little beyond an end is taken for that end, rounded
SINGLE_ROUNDING = 2.0**-23  # data is often stored in float32
SMALLEST_SHARE = 1e-6  # of the limit
FINAL_SECONDS = 10.0  # to repeat the best proof with a certificate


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
    def _limits(self) -> tuple[Floats, Floats]:
        """An end of the domain does not hold back an input that has already passed it."""
        low, high = self.domain
        room = AT_THE_END * (high - low) + SINGLE_ROUNDING * np.abs(self.centre)
        return (
            np.where(self.centre < low - room, -math.inf, np.minimum(low, self.centre)),
            np.where(self.centre > high + room, math.inf, np.maximum(high, self.centre)),
        )

    @property
    def can_move(self) -> bool:
        low, high = self._limits
        return bool(((self.reach > 0) & (high - low > SINGLE_ROUNDING * np.abs(self.centre))).any())

    @cached_property
    def _cases(self) -> tuple[tuple[Row], ...]:
        subject, count = self.goal.analysed, len(self.centre)
        outputs = subject.output_terms(range(count, count + len(subject.outputs)))
        return tuple((row,) for row in _rows(self.goal.violation(outputs)))

    def claim(self, size: Fraction) -> Claim:
        move, subject = self.reach * float(size) * ROOM, self.goal.analysed
        ends = (np.nextafter(self.centre + sign * move, sign * math.inf) for sign in (-1, 1))
        lower, upper = (_rational(np.where(move > 0, np.clip(end, *self._limits), self.centre)) for end in ends)
        query = Query(len(lower), len(subject.outputs), (Region(tuple(lower), tuple(upper), self._cases),))
        return Claim(subject.network, query, self.goal.is_broken)

    def origin(self) -> Floats:
        """The centre, as the claim's inputs."""
        return self.centre

    def point(self, witness: Witness) -> Floats:
        return np.array(witness, dtype=float)

    def size_of(self, witness: Witness) -> float:
        return float(np.abs(self.moves(self.point(witness))).max())

    def moves(self, point: Floats) -> Floats:
        """Each input's change, as a multiple of its reach."""
        return (point - self.centre) / np.where(self.reach > 0, self.reach, math.inf)


class Brightness(Neighbourhood):
    """All inputs move together, and each saturates at the ends of its range."""

    @cached_property
    def _graph(self) -> tuple[Graph, Formula]:
        subject = self.goal.analysed
        graph = Graph(["brightness"], subject.element_type)
        builder, moved = graph.builder, (self.reach, graph.builder.inputs)
        terms = [(1.0, builder.combine("brightness", [moved], self.centre, slack=STORED))]
        for sign, limit in zip((-1, 1), self._limits, strict=True):
            bounded, excess = np.isfinite(limit), np.full(len(limit), ZERO)
            beyond = builder.combine("saturation", [(sign, terms[0][1][bounded])], -sign * limit[bounded])
            excess[bounded] = builder.elementwise("saturation", "relu", beyond)
            terms.append((-sign, excess))
        outputs = builder.embed(subject.rounding_network, builder.combine("saturation", terms))
        return graph, self.goal.violation(subject.output_terms(outputs.tolist()))

    def claim(self, size: Fraction) -> Claim:
        graph, violation = self._graph
        shifts = graph.within([(-size, size)])
        return graph.claim(all_of([shifts, violation]), lambda shift: self.goal.is_broken(self.point(shift)))

    def origin(self) -> Floats:
        return np.zeros(1)

    def point(self, witness: Witness) -> Floats:
        return np.clip(self.centre + float(witness[0]) * self.reach, *self._limits)

    def size_of(self, witness: Witness) -> float:
        return abs(float(witness[0]))


def _rational(values: Floats) -> Witness:
    return list(map(Fraction, values.tolist()))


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
        return Bracket(size, around.size_of(witness) if witness else math.inf, witness)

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
                unproved = found.broken = around.size_of(answer.witness)
                found.witness = answer.witness
            else:
                unproved = size
        return found


def sparsest(around: Neighbourhood, witness: Witness) -> Floats:
    """The counterexample with each input put back that it can do without, least moved first."""
    point = around.point(witness)
    if len(point) <= MOST_INPUTS_TO_RESET:
        for index in np.argsort(np.abs(around.moves(point)), kind="stable"):
            trial = np.where(np.arange(len(point)) == index, around.centre, point)
            point = trial if around.goal.is_broken(trial) else point
    return point


def _exact(size: float) -> Fraction:
    return Fraction(repr(size))
