"""The inputs around one point, at any size, and what must stay true there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from analyses.claims.argument import AnyClaim, Argument, Claim, Rule, Witness
from analyses.claims.builder import ClaimBuilder
from analyses.claims.classifier import Classifier
from analyses.claims.subject import STORED, Subject, Values
from analyses.claims.terms import outside
from encoders.network import ZERO, Floats, Network, Neurons
from specs.codings import WHOLE_NUMBER, Codings
from specs.errors import InputError
from specs.formula import Formula, Linear, all_of, any_of
from specs.query import Case, Query, Region, Row

ROOM = 1 + 2.0**-50  # covers the float64 rounding of a radius
AT_THE_END = 1e-3  # of a range's width: a value so little beyond an end is taken for that end, rounded
SINGLE_ROUNDING = 2.0**-23  # data is often stored in float32
MOST_REGIONS = 16  # for the values of whole numbers around one point
NESTED = "nested neighbourhoods"

_WIRINGS: WeakValueDictionary[tuple[tuple[int, ...], bytes], Neurons] = WeakValueDictionary()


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

    def by_rules(self, basis: Argument) -> Argument:
        """From a proof about `analysed` to one about the model."""
        return basis

    def cases_after(self, input_count: int) -> tuple[Case, ...]:
        """The violation, in a query whose outputs are those of `analysed`."""
        outputs = self.analysed.output_terms(range(input_count, input_count + len(self.analysed.outputs)))
        return tuple((row,) for row in _rows(self.violation(outputs)))

    @cached_property
    def cases(self) -> tuple[Case, ...]:
        return self.cases_after(len(self.analysed.inputs))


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
        return not self.classifier.keeps(point, self.decision)

    def by_rules(self, basis: Argument) -> Argument:
        return self.classifier.by_rules(basis)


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


@dataclass
class Neighbourhood:
    """At size s, the inputs x of the domain with |x_i - centre_i| <= s reach_i."""

    name: str
    centre: Floats
    reach: Floats
    domain: Floats  # [2, n], endless where the plan gives no range
    goal: Goal

    def __post_init__(self) -> None:
        """A category and a missing value stay as they are."""
        if self.goal.analysed.inputs.codings:
            self.reach = np.where(np.isinf(self.goal.analysed.resolution(self.centre)), 0.0, self.reach)

    @cached_property
    def _whole(self) -> Codings:
        """The inputs that move, by whole steps."""
        codings = self.goal.analysed.inputs.codings
        return Codings({index: WHOLE_NUMBER for index, each in codings.items() if each.whole and self.reach[index]})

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
    def movable(self) -> np.ndarray:
        """For each input, whether the model can see it change at size 1."""
        (low, high), seen = self.limits, self.reach > self.goal.analysed.resolution(self.centre)
        return np.asarray(seen & (high - low > SINGLE_ROUNDING * np.abs(self.centre)))

    def region(self, size: Fraction) -> Region:
        """The box, rounded outward."""
        move = self.reach * float(size) * ROOM
        ends = (np.nextafter(self.centre + sign * move, sign * math.inf) for sign in (-1, 1))
        lower, upper = (_rational(np.where(move > 0, np.clip(end, *self.limits), self.centre)) for end in ends)
        for index, coding in self.goal.analysed.inputs.codings.items():
            lower[index], upper[index] = coding.inward(lower[index], upper[index])
            if coding.missing and self.reach[index] and lower[index] < coding.missing.lowest:
                name = self.goal.analysed.inputs.names[index]
                raise InputError(
                    f"'{name}' would move far beyond all its values in the data; give it a range in `domain`"
                )
        return Region(tuple(lower), tuple(upper), self.goal.cases)

    def claim(self, size: Fraction) -> AnyClaim:
        """No input at this size breaks the goal."""
        return self.box_claim(size)

    def box_claim(self, size: Fraction) -> Claim:
        subject = self.goal.analysed
        query = Query(len(self.centre), len(subject.outputs), (self.region(size),))
        network = subject.black_box() if subject.opaque else subject.network
        return Claim(network, query, self.goal.is_broken).restricted(self._whole, MOST_REGIONS)

    def argument(self, size: Fraction, name: str) -> Argument:
        return self.goal.by_rules(self.claim(size).named(name))

    def origin(self) -> Floats:
        """The centre, as the claim's inputs."""
        return self.centre

    def point(self, witness: Witness) -> Floats:
        return np.array(witness, dtype=float)

    def size_of(self, witness: Witness) -> float:
        return float(np.abs(self.moves(self.point(witness))).max())

    def within(self, witness: Witness, size: float) -> Witness:
        """The nearest point at a smaller size."""
        move, whole = size * self.reach, list(self._whole)
        move[whole] = np.floor(move[whole])
        return _rational(np.clip(self.point(witness), self.centre - move, self.centre + move))

    def moves(self, point: Floats) -> Floats:
        """Each input's change, as a multiple of its reach."""
        return (point - self.centre) / np.where(self.reach > 0, self.reach, math.inf)


