"""The `monitor_stability` check: around real windows, sensor noise neither raises an alarm nor silences one."""

from typing import Annotated

import numpy as np

from analyses.claims.argument import Claim
from analyses.claims.monitors import decision_is_stable
from analyses.claims.subject import float_box
from analyses.claims.windows import WindowSet
from analyses.context import Context
from analyses.formal.checks.pairs import Amounts
from analyses.formal.kind import with_prover
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Study
from analyses.monitors.checks.screening import LocalProperty
from analyses.monitors.monitor import Flags
from analyses.monitors.runs import Windows
from encoders.network import Floats
from specs.plan.settings import Stricter

CLOSEST = 50  # windows that get a closer look, for each way in which noise can change the decision
MOST_SLOPES = 1000  # beyond so many noisy values, finite differences take too long


class Settings(ProofSettings):
    noise: Annotated[Amounts, Stricter.HIGHER]
    """How far each sample may move: of all the baseline's inputs, or of each named column."""


class Stability(LocalProperty):
    def claim(self, windows: WindowSet) -> Claim:
        return decision_is_stable(self.system, windows)

    def breaks(self, usual: Floats, moved: Floats) -> Flags:
        return np.asarray(self.monitor.score(usual).alarms != self.monitor.score(moved).alarms)

    def suspects(self, windows: WindowSet) -> list[Floats]:
        """The points most nearly constant and zero, which alarm whatever their score, and the steepest corners."""
        lower, upper = float_box(windows.box)
        columns = np.array([freedom.cells[0][1] for freedom in windows.freedoms])
        flat = [(lower[columns == column].max() + upper[columns == column].min()) / 2 for column in columns]
        points = [windows.centre, np.clip(flat, lower, upper), np.clip(0, lower, upper)]
        if len(lower) <= MOST_SLOPES:
            steps = np.diag(upper - lower) / 2
            ahead, behind = (self.monitor.score(windows.windows(windows.centre + each)) for each in (steps, -steps))
            for rises in (ahead.values > behind.values).T:
                points += [np.where(rises, upper, lower), np.where(rises, lower, upper)]
        return points

    def closer_look(self, windows: Windows) -> list[int]:
        """Those nearest to a threshold, to a constant signal and to a sample of zeros."""
        columns, radii = list(self.radii), np.array(list(self.radii.values()), float)
        distances = []
        for _, block in windows.blocks():
            margins = np.abs(self.monitor.score(block).values[:, None] - self.monitor.limits).min(axis=1)
            noisy = block[:, :, columns] / radii
            distances.append(np.column_stack([margins, np.ptp(noisy, axis=1), np.abs(noisy).max(axis=2).min(axis=1)]))
        return list(np.unique(np.argsort(np.concatenate(distances), axis=0, kind="stable")[:CLOSEST]).tolist())


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    study = Study.of(settings, context, prover)
    radii, windows = study.amounts(settings.noise, "noise"), study.windows()
    if not (radii and windows):
        return study.vacuous("No run has a complete window" if radii else "The noise is zero")
    if study.monitor.scored_columns.isdisjoint(study.monitor.columns[column] for column in radii):
        return study.vacuous("The noise is on no column that the monitor sees")
    stability = Stability(study.monitor, study.system, radii, {}, 1)
    probes = stability.random_probes(windows[0], context.options.seed)
    return study.prove_around(windows, stability, probes, "that noise cannot change the monitor's decision")


KIND = Kind(Settings, with_prover(assess))
