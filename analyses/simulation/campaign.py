"""Chooses scenarios, simulates them and judges their traces."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from analyses.simulation.search import minimise
from analyses.simulation.settings import Scenario
from analyses.simulation.space import Space, held
from analyses.traces.stl.offline import judge
from analyses.traces.stl.trace import Floats, Options, Trace
from analyses.traces.stl.visitor import robustness
from specs.errors import InputError
from specs.expressions.tree import Expression, names

Simulate = Callable[[Sequence[Scenario]], Sequence[Trace | str]]  # text says why a run has no trace
Phase = Literal["saved case", "search", "exploration", "estimate"]

HOPELESS = 8  # if this many first runs all give no trace, the simulator is set up wrongly
MAX_BATCH = 512
BATCH_SECONDS = 1.0


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Run:
    phase: Phase
    point: Floats
    scenario: Scenario  # with its seed
    low: float = -math.inf
    high: float = math.inf
    crash: str = ""

    @property
    def failed(self) -> bool:
        return self.high < 0

    @property
    def passed(self) -> bool:
        return self.low > 0

    @property
    def robustness(self) -> float:
        """For an undecided run, the most that it can be."""
        return math.nan if self.crash else robustness(self.low if self.passed else self.high)


def with_parameters(trace: Trace, scenario: Scenario, formula: Expression) -> Trace:
    """A parameter that the formula names and the simulator does not give is a signal too."""
    signals = dict(trace.signals)
    elapsed = (trace.time - trace.time[0]) / (np.ptp(trace.time) or 1.0)
    for name in names(formula):
        if name not in signals and name in scenario:
            if np.asarray(scenario[name]).dtype.kind == "U":
                raise InputError(f"the formula names '{name}', whose choices are not numbers")
            signals[name] = held(scenario[name], elapsed)
    return replace(trace, signals=signals)


class Campaign:
    def __init__(
        self, formula: Expression, options: Options, space: Space, simulate: Simulate, seed: int, seconds: float
    ) -> None:
        self.formula, self.options, self.space, self._simulate = formula, options, space, simulate
        self.runs: list[Run] = []
        self.fired: dict[Expression, bool] = {}
        self.worst: tuple[Run, Trace] | None = None
        self.cut_short = False
        # Streams of their own, so that the estimate's sample is the same whatever the search does.
        self._searching, self._exploring, self._estimating = np.random.default_rng(seed).spawn(3)
        self._deadline, self._batch = time.monotonic() + seconds, HOPELESS

    def conduct(self, cases: Sequence[Scenario], search: int, explore: int, estimate: int) -> None:
        """Half of the search comes first, to fail early. The rest builds on the exploration."""
        space, early = self.space, search - search // 2
        try:
            self._run("saved case", cases)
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

    def trace(self, scenario: Scenario) -> Trace | str:
        output = self._simulate([scenario])[0]
        return output if isinstance(output, str) else with_parameters(output, scenario, self.formula)

    def _search(self, budget: int) -> None:
        if budget:
            points, values = np.array([run.point for run in self.runs]), np.array([run.robustness for run in self.runs])
            minimise(
                lambda batch: self._sample("search", batch, self._searching), points, values, budget, self._searching
            )

    def _sample(self, phase: Phase, points: Floats, rng: np.random.Generator) -> Floats:
        seeds = rng.integers(2**31, size=len(points)).tolist()
        scenarios = [self.space.scenario(point) | {"seed": seed} for point, seed in zip(points, seeds, strict=True)]
        self._run(phase, scenarios)
        return np.array([run.robustness for run in self.runs[len(self.runs) - len(points) :]])

    def _run(self, phase: Phase, scenarios: Sequence[Scenario]) -> None:
        """In batches that grow while they are quick, so that the time limit is noticed."""
        done = 0
        while batch := scenarios[done : done + self._batch]:
            started = time.monotonic()
            if started > self._deadline and self.runs:
                raise OutOfTime
            for scenario, output in zip(batch, self._simulate(batch), strict=True):
                self.runs.append(self._judged(Run(phase, self.space.point(scenario), scenario), output))
            done += len(batch)
            if len(batch) == self._batch and time.monotonic() - started < BATCH_SECONDS:
                self._batch = min(MAX_BATCH, 2 * self._batch)
            if len(self.runs) >= HOPELESS:
                self._require_a_trace()

    def _judged(self, run: Run, output: Trace | str) -> Run:
        if isinstance(output, str):
            return replace(run, crash=output)
        trace = with_parameters(output, run.scenario, self.formula)
        verdict = judge(self.formula, trace, self.options)
        run = replace(run, low=verdict.low, high=verdict.high)
        self.fired |= {part: happened or self.fired.get(part, False) for part, happened in verdict.fired.items()}
        if self.worst is None or _rank(run) < _rank(self.worst[0]):
            self.worst = run, trace
        return run

    def _require_a_trace(self) -> None:
        if self.worst is None:
            why = self.runs[0].crash if self.runs else "there are no scenarios"
            raise InputError(f"none of the first {len(self.runs)} runs gave a trace: {why}")


def _rank(run: Run) -> tuple[bool, bool, float]:
    return not run.failed, run.passed, run.robustness
