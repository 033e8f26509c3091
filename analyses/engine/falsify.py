"""Looks for a violation by sampling and projected gradient descent (PGD) on a case's margin."""

from functools import cached_property

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.layout import LANES, ClimbJob, lane_array
from analyses.engine.target import Target
from analyses.engine.workspace import new_domain, new_work
from encoders.network import Floats

SAMPLING_CYCLES = 1 << 20
FIRST_STEPS, MOST_STEPS = 15, 100


class Falsifier:
    def __init__(self, target: Target, seed: int) -> None:
        self._target, self._seed = target, seed
        self._samples = int(np.clip(SAMPLING_CYCLES // target.pass_cost, 1, 32))
        self._jobs: list[ClimbJob] = []
        self._rounds = 0

    @cached_property
    def _random(self) -> "np.random.Generator":
        return np.random.default_rng(self._seed)

    @property
    def best(self) -> Floats:
        return min(self._jobs, key=lambda job: job.margin[0]).point

    def attempt(self, hint: Floats | None = None) -> None:
        """One round. Later rounds climb for longer."""
        target = self._target
        if not self._rounds:
            self._jobs = [self._new_job() for _ in range(target.crew.repeatable_size)]
            self._run(self._jobs[:1], 0)
        self._rounds += 1
        # The cases nearest to being met get most of the lanes.
        ranked = np.argsort(np.min([job.case_margin for job in self._jobs], axis=0))
        odds = 1.0 / np.arange(1, len(ranked) + 1)
        for job in self._jobs:
            job.case[0] = self._random.choice(ranked, LANES, p=odds / odds.sum())
            job.points[:, 0] = job.point if hint is None else np.clip(hint, *target.runnable_box)
            job.case[0, 0] = ranked[0]
        self._run(self._jobs, min(FIRST_STEPS * self._rounds, MOST_STEPS))

    def _run(self, jobs: list[ClimbJob], steps: int) -> None:
        for job in jobs:
            job.effort[:] = self._samples, steps
        self._target.crew.each(native.run, jobs)
        for job in jobs:
            self._target.offer_if_met(job.margin, job.point)

    def _new_job(self) -> ClimbJob:
        target, packed = self._target, self._target.packed
        low, high = target.runnable_box
        domain = new_domain(packed, target.role)
        domain.live[1:], domain.low[1:], domain.high[1:] = 1, -np.inf, np.inf
        points = lane_array(packed.input_count)
        points[:, 0] = 0.5 * (low + high)
        return ClimbJob(
            work=new_work(packed, domain, target.crew.stop),
            rows=target.rows,
            low=low,
            high=high,
            random=self._random.integers(2**62, size=1),
            effort=np.zeros(2, np.int64),
            case=lane_array(1),
            points=points,
            drift=lane_array(packed.input_count),
            case_margin=np.full(target.rows.case_count, np.inf),
            margin=np.array([np.inf, 0.0]),
            point=points[:, 0].copy(),
        )
