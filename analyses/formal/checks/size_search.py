"""The search for the largest size at which each neighbourhood is safe."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from typing import TypeVar

import numpy as np

from analyses.claims.argument import NO_PROOF, Argument, Lazy, Witness, by_digest
from analyses.claims.neighbourhood import Neighbourhood, at_size_one, exact_size, joint_argument
from analyses.context import Context
from analyses.formal.checks.bulk import POINTS_IN_A_CLAIM, Piece, short_size, sizes_by_bounds, suits_bulk
from analyses.formal.prover import ENGINE_ALONE, Prover
from analyses.parallel import spans
from encoders.network import Floats

PASSES = 3  # points that time out share what the quick ones left
BLACK_BOX_ROUNDS = 20  # for each point
PROBE_BUDGET = 2000  # subproblems for one step of the search
MOST_PROBES = 40
HOPEFUL_PROBES = 4  # counterexamples, after which the search only bisects
SMALLEST_SHARE = 1e-6  # of the limit
FINAL_SECONDS = 10.0  # to repeat the best proof with a certificate
FEWEST_PIECES = 16  # so that few points still spread
MOST_INPUTS_TO_RESET = 64  # each costs a run

Result = TypeVar("Result")


@dataclass
class Bracket:
    """The largest safe size is at least `safe`, by `proof`, and below `broken`, where `witness` breaks it."""

    around: Neighbourhood
    safe: float = 0.0
    proof: Argument = NO_PROOF
    witness: Witness | None = None

    @property
    def broken(self) -> float:
        return self.around.size_of(self.witness) if self.witness else math.inf

    def update(self, prover: Prover, argument: Argument, size: float) -> None:
        """Take in what the prover knows of an argument for one size."""
        standing = prover.standing(argument)
        if standing.status == "holds" and size > self.safe:
            self.safe, self.proof = size, argument
        self.witness = standing.witness or self.witness

    def sparsest(self) -> Floats:
        """The counterexample with each input put back that it can do without, least moved first."""
        around, point = self.around, self.around.point(self.witness or [])
        if len(point) <= MOST_INPUTS_TO_RESET:
            for index in np.argsort(np.abs(around.moves(point)), kind="stable"):
                trial = np.where(np.arange(len(point)) == index, around.centre, point)
                point = trial if around.goal.is_broken(trial) else point
        return point


def decide_at_size_one(
    context: Context, prover: Prover, around: Piece, limit: float
) -> tuple[list[Argument], list[Bracket]]:
    """Each neighbourhood's argument. The brackets also have what bounds alone prove of sizes up to `limit`."""
    brackets = [Bracket(each) for each in around]
    if suits_bulk(around[0]) and prover.method == "auto":
        _prove_by_bounds(context, prover, brackets, max(limit, 1.0))
    arguments = [at_size_one(each.proof, each.safe) if each.safe >= 1 else NO_PROOF for each in brackets]
    pending = [index for index, each in enumerate(brackets) if each.safe < 1]
    for _ in range(PASSES):
        attempts = [_alone(around[index], 1.0, around[index].name) for index in pending]
        tasks = [(around[index], attempt) for index, attempt in zip(pending, attempts, strict=True)]
        prover.spread(_decide_point, tasks, prover.seconds / max(len(pending), 1))
        for index, attempt in zip(pending, attempts, strict=True):
            arguments[index] = _compacted(prover, attempt)
            brackets[index].update(prover, attempt, 1.0)
        pending = [index for index in pending if prover.worth_more_time(prover.standing(arguments[index]))]
    return arguments, brackets


def _alone(around: Neighbourhood, size: float, name: str) -> Lazy:
    """Lazy, since a claim is quicker to build on a worker than to send there."""
    return Lazy(partial(around.argument, exact_size(size), name))


def _compacted(prover: Prover, attempt: Lazy) -> Argument:
    """The attempt's argument. Once that is proved, the attempt keeps only its claim's digest."""
    if prover.standing(attempt.force()).status == "holds":
        attempt.built = by_digest(attempt.force())
    return attempt.force()


def _decide_point(prover: Prover, task: tuple[Neighbourhood, Lazy]) -> None:
    around, attempt = task
    budget = prover.budget_within(BLACK_BOX_ROUNDS) if around.goal.analysed.opaque else prover.options.budget
    prover.decide(attempt, lambda: [around.origin()], budget=budget)
    _compacted(prover, attempt)


def _item(results: Callable[[], Sequence[Result]], index: int) -> Result:
    """One result of a search for many, which is run only if a result is not stored."""
    return results()[index]


def _joint_name(what: str, piece: Sequence[Bracket]) -> str:
    return f"{what} from {piece[0].around.name} to {piece[-1].around.name}"


def _prove_by_bounds(context: Context, prover: Prover, brackets: Sequence[Bracket], limit: float) -> None:
    pieces = [brackets[span] for span in spans(len(brackets), POINTS_IN_A_CLAIM)]
    around = [[each.around for each in piece] for piece in pieces]
    proposed = cache(lambda: prover.spread(partial(sizes_by_bounds, limit), around, prover.seconds / 4 / len(pieces)))
    groups = []
    for index, piece in enumerate(pieces):
        name = _joint_name("sizes by bounds", piece)
        groups.append((name, piece, context.recall(name, partial(_item, proposed, index))))
    _prove_jointly(prover, [group for group in groups if any(group[2])], prover.seconds / 2 / len(pieces))


