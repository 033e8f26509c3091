"""The output-only baseline: a run conforms while its outputs stay within the extremes that healthy runs reach.

This is the robustness of `always (low <= y <= high)` for each output, in units of how much healthy runs' extremes vary.
"""

from collections.abc import Sequence

import numpy as np

from analyses.traces.conformance.kernels import Floats
from analyses.traces.conformance.mining import Run
from specs.plan.settings import BaseSettings


class Envelope(BaseSettings):
    """The mean and standard deviation over runs of each output's maximum, then of each negated output's."""

    means: list[float]
    deviations: list[float]

    @classmethod
    def of(cls, runs: Sequence[Run], noise: Floats) -> "Envelope":
        peaks = np.array([np.nanmax(_both_signs(run, len(noise)), axis=0) for run in runs])
        return cls(means=peaks.mean(axis=0).tolist(), deviations=np.hypot(peaks.std(axis=0), [*noise, *noise]).tolist())

    def excess(self, run: Run) -> Floats:
        """The score at each sample."""
        scores = (_both_signs(run, len(self.means) // 2) - self.means) / self.deviations
        return np.asarray(np.fmax.reduce(scores, axis=1, initial=-np.inf))


def _both_signs(run: Run, outputs: int) -> Floats:
    return np.hstack([run.signals[:, -outputs:], -run.signals[:, -outputs:]])
