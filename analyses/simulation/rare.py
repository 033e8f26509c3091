"""Estimates a failure probability that is too small for plain sampling.

Subset simulation (Au and Beck) lowers a level of the margin in stages, and fills each stage with Markov chains. Its
population is cut into islands that never mix, and the interval comes from how much they disagree. The chains follow the
margin, which can lead away from the likeliest failures. So importance sampling around failures that were found in other
ways checks the result, and can only raise it. A failure that neither method measures leaves only the bound of counting.

A point has a standard normal coordinate for each axis of the space, and a seed for the simulator.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from analyses.binding.time import Floats
from analyses.intervals import Interval, binomial, student

Whole = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Runs points with these seeds. Gives each run's number in the campaign, and its margin: -inf unless it passed.
Simulate = Callable[[Floats, Whole], tuple[Whole, Floats]]

ISLANDS = 20
CHAIN = 10  # states of one Markov chain
KEPT = 0.1  # the share of a stage below the next level
STAGES = 11  # a stage has this part of the budget, and the cross-check has two of them
ACCEPTED = 0.35  # the share of proposals that the chains' step aims at
NEW_SEED = 0.3  # the share of proposals that change the seed too
NOMINAL = 0.99  # the islands' estimates are skewed, so that this level is needed for a true one of 95%
WIDER = 3.0  # the standard deviation of the draws that look for other failures
SCOUTS = 20
LEAST_HITS = 0.03  # the share of the draws around a failure that must fail too, for them to measure its region


@dataclass
class Weighted:
    """Runs that stand for the whole distribution: an island's weights on an event add up to its probability."""

    runs: Whole  # [islands, runs]
    weights: Floats

    def probability(self, event: Flags) -> tuple[float, Interval]:
        """`event` has an entry for each run of the campaign. The interval is Student's, on a logarithmic scale."""
        estimates = (self.weights * event[self.runs]).sum(axis=1)
        if not (mean := float(estimates.mean())):
            return 0.0, (0.0, 0.0)
        factor = math.exp(student(ISLANDS - 1, NOMINAL) * (estimates / mean).std(ddof=1) / math.sqrt(ISLANDS))
        return mean, (mean / factor, min(1.0, mean * factor))


@dataclass
class Subsets:
    sample: Weighted
    first: Whole  # the runs of the first stage, which are independent
    last: Whole  # the runs of the last stage
    closest: "Chains"  # the passing runs of the last stage that has any
    failures: "Chains"  # of all stages
    arrived: bool  # whether failures are common there
    levels: list[tuple[float, float]] = field(default_factory=list)  # each margin, and the probability of one as low

    def leads_to(self, points: Floats, simulate: Simulate) -> Flags:
        """Whether the margin stays low half way from each point to the nearest of the closest passes."""
        nearest = self.closest[cdist(points, self.closest.points).argmin(axis=1)]
        level = self.levels[-2][0] if self.levels[1:] else math.inf
        return simulate((points + nearest.points) / 2, nearest.seeds)[1] <= level


@dataclass
class Chains:
    points: Floats
    seeds: Whole
    runs: Whole
    margins: Floats

    @classmethod
    def at(cls, points: Floats, simulate: Simulate, rng: np.random.Generator) -> "Chains":
        seeds = rng.integers(2**31, size=len(points))
        return cls(points, seeds, *simulate(points, seeds))

    def __getitem__(self, chosen: Whole) -> "Chains":
        return Chains(self.points[chosen], self.seeds[chosen], self.runs[chosen], self.margins[chosen])

    @property
    def failures(self) -> "Chains":
        return self[np.flatnonzero(np.isneginf(self.margins))]

    def walk(
        self, level: float, step: float, count: int, simulate: Simulate, rng: np.random.Generator
    ) -> tuple["Chains", float]:
        """`count` states of each chain, side by side, and the step to go on with.

        A preconditioned Crank-Nicolson proposal keeps the normal distribution, so only the level can reject it.
        """
        states = [now := self]
        while len(states) < count:
            points = math.sqrt(1 - step**2) * now.points + step * rng.normal(size=now.points.shape)
            seeds = np.where(rng.random(len(points)) < NEW_SEED, rng.integers(2**31, size=len(points)), now.seeds)
            proposed = Chains(points, seeds, *simulate(points, seeds))
            accepted = proposed.margins <= level
            states.append(now := _joined([now, proposed])[2 * np.arange(len(points)) + accepted])
            step = min(1.0, step * math.exp(accepted.mean() - ACCEPTED))
        return _joined(states), step