def _prove_jointly(
    prover: Prover, groups: Sequence[tuple[str, Sequence[Bracket], Sequence[float]]], seconds: float
) -> None:
    """One claim for each group of brackets, with its name and their sizes. Each has so many seconds."""
    tasks = [
        (Lazy(partial(joint_argument, [each.around for each in piece], sizes, name)), prover.budget_for(len(piece)))
        for name, piece, sizes in groups
    ]
    prover.spread(_decide_jointly, tasks, seconds)
    for (attempt, _), (_, piece, sizes) in zip(tasks, groups, strict=True):
        if prover.standing(_compacted(prover, attempt)).status == "holds":
            for bracket, size in zip(piece, sizes, strict=True):
                bracket.update(prover, attempt, size)


def _decide_jointly(prover: Prover, task: tuple[Lazy, int | None]) -> None:
    prover.decide(task[0], budget=task[1], falsify=False, cluster=None)
    _compacted(prover, task[0])


def _decide_alone(prover: Prover, attempt: Lazy) -> None:
    prover.decide(attempt, method=ENGINE_ALONE)
    _compacted(prover, attempt)


@dataclass
class SizeSearch:
    """Bisects for the largest safe size. Only its two final answers are evidence."""

    limit: float
    precision: float  # relative
    budget: int | None = PROBE_BUDGET

    def narrow(self, context: Context, prover: Prover, brackets: Sequence[Bracket], seconds: float) -> None:
        """Narrow the brackets, in so many seconds for them all."""
        wide = [each for each in brackets if each.safe < self.limit]
        starts = [replace(each, proof=NO_PROOF) for each in wide]
        probed = cache(lambda: prover.spread(self._bisect, starts, seconds / len(wide)))
        sizes = {}
        for index, each in enumerate(wide):
            sizes[each.around.name] = self._settle(context, prover, each, partial(_item, probed, index))
        # A recheck may know more beforehand than the search did, and must still group the points as that did.
        gains = context.recall("sizes to prove", lambda: {name: size for name, size in sizes.items() if size})
        _prove_sizes(prover, [(each, gains[each.around.name]) for each in brackets if each.around.name in gains])

    def _settle(
        self, context: Context, prover: Prover, known: Bracket, probed: Callable[[], tuple[float, Witness | None]]
    ) -> float:
        """Enter the nearer counterexample that the probes found. Returns the size that they gained, or 0."""
        around, nowhere = known.around, 2 * self.limit

        def ends() -> list[float]:
            safe, witness = probed()
            return [safe, min(around.size_of(witness), nowhere) if witness else nowhere]

        def suspects() -> Iterator[Floats]:
            yield np.array(probed()[1], dtype=float)

        safe, broken = context.recall(f"sizes around {around.name}", ends)
        if broken < min(known.broken, nowhere):
            claim = around.claim(exact_size(broken) * Fraction(1001, 1000)).named(f"broken size around {around.name}")
            known.witness = prover.decide(claim, suspects, seconds=0).witness or known.witness
        return safe if safe > known.safe else 0.0

    def _bisect(self, prover: Prover, known: Bracket) -> tuple[float, Witness | None]:
        """A counterexample that has been drawn in is often the nearest, so the next probe is just inside it."""
        found, misses = self._drawn_in(known), 0
        unproved = found.broken
        for _ in range(MOST_PROBES):
            done = found.safe >= min(self.limit, unproved * (1 - self.precision))
            if done or unproved < SMALLEST_SHARE * self.limit or prover.seconds <= 0:
                break
            size = math.sqrt(found.safe * unproved) if found.safe else unproved / 2
            if unproved == found.broken and misses < HOPEFUL_PROBES:
                size = max(size, unproved * (1 - 0.99 * self.precision))
            size = short_size(min(size, self.limit))
            claim, seconds = found.around.claim(exact_size(size)), prover.seconds / 2
            most = BLACK_BOX_ROUNDS if found.around.goal.analysed.opaque else self.budget
            budget = None if most is None else prover.budget_within(most)
            answer = prover.explore(claim, seconds=seconds, method=ENGINE_ALONE, budget=budget)
            if answer.status == "holds":
                found.safe = size
            elif answer.witness:
                found = self._drawn_in(replace(found, witness=answer.witness))
                unproved, misses = found.broken, misses + 1
            elif found.around.goal.analysed.opaque:  # no smaller size can be proved either
                break
            else:
                unproved = size
        return found.safe, found.witness

    def _drawn_in(self, known: Bracket) -> Bracket:
        """Move the counterexample toward the centre while it stays one. A run costs far less than a probe."""
        around, witness, broken, unbroken = known.around, known.witness, known.broken, known.safe
        while witness and broken - unbroken > self.precision / 2 * broken and broken >= SMALLEST_SHARE * self.limit:
            size = (unbroken + broken) / 2
            nearer = around.within(witness, size)
            if around.size_of(nearer) < broken and around.goal.is_broken(around.point(nearer)):
                broken, witness = around.size_of(nearer), nearer
            else:
                unbroken = size
        return replace(known, witness=witness)


def _prove_sizes(prover: Prover, gains: Sequence[tuple[Bracket, float]]) -> None:
    """Repeat the best probes with a certificate: several in one claim, or failing that one by one."""
    groups, length = [], min(len(gains) // FEWEST_PIECES + 1, POINTS_IN_A_CLAIM)
    for span in spans(len(gains), length):
        piece, sizes = zip(*gains[span], strict=True)
        if len(piece) > 1 and suits_bulk(piece[0].around):
            groups.append((_joint_name("safe sizes", piece), piece, sizes))
    _prove_jointly(prover, groups, prover.time_for(FINAL_SECONDS * length))
    left = [(each, size) for each, size in gains if size > each.safe]
    attempts = [_alone(each.around, size, f"safe size around {each.around.name}") for each, size in left]
    prover.spread(_decide_alone, attempts, prover.time_for(FINAL_SECONDS))
    for (bracket, size), attempt in zip(left, attempts, strict=True):
        bracket.update(prover, _compacted(prover, attempt), size)