class Brightness(Neighbourhood):
    """All inputs move together, and each saturates at the ends of its range."""

    def _shifted_model(self) -> tuple[ClaimBuilder, Formula]:
        """The model on clip(centre + shift reach), and the goal's violation."""
        subject = self.goal.analysed
        claims = ClaimBuilder(["brightness"], subject.element_type)
        builder, moved = claims.builder, (self.reach, claims.builder.inputs)
        terms = [(1.0, builder.combine("brightness", [moved], self.centre, slack=STORED))]
        for sign, limit in zip((-1, 1), self.limits, strict=True):
            bounded, excess = np.isfinite(limit), np.full(len(limit), ZERO)
            beyond = builder.combine("saturation", [(sign, terms[0][1][bounded])], -sign * limit[bounded])
            excess[bounded] = builder.elementwise("saturation", "relu", beyond)
            terms.append((-sign, excess))
        outputs = builder.embed(subject.rounding_network, builder.combine("saturation", terms))
        return claims, self.goal.violation(subject.output_terms(outputs.tolist()))

    def claim(self, size: Fraction) -> Claim:
        def is_violation(shift: Witness) -> bool:
            return self.goal.is_broken(self.point(shift))

        if (subject := self.goal.analysed).inputs.codings:
            raise InputError(f"`brightness` needs floating-point inputs, but '{subject.name}' takes integers")
        if subject.opaque:
            query = Query(1, len(subject.outputs), (Region((-size,), (size,), self.goal.cases_after(1)),))
            network = subject.black_box(lambda shifts: subject.run_to_tensor(self._shifted(shifts)))
            return Claim(replace(network, variant=self.centre.astype("<f8").tobytes()), query, is_violation)
        claims, violation = self._shifted_model()
        claim = claims.claim(all_of([claims.within([(-size, size)]), violation]), is_violation)
        assert isinstance(claim.network, Network)
        return replace(claim, network=_with_shared_wiring(claim.network))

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


def _with_shared_wiring(network: Network) -> Network:
    """Each point's network has the same operands, which are most of a convolution's memory."""
    layers = []
    for layer in network.layers:
        key = layer.operands.shape, layer.operands.tobytes()
        layers.append(replace(layer, operands=_WIRINGS.setdefault(key, layer.operands)))
    return replace(network, layers=tuple(layers))


def joint_argument(around: Sequence[Neighbourhood], sizes: Sequence[float], name: str) -> Argument:
    """One claim that each of several plain neighbourhoods is safe at its size, where that is above 0."""
    goal, subject = around[0].goal, around[0].goal.analysed
    regions = tuple(each.region(exact_size(size)) for each, size in zip(around, sizes, strict=True) if size > 0)
    return goal.by_rules(Claim(subject.network, Query(len(subject.inputs), len(subject.outputs), regions), name=name))


def at_size_one(proof: Argument, size: float) -> Argument:
    """The neighbourhood of size 1 lies in that of size s >= 1, so a proof for s is one for 1."""
    assert size >= 1
    return proof if size == 1 else Rule(NESTED, proof)


def exact_size(size: float) -> Fraction:
    return Fraction(repr(size))
