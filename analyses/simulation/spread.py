"""Shares scenarios out over other cores or machines, once they take long enough to repay it."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from analyses.parallel import Map
from analyses.simulation.signals import Scenario
from analyses.simulation.trials import Bench, Trial

CHUNK_SECONDS = 2.0  # a chunk may have to load a model or start a simulator's process
CHUNKS_A_WORKER = 4  # so that none waits long for the slowest


@dataclass
class Spread:
    here: Bench
    elsewhere: Bench  # it pickles, and names no file
    map: Map
    workers: Callable[[], int]  # how many `map` can count on just now
    block: int = 1  # scenarios that must stay together, however the work is divided
    _seconds_a_run: float = 0.0
    _runs_timed: int = 0

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> list[Trial | None]:
        deadline = time.monotonic() + seconds
        trials: list[Trial | None] = [None] * len(scenarios)
        while seconds > 0 and (waiting := [at for at, trial in enumerate(trials) if trial is None]):
            for at, trial in zip(waiting, self._round([scenarios[at] for at in waiting], seconds), strict=True):
                trials[at] = trial
            seconds = deadline - time.monotonic()
        # Runs go faster side by side, so the largest batch tells best what a chunk will take.
        if len(timed := [trial.seconds for trial in trials if trial]) > self._runs_timed:
            self._seconds_a_run, self._runs_timed = statistics.median(timed), len(timed)
        return trials

    def _round(self, scenarios: list[Scenario], seconds: float) -> Sequence[Trial | None]:
        count = int(len(scenarios) * self._seconds_a_run / CHUNK_SECONDS)
        if count < 2 or len(scenarios) <= self.block:
            return self.here(scenarios, seconds)
        workers = self.workers()
        size = self.block * math.ceil(len(scenarios) / min(count, CHUNKS_A_WORKER * workers) / self.block)
        chunks = [scenarios[start : start + size] for start in range(0, len(scenarios), size)]
        # Chunks that wait for a worker share its time. What they leave goes into the next round.
        share = seconds / math.ceil(len(chunks) / workers)
        return [trial for part in self.map(partial(_try, self.elsewhere, share), chunks) for trial in part]


def _try(bench: Bench, seconds: float, scenarios: list[Scenario]) -> Sequence[Trial | None]:
    return bench(scenarios, seconds)
