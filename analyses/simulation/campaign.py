"""Chooses scenarios, simulates them and judges their traces."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from analyses.simulation.search import minimise
from analyses.simulation.signals import PREFIX, Scenario
from analyses.simulation.space import Space
from analyses.simulation.trials import Bench, Trial
from specs.errors import InputError
from specs.expressions.tree import Expression

Phase = Literal["saved case", "search", "exploration", "estimate"]

HOPELESS = 8  # if this many first runs all give no trace, the simulator is set up wrongly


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


class Campaign:
    def __init__(self, formula: Expression, space: Space, bench: Bench, seed: int, seconds: float) -> None:
        self.formula, self.space, self._bench = formula, space, bench
        self.runs: list[Run] = []
        self.fired: dict[Expression, bool] = {}
        self.cut_short = False
        self._worst: tuple[Run, Trial] | None = None
        # Streams of their own, so that the estimate's sample is the same whatever the search does.
        self._searching, self._exploring, self._estimating = np.random.default_rng(seed).spawn(3)
        self._deadline = time.monotonic() + seconds

    @property
    def worst(self) -> tuple[Run, Trace]:
        assert self._worst and self._worst[1].trace
        return self._worst[0], self._worst[1].trace

    @property
    def borrowed(self) -> tuple[str, ...]:
        """The formula's names that stand for parameters."""
        return self._worst[1].borrowed if self._worst else ()

    def conduct(self, cases: Sequence[Scenario], search: int, explore: int, estimate: int) -> None:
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
        except OutOfTime:
            self.cut_short = True
        self._require_a_trace()

    def fails_again(self, run: Run) -> bool:
        [trial] = self._bench([run.scenario], math.inf)
        return trial is not None and trial.failed

    def _search(self, budget: int) -> None:
        if budget:
            points, values = np.array([run.point for run in self.runs]), np.array([run.robustness for run in self.runs])
            minimise(
                lambda batch: self._sample("search", batch, self._searching), points, values, budget, self._searching
            )

    def _sample(self, phase: Phase, points: Floats, rng: np.random.Generator) -> Floats:
        seeds = rng.integers(2**31, size=len(points)).tolist()
        scenarios = [self.space.scenario(point) | {"seed": seed} for point, seed in zip(points, seeds, strict=True)]
        self._run(phase, list(self.space.snapped(points)), scenarios)
        return np.array([run.robustness for run in self.runs[len(self.runs) - len(points) :]])

    def _run(self, phase: Phase, points: Sequence[Floats], scenarios: Sequence[Scenario]) -> None:
        """The first few runs go alone and whatever the time, so that a wrong set-up shows at once."""
        first = max(0, HOPELESS - len(self.runs))
        for part in (slice(first), slice(first, None)):
            if not (batch := scenarios[part]):
                continue
            seconds = self._deadline - time.monotonic() if self.runs else math.inf
            trials = self._bench(batch, seconds) if seconds > 0 else [None] * len(batch)
            for point, scenario, trial in zip(points[part], batch, trials, strict=True):
                if trial is not None:
                    self._add(phase, point, scenario, trial)
            if not all(trials):
                raise OutOfTime
            if len(self.runs) >= HOPELESS:
                self._require_a_trace()

    def _add(self, phase: Phase, point: Floats, scenario: Scenario, trial: Trial) -> None:
        run = Run(phase, point, scenario, trial.robustness, trial.failed, trial.passed, trial.crash)
        self.runs.append(run)
        if self._worst and not trial.crash and trial.borrowed != self.borrowed:
            name = min(set(trial.borrowed).symmetric_difference(self.borrowed))
            raise InputError(f"only some runs have a column '{name}'; for the parameter, write {PREFIX}{name}")
        self.fired |= {part: happened or self.fired.get(part, False) for part, happened in trial.fired.items()}
        if trial.trace and (not self._worst or trial.rank(scenario) < self._worst[1].rank(self._worst[0].scenario)):
            self._worst = run, trial

    def _require_a_trace(self) -> None:
        if self._worst is None:
            why = self.runs[0].crash if self.runs else "there are no scenarios"
            raise InputError(f"none of the first {len(self.runs)} runs gave a trace: {why}")
