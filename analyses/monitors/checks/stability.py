"""The `monitor_stability` check: around real windows, sensor noise neither raises an alarm nor silences one."""

from functools import partial
from typing import Annotated

import numpy as np

from analyses.context import Context
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim
from analyses.formal.checks.kind import entry_points, vacuous
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.prover import Prover
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Question, Study, alarms_on
from analyses.monitors.joined import Joined, Region
from analyses.monitors.monitor import Monitor
from encoders.network import Floats
from specs.plan.settings import Stricter


class Settings(ProofSettings):
    noise: Annotated[Amounts, Stricter.HIGHER]
    """How far each sample may move: of all the baseline's inputs, or of each named column."""


def _claim(monitor: Monitor, region: Region) -> Claim:
    joined, usual = Joined(monitor, region), alarms_on(monitor, region.windows([region.centre]))
    return joined.claim([joined.silent if usual else joined.alarming], lambda moved: alarms_on(monitor, moved) != usual)


def _lifeless(region: Region) -> tuple[Floats, Floats]:
    """The points that are most nearly constant and most nearly zero. Such windows alarm whatever their score."""
    lower, upper = np.array(region.box, dtype=float).T
    columns = np.array([freedom.cells[0][1] for freedom in region.freedoms])
    flat = [(lower[columns == column].max() + upper[columns == column].min()) / 2 for column in columns]
    return np.array(flat), np.clip(0, lower, upper)


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    study = Study.of(settings, context)
    radii, (windows, groups) = study.amounts(settings.noise, "noise"), study.draw()
    if not (radii and windows):
        return vacuous(prover, study.subject, "No run has a complete window" if radii else "The noise is zero")
    regions = [window.noisy(radii) for window in windows]
    questions = [Question(region, partial(_claim, study.monitor), _lifeless(region)) for region in regions]
    return study.record(prover, questions, groups, "that noise cannot change the monitor's decision")


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
