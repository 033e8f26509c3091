"""The search for the largest size at which a neighbourhood is safe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from analyses.formal.checks.bulk import POINTS_IN_A_CLAIM, joint_claim, joint_name, suits_bulk
from analyses.formal.checks.claim import Witness
from analyses.formal.checks.neighbourhood import Neighbourhood, exact_size, short_size
from analyses.formal.checks.prover import ENGINE_ALONE, Answer, Prover
from analyses.parallel import Map

PROBE_BUDGET = 2000  # subproblems for one step of the search
MOST_PROBES = 40
HOPEFUL_PROBES = 4  # counterexamples, after which the search only bisects
SMALLEST_SHARE = 1e-6  # of the limit
FINAL_SECONDS = 10.0  # to repeat the best proof with a certificate
FEWEST_PIECES = 16  # so that few points still spread


@dataclass
class Bracket:
    """The largest safe size is at least `safe`, which is proved, and below `broken`, where `witness` breaks it."""

    safe: float
    broken: float = math.inf
    witness: Witness | None = None

    @classmethod
    def of(cls, around: Neighbourhood, answer: Answer, size: float) -> "Bracket":
        """What the answer for one size shows."""
        if answer.witness:
            return cls(0.0, around.size_of(answer.witness), answer.witness)
        return cls(size if answer.status == "holds" else 0.0)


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
        if wide := [(each, bracket) for each, bracket in starts if bracket.safe < self.limit]:
            prover.spread(mapper, self._narrow, wide, seconds / len(wide))
        found = [(each, prover.notes[f"sizes around {each.name}"][0], bracket.safe) for each, bracket in wide]
        proved = _proved_sizes(prover, [(each, size) for each, size, before in found if size > before], mapper)
        return [_with_witness(prover, each, bracket, proved.get(each.name, bracket.safe)) for each, bracket in starts]

    def _narrow(self, prover: Prover, start: tuple[Neighbourhood, Bracket]) -> None:
        around, known = start
        found = known if prover.rechecking else self._bisect(prover, around, known)
        _, broken = prover.note(f"sizes around {around.name}", lambda: [found.safe, min(found.broken, 2 * self.limit)])
        if broken < min(known.broken, 2 * self.limit):
            suspects = [np.array(found.witness, dtype=float)] if found.witness else []
            claim = around.claim(exact_size(broken) * Fraction(1001, 1000))
            prover.prove(f"broken size around {around.name}", claim, seconds=0, suspects=suspects)

    def _bisect(self, prover: Prover, around: Neighbourhood, known: Bracket) -> Bracket:
        """A counterexample that has been drawn in is often the nearest, so the next probe is just inside it."""
        found, misses = self._drawn_in(around, known), 0
        unproved = found.broken
        for _ in range(MOST_PROBES):
            done = found.safe >= min(self.limit, unproved * (1 - self.precision))
            if done or unproved < SMALLEST_SHARE * self.limit or prover.seconds <= 0:
                break
            size = math.sqrt(found.safe * unproved) if found.safe else unproved / 2
            if unproved == found.broken and misses < HOPEFUL_PROBES:
                size = max(size, unproved * (1 - 0.99 * self.precision))
            size = short_size(min(size, self.limit))
            claim, seconds = around.claim(exact_size(size)), prover.seconds / 2
            budget = None if self.budget is None else prover.budget_within(self.budget)
            answer = prover.explore(claim, seconds=seconds, method=ENGINE_ALONE, budget=budget)
            if answer.status == "holds":
                found.safe = size
            elif answer.witness:
                found = self._drawn_in(around, Bracket(found.safe, around.size_of(answer.witness), answer.witness))
                unproved, misses = found.broken, misses + 1
            else:
                unproved = size
        return found

    def _drawn_in(self, around: Neighbourhood, known: Bracket) -> Bracket:
        """Move the counterexample toward the centre while it stays one. A run costs far less than a probe."""
        found, unbroken = replace(known), known.safe
        while found.witness and found.broken - unbroken > self.precision / 2 * found.broken:
            if found.broken < SMALLEST_SHARE * self.limit:
                break
            size = (unbroken + found.broken) / 2
            nearer = around.within(found.witness, size)
            if around.size_of(nearer) < found.broken and around.goal.is_broken(around.point(nearer)):
                found.broken, found.witness = around.size_of(nearer), nearer
            else:
                unbroken = size
        return found


def _with_witness(prover: Prover, around: Neighbourhood, known: Bracket, safe: float) -> Bracket:
    broken = prover.answer(f"broken size around {around.name}")
    witness = broken.witness if broken.status == "violated" else known.witness
    return Bracket(safe, around.size_of(witness) if witness else math.inf, witness)


def _proved_sizes(prover: Prover, found: Sequence[tuple[Neighbourhood, float]], mapper: Map) -> dict[str, float]:
    """Those of the sizes that a kept answer proves, by the neighbourhood's name."""
    length = min(len(found) // FEWEST_PIECES + 1, POINTS_IN_A_CLAIM)
    pieces = [found[first : first + length] for first in range(0, len(found), length)]
    prover.spread(mapper, _prove_again, pieces, prover.time_for(FINAL_SECONDS))
    proved = {}
    for piece in pieces:
        together = prover.answer(joint_name("safe sizes", [each for each, _ in piece]))
        for each, size in piece:
            if "holds" in (together.status, prover.answer(f"safe size around {each.name}").status):
                proved[each.name] = size
    return proved


def _prove_again(prover: Prover, piece: Sequence[tuple[Neighbourhood, float]]) -> None:
    """Repeat the best probes with a certificate: in one claim, or failing that one by one."""
    around, sizes = zip(*piece, strict=True)
    if around[1:] and suits_bulk(around[0]):
        prover.grant(FINAL_SECONDS * len(piece))
        name = joint_name("safe sizes", around)
        claim, budget = joint_claim(around, sizes), prover.budget_for(len(piece))
        if prover.prove(name, claim, budget=budget, falsify=False, cluster=None).status == "holds":
            return
    for each, size in piece:
        prover.grant(FINAL_SECONDS)
        prover.prove(f"safe size around {each.name}", each.claim(exact_size(size)), method=ENGINE_ALONE)
