"""An argument that a requirement holds: claims about networks, and the rules that join them.

`analyses.judging.proof` says what an argument amounts to, given the answers to its claims.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby, islice
from typing import Self

import numpy as np

from analyses.claims.black_box import BlackBox
from analyses.claims.digest import claim_digest
from analyses.parallel import Map
from encoders.directed import is_below
from encoders.evaluate import output_values
from encoders.network import Arithmetic, Floats, Network
from specs.codings import MOST_REGIONS, Codings
from specs.formula import is_met
from specs.query import Query, Region

Witness = list[Fraction]


@dataclass(frozen=True, eq=False)
class Claim:
    """For no x in a region of the query does (x, network(x)) meet one of that region's cases.

    `is_violation` replays a point on the runtime and judges it by the requirement as it was written, so a point that
    it accepts refutes the whole argument. A claim without one is a lemma: a point that breaks it refutes nothing.
    """

    network: Network | BlackBox
    query: Query
    is_violation: Callable[[Witness], bool] | None = None
    name: str = ""  # for messages and for archives of version 1. Only `digest` says which claim this is
    codings: Codings = field(default_factory=Codings)  # a violation must be a point that these allow
    _replayed: list[tuple[Witness, bool]] = field(default_factory=list, init=False, repr=False)

    def named(self, name: str) -> "Claim":
        return replace(self, name=name)

    def restricted(self, codings: Codings, most_regions: int = MOST_REGIONS) -> "Claim":
        """The same claim, for the points alone that these codings of its inputs allow."""
        if not codings:
            return self
        network = self.network
        if isinstance(network, BlackBox):
            network = replace(network, with_whole_numbers=codings.nearest)
        has_cells = isinstance(network, Network) and network.has_trees  # which serve better than many regions
        query = codings.with_pieces(self.query) if has_cells else codings.restrict(self.query, most_regions)
        return replace(self, network=network, query=query, codings=codings)

    @cached_property
    def digest(self) -> str:
        return claim_digest(self.network, self.query)

    def witness(self, point: Floats) -> Witness | None:
        """The exact point of a region that is nearest to a rounded one [inputs], if that breaks the claim."""
        if not np.isfinite(point).all():
            return None
        exact = self.codings.exactly_nearest([Fraction(value) for value in point.tolist()])
        nearest = [_clamped(exact, region) for region in self.query.regions]
        if len(nearest) > 1:
            nearest.sort(key=lambda moved: (np.abs(np.array(moved, dtype=float) - point).sum(), moved))
        return next((moved for moved, _ in islice(groupby(nearest), 2) if self._replay(moved)), None)

    def is_broken_by(self, witness: Witness) -> bool:
        """Whether the point lies in a region and replays as a violation. A lemma is evaluated in float64."""
        for known, is_broken in self._replayed:  # no dictionary, since hashing an image's fractions takes long
            if known == list(witness):
                return is_broken
        is_broken = len(witness) == self.query.input_count and self._replay(witness)
        self._replayed.append((list(witness), is_broken))
        return is_broken

    def _replay(self, witness: Witness) -> bool:
        if self.codings.exactly_nearest(witness) != list(witness):
            return False
        regions = [region for region in self.query.regions if _clamped(witness, region) == witness]
        if self.is_violation:
            return bool(regions) and self.is_violation(witness)
        assert isinstance(self.network, Network)  # a black box proves no lemma
        point = [*witness, *output_values(self.network, np.array([witness], dtype=float))[0].tolist()]
        return any(all(is_met(row, point) for row in case) for region in regions for case in region.cases)


def _clamped(point: Sequence[Fraction], region: Region) -> Witness:
    sides = zip(point, region.lower, region.upper, strict=True)
    return [low if is_below(x, low) else high if is_below(high, x) else x for x, low, high in sides]


class CustomClaim(ABC):
    """A claim that is not a query on a network, and so brings its own checker from `analyses.proofs`.

    The rest is as in `Claim`. Whatever breaks it refutes the whole argument.
    """

    name: str
    is_violation = True
    weight = 1.0  # of its route, when time is shared in a race

    def named(self, name: str) -> Self:
        renamed = copy(self)
        vars(renamed)["name"] = name  # a subclass may be frozen
        return renamed

    @cached_property
    @abstractmethod
    def digest(self) -> str:
        """It covers all that `check` reads: see `data_digest`."""

    @abstractmethod
    def witness(self, point: Floats) -> Witness | None: ...

    @abstractmethod
    def is_broken_by(self, witness: Witness) -> bool: ...

    @abstractmethod
    def check(self, certificate: bytes, arithmetic: Arithmetic, deadline: float, spread: Map) -> None:
        """Return only if the certificate proves the claim. Raise `EvidenceError`, or `TimeoutError` once late."""


AnyClaim = Claim | CustomClaim


@dataclass(frozen=True, eq=False)
class AllOf:
    """Proved when every part is."""

    parts: Sequence["Argument"]


@dataclass(frozen=True, eq=False)
class AnyOf:
    """Proved when one part is. By custom the last is the complete one, and those before it are quicker."""

    parts: Sequence["Argument"]


@dataclass(frozen=True, eq=False)
class Rule:
    """The conclusion follows from `basis` by a step that no checker sees. The record lists it by its name."""

    name: str
    basis: "Argument" = AllOf(())
    uncertified: bool = False  # the step is a computation of the search's own, so the proof is at best `proved`


@dataclass(eq=False)
class Lazy:
    """An argument that is built when the search first turns to it. Until then it proves nothing."""

    build: Callable[[], "Argument"]
    built: "Argument | None" = None

    def force(self) -> "Argument":
        if self.built is None:
            self.built = self.build()
        return self.built


@dataclass(frozen=True)
class ClaimDigest:
    """Stands for a claim that has been proved, since thousands of claims would fill the memory."""

    digest: str


Argument = AnyClaim | ClaimDigest | AllOf | AnyOf | Rule | Lazy

NO_PROOF = AnyOf(())
MEAN_VALUE = "mean value"
INDUCTION = "induction"
KRIPKE_SEARCH = "Kripke search"
NO_PATH = "no path of weights"
FROZEN_NODES = "freezing of nodes that cannot switch"
LINEAR_BOUNDS = "uncertified linear bounds"


def by_digest(argument: Argument) -> Argument:
    """The same proof without the claim under its rules."""
    if isinstance(argument, Rule):
        return replace(argument, basis=by_digest(argument.basis))
    return ClaimDigest(argument.digest) if isinstance(argument, AnyClaim) else argument


def only_refuting(argument: Argument) -> Argument:
    """For a claim about a part of the requirement: its violation counts, and its proof does not."""
    return AllOf((argument, NO_PROOF))


@dataclass(frozen=True)
class Premise:
    """Something that must be possible, or a pass is vacuous. A violation of `denial` is the example that shows it."""

    denial: Argument
    impossible: str  # says that there is no example, such as "No input of the domain meets 'x > 2'"
    unfound: str  # says that none was found