def _joined(states: list[Chains]) -> Chains:
    """The first entry of each, then the second of each, and so on."""
    parts = (np.stack(each, axis=1) for each in zip(*(vars(state).values() for state in states), strict=True))
    return Chains(*(part.reshape(-1, *part.shape[2:]) for part in parts))


def _together(*states: Chains) -> Chains:
    return Chains(*map(np.concatenate, zip(*(vars(state).values() for state in states), strict=True)))


def _next_level(margins: Floats) -> float | None:
    """The margin that keeps nearest to the wanted share. Ties may leave none that keeps less than all."""
    values, counts = np.unique(margins, return_counts=True)
    shares = np.cumsum(counts)[:-1] / len(margins)
    return float(values[np.argmin(abs(np.log(shares / KEPT)))]) if len(shares) else None


def subsets(simulate: Simulate, dimensions: int, budget: int, rng: np.random.Generator) -> Subsets:
    chains = budget // (STAGES * ISLANDS * CHAIN)  # on each island
    size = chains * CHAIN
    stage = Chains.at(rng.normal(size=(ISLANDS * size, dimensions)), simulate, rng)
    first, closest, mass, step = stage.runs, stage, np.ones(ISLANDS), 0.6
    runs, weights, levels, failures = [], [], list[tuple[float, float]](), [stage.failures]
    while not (arrived := bool(np.isneginf(stage.margins).mean() >= KEPT)) and len(levels) < STAGES - 3:
        if (level := _next_level(stage.margins)) is None:
            break
        kept = (stage.margins <= level).reshape(ISLANDS, size)
        runs.append(stage.runs.reshape(ISLANDS, size))
        weights.append(~kept * mass[:, None] / size)
        mass = mass * kept.mean(axis=1)
        levels.append((level, float(mass.mean())))
        # An island that has died out has no mass. It borrows states, so that all keep their shape.
        survivors = (
            np.flatnonzero(own) + at * size if own.any() else np.flatnonzero(kept) for at, own in enumerate(kept)
        )
        starts = np.concatenate([np.resize(rng.permutation(each), chains) for each in survivors])
        stage, step = stage[starts].walk(level, step, CHAIN, simulate, rng)
        failures.append(stage.failures)
        closest = stage[passing] if len(passing := np.flatnonzero(stage.margins > -math.inf)) else closest
    runs.append(stage.runs.reshape(ISLANDS, size))
    weights.append(np.repeat(mass[:, None] / size, size, axis=1))
    sample = Weighted(np.hstack(runs), np.hstack(weights))
    return Subsets(sample, first, stage.runs, closest, _together(*failures), arrived, levels)


