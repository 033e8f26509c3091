"""The `monitor_detection` check: around real, silent windows, every fault of at least some size raises an alarm."""

from fractions import Fraction
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from analyses.context import Context
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim
from analyses.formal.checks.graph import constant
from analyses.formal.checks.kind import entry_points, vacuous
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.prover import Prover
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Question, Study, alarms_on
from analyses.monitors.joined import Joined, Region
from analyses.monitors.monitor import Monitor
from specs.formula import any_of, compare
from specs.plan.settings import Exact, OneOrMore, Stricter


class Settings(ProofSettings):
    signals: OneOrMore[str] | None = None
    """The columns that the fault shifts, each by its own amount: by default the baseline's inputs."""
    size: Annotated[Exact, Stricter.LOWER]
    """At least one of them is shifted this far, in either direction."""
    up_to: Annotated[Exact, Stricter.HIGHER]
    """None is shifted further."""
    samples: int = Field(1, ge=1)
    """How many of the newest samples are shifted."""
    noise: Annotated[Amounts | None, Stricter.HIGHER] = None
    """How far each sample may move besides."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 < self.size <= self.up_to:
            raise ValueError("'size' must be above 0, and no larger than 'up_to'")
        return self


def _claim(monitor: Monitor, size: Fraction, shifts: int, region: Region) -> Claim:
    joined, sides = Joined(monitor, region), ((">=", size), ("<=", -size))
    large = any_of(compare(sign, shift, constant(end)) for shift in joined.graph.inputs[:shifts] for sign, end in sides)
    return joined.claim([large, joined.silent], lambda window: not alarms_on(monitor, window))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    study = Study.of(settings, context)
    reaches = study.amounts(
        dict.fromkeys(settings.signals, settings.up_to) if settings.signals else settings.up_to, "signals"
    )
    radii, samples = study.amounts(settings.noise, "noise"), study.newest(settings.samples)
    windows, groups = study.draw(silent=True)
    if not windows:
        return vacuous(prover, study.subject, "The monitor is silent on no window even without a fault")
    claim = partial(_claim, study.monitor, settings.size, len(reaches))
    questions = [Question(window.noisy(radii).shifted(reaches, samples), claim) for window in windows]
    what = f"that every fault from {float(settings.size):g} to {float(settings.up_to):g} raises an alarm"
    return study.record(prover, questions, groups, what)


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
