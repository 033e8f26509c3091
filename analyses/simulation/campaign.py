"""Chooses scenarios, simulates them and judges their traces."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.simulation.search import minimise
from analyses.simulation.sensitivity import design
from analyses.simulation.signals import PREFIX, Scenario
from analyses.simulation.space import Space
from analyses.simulation.trials import Bench, Rank, Trial
from specs.errors import EvidenceError, InputError
from specs.expressions.tree import Expression

if TYPE_CHECKING:
    from analyses.simulation.rare import RareEstimate

Phase = Literal["saved case", "search", "exploration", "estimate", "rare event", "sensitivity"]

HOPELESS = 8  # if this many first runs all give no trace, the simulator is set up wrongly
USUAL_END_SHARE = 0.25  # if this many of the runs reach the latest end, it is taken for the end of every run
MOST_KNOWN_FAILURES = 2000  # that the cross-check of a rare failure chooses its starts from


class OutOfTime(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Run:
    phase: Phase
    point: Floats
    scenario: Scenario  # with its seed
    robustness: float
    failed: bool
    passed: bool
    crash: str
    cut: str  # how it ended before its time; it can then fail, but not pass
    idle: tuple[Expression, ...]  # the implications whose triggers never fired
    samples: int
    duration: float


class Campaign:
    def __init__(
        self, formula: Expression, space: Space, bench: Bench, seed: int, seconds: float, may_end_early: bool = False
    ) -> None:
        self.formula, self.space, self._bench, self._may_end_early = formula, space, bench, may_end_early
        self.runs: list[Run] = []
        self.out_of_time = False
        self.rare: RareEstimate | None = None
        self._unread = set(space.parameters)
        self._checksums: set[int | None] = set()
        self._worst: tuple[Rank, int, Trial] | None = None
        # Streams of their own, so that the estimate's sample is the same whatever the search does.
        streams = np.random.default_rng(seed).spawn(5)
        self._searching, self._exploring, self._estimating, self._descending, self._varying = streams
        self._deadline = time.monotonic() + seconds

    @property
    def worst(self) -> tuple[int, Trace]:
        """The worst run's place in `runs`, and its trace."""
        assert self._worst
        _, number, trial = self._worst
        if trial.trace is None:
            raise EvidenceError("the stored trace is not that of the worst run")
        return number, trial.trace

    @property
    def borrowed(self) -> tuple[str, ...]:
        """The formula's names that stand for parameters."""
        return self._worst[2].borrowed if self._worst else ()

    @property
    def unread(self) -> list[str]:
        """The parameters that no run of the simulator read, and that the formula does not use either."""
        return sorted(self._unread.difference(name.removeprefix(PREFIX) for name in self.borrowed))

    @property
    def is_one_run_repeated(self) -> bool:
        return len(self._checksums) == 1 < len(self.runs) and None not in self._checksums

    def conduct(
        self, cases: Sequence[Scenario], search: int, explore: int, estimate: int, rare: int = 0, sensitivity: int = 0
    ) -> None:
        """Half of the search comes first, to fail early. The rest builds on the exploration."""
        space, early = self.space, search - search // 2
        try:
            self._run("saved case", [space.point(case) for case in cases], cases)
            start = min(early, 2 * space.dimensions + 2)
            self._sample("search", space.filling(start, self._searching), self._searching)
            self._search(early - start)
            edge = explore // 4
            points = space.boundary(edge, self._exploring), space.filling(explore - edge, self._exploring)
            self._sample("exploration", np.vstack(points), self._exploring)
            self._search(search - early)
            self._sample("estimate", space.drawn(estimate, self._estimating), self._estimating)
            if rare:
                self._estimate_rare(rare)
            if sensitivity:
                self._seeded("sensitivity", *design(space, sensitivity, self._varying))
        except OutOfTime:
            self.out_of_time = True
        self._require_a_trace()
        if not self._may_end_early:
            self._mark_short_runs()

    def fails_again(self, run: Run) -> bool:
        [trial] = self._bench([run.scenario], math.inf)
        return trial is not None and trial.failed

    def _search(self, budget: int) -> None:
        if budget:
            points, values = np.array([run.point for run in self.runs]), np.array([run.robustness for run in self.runs])
            minimise(
                lambda batch: self._sample("search", batch, self._searching), points, values, budget, self._searching
            )

    def _estimate_rare(self, budget: int) -> None:
        from scipy.special import ndtr, ndtri

        from analyses.simulation import rare

        def simulate(normal: Floats, seeds: NDArray[np.int64]) -> tuple[NDArray[np.int64], Floats]:
            first = len(self.runs)
            self._seeded("rare event", self.space.quantiles(ndtr(normal)), seeds)
            margins = [run.robustness if run.passed else -math.inf for run in self.runs[first:]]
            return np.arange(first, len(self.runs)), np.array(margins)

        numbers = np.flatnonzero([run.failed for run in self.runs])[:MOST_KNOWN_FAILURES]
        points = np.array([self.runs[at].point for at in numbers]).reshape(-1, self.space.dimensions)
        seeds = np.array([self.runs[at].scenario["seed"] for at in numbers], np.int64)
        normal = ndtri(self.space.shares(points).clip(1e-12, 1 - 1e-12))
        known = rare.Chains(normal, seeds, numbers, np.full(len(numbers), -math.inf))
        subsets = rare.subsets(simulate, self.space.dimensions, budget, self._descending)
        self.rare = rare.cross_checked(subsets, simulate, known, budget, self._descending)

    def _sample(self, phase: Phase, points: Floats, rng: np.random.Generator) -> Floats:
        return self._seeded(phase, points, rng.integers(2**31, size=len(points)))

    def _seeded(self, phase: Phase, points: Floats, seeds: NDArray[np.int64]) -> Floats:
        scenarios = [self.space.scenario(at) | {"seed": int(seed)} for at, seed in zip(points, seeds, strict=True)]
        self._run(phase, list(self.space.snapped(points)), scenarios)
        return np.array([run.robustness for run in self.runs[len(self.runs) - len(points) :]])

    def _run(self, phase: Phase, points: Sequence[Floats], scenarios: Sequence[Scenario]) -> None:
        """The first few runs go alone and whatever the time, so that a wrong set-up shows at once."""
        first = max(0, HOPELESS - len(self.runs))
        for part in (slice(first), slice(first, None)):
            if not (batch := scenarios[part]):
                continue
            seconds = self._deadline - time.monotonic() if self.runs else math.inf
            trials = self._bench(batch, seconds)
            for point, scenario, trial in zip(points[part], batch, trials, strict=True):
                if trial is not None:
                    self._add(phase, point, scenario, trial)
            if not all(trials):
                raise OutOfTime
            if len(self.runs) >= HOPELESS:
                self._require_a_trace()

    def _add(self, phase: Phase, point: Floats, scenario: Scenario, trial: Trial) -> None:
        cut = "" if self._may_end_early else trial.cut
        idle = tuple(part for part, happened in trial.fired.items() if not happened)
        verdict = trial.robustness, trial.failed, trial.passed and not cut
        self.runs.append(Run(phase, point, scenario, *verdict, trial.crash, cut, idle, trial.samples, trial.duration))
        if trial.crash:
            return
        if self._worst and trial.borrowed != self.borrowed:
            name = min(set(trial.borrowed).symmetric_difference(self.borrowed))
            raise InputError(f"only some runs have a column '{name}'; for the parameter, write {PREFIX}{name}")
        self._checksums.add(trial.checksum)
        self._unread.intersection_update(trial.unread)
        if not self._worst or trial.rank(scenario) < self._worst[0]:
            self._worst = trial.rank(scenario), len(self.runs) - 1, trial

    def _mark_short_runs(self) -> None:
        """A function or a program does not say when it should end, and a solver that gives up returns what it has.

        So where many runs reach one latest end, a run that misses it by a sample or more was cut short. That is not
        so if it has just as many samples as they do, which are then only closer together.
        """
        traced = [run for run in self.runs if not run.crash]
        spread = [run for run in traced if run.phase not in ("search", "rare event")] or traced
        end = max(run.duration for run in spread)
        whole = [run for run in spread if _reaches(run, end)]
        if len(whole) < max(2, USUAL_END_SHARE * len(spread)):
            return
        counts = {run.samples for run in whole}
        for number, run in enumerate(self.runs):
            if not (run.crash or run.cut or _reaches(run, end)) and counts != {run.samples}:
                cut = f"it lasts {run.duration:g}, and others last {end:g}"
                self.runs[number] = replace(run, passed=False, cut=cut)

    def _require_a_trace(self) -> None:
        if self._worst is None:
            why = self.runs[0].crash if self.runs else "there are no scenarios"
            raise InputError(f"none of the first {len(self.runs)} runs gave a trace: {why}")


def _reaches(run: Run, end: float) -> bool:
    """Whether one more sample, at the run's mean period, would lie beyond the end."""
    return run.duration + run.duration / max(run.samples - 1, 1) > end * (1 + 1e-9)