def cross_checked(
    found_by: Subsets, simulate: Simulate, known: Chains, budget: int, rng: np.random.Generator
) -> "RareEstimate":
    """Importance sampling around failures: those among the `known` runs, and among draws from a wider distribution.

    They are first carried to where such failures are likeliest.
    """
    share, dimensions = budget // STAGES, known.points.shape[1]
    wide = Chains.at(WIDER * rng.normal(size=(share // 4, dimensions)), simulate, rng)
    found = _together(known, wide)
    if not len(failing := np.flatnonzero(np.isneginf(found.margins))):
        return RareEstimate(found_by, unmeasured=_by_seed_alone(found_by, found_by.failures, simulate))
    moves = 3 * share // 4 // SCOUTS
    axes = min(dimensions, moves // 4)
    scouts, count = _towards_the_usual(found[_far_apart(found.points, failing)], axes, simulate), moves - axes
    walked, _ = scouts.walk(-math.inf, 0.5, count, simulate, rng)
    centres = walked.points.reshape(SCOUTS, count, dimensions)[:, count // 2 :].mean(axis=1)
    size = share // ISLANDS
    around = rng.integers(SCOUTS, size=ISLANDS * size)
    drawn = centres[around] + rng.normal(size=(ISLANDS * size, dimensions))
    ratios = SCOUTS * np.exp(-logsumexp(drawn @ centres.T - (centres**2).sum(axis=1) / 2, axis=1))
    tried = Chains.at(drawn, simulate, rng)
    hit = np.bincount(around, np.isneginf(tried.margins), SCOUTS) > LEAST_HITS * np.bincount(around, None, SCOUTS)
    ends = walked[np.arange(1, SCOUTS + 1) * count - 1]
    unmeasured = ends.runs[~(hit | found_by.leads_to(ends.points, simulate))]
    check = Weighted(tried.runs.reshape(ISLANDS, size), ratios.reshape(ISLANDS, size) / size)
    by_seed = _by_seed_alone(found_by, _together(found_by.failures, tried.failures), simulate)
    return RareEstimate(found_by, check, [*unmeasured.tolist(), *by_seed])


def _by_seed_alone(found_by: Subsets, failures: Chains, simulate: Simulate) -> list[int]:
    """Runs that fail at the origin too, with no margin to lead there. Met far out, they got too little weight."""
    nearest = failures.seeds[np.argsort(np.linalg.norm(failures.points, axis=1), kind="stable")]
    if not len(seeds := nearest[np.sort(np.unique(nearest, return_index=True)[1])[:SCOUTS]]):
        return []
    origins = np.zeros((len(seeds), failures.points.shape[1]))
    still = Chains(origins, seeds, *simulate(origins, seeds)).failures
    return still.runs[~found_by.leads_to(still.points, simulate)].tolist() if len(still.runs) else []


def _towards_the_usual(failures: Chains, axes: int, simulate: Simulate) -> Chains:
    """Each one's largest coordinates become 0 in turn, where it then still fails. A chain in a thin region is stuck."""
    rows = np.arange(len(failures.points))
    for axis in np.argsort(-abs(failures.points), axis=1, kind="stable").T[:axes]:
        points = failures.points.copy()
        points[rows, axis] = 0
        moved = Chains(points, failures.seeds, *simulate(points, failures.seeds))
        failures = _joined([failures, moved])[2 * rows + np.isneginf(moved.margins)]
    return failures


def _far_apart(points: Floats, among: Whole) -> Whole:
    """The likeliest few of these points, then each time the one whose direction is furthest from those chosen."""
    lengths = np.linalg.norm(points[among], axis=1)
    directions = points[among] / np.maximum(lengths, 1e-9)[:, None]
    chosen = np.argsort(lengths, kind="stable")[: SCOUTS // 2].tolist()
    while len(chosen) < SCOUTS:
        chosen.append(int(np.argmin((directions @ directions[chosen].T).max(axis=1))))
    return among[chosen]


@dataclass
class RareEstimate:
    subsets: Subsets
    check: Weighted | None = None
    unmeasured: list[int] = field(default_factory=list)  # failing runs in narrow regions that no margin leads to

    def probability(self, failed: Flags, unsettled: Flags) -> tuple[float, Interval]:
        """Runs without a verdict count for the upper end. So does all of a last stage in which failures are rare."""
        perhaps, first = failed | unsettled, self.subsets.first
        value, (low, high) = self._sampled(failed, perhaps)
        return value, (low, max(high, binomial(perhaps[first].sum(), len(first))[1]) if self.unmeasured else high)

    def _sampled(self, failed: Flags, perhaps: Flags) -> tuple[float, Interval]:
        possible = perhaps.copy()
        possible[self.subsets.last] |= not self.subsets.arrived
        value, (low, _) = self.subsets.sample.probability(failed)
        high = self.subsets.sample.probability(possible)[1][1]
        if self.check is None:
            return value, (low, high)
        other, (other_low, other_high) = self.check.probability(perhaps)
        if other <= high or other_low <= self.subsets.sample.probability(perhaps)[0]:
            return value, (low, max(high, other))  # one heavy weight may be all there is to the difference
        surely, (surely_low, _) = self.check.probability(failed)
        return max(value, surely), (max(low, surely_low), other_high)
