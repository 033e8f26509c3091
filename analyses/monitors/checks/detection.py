"""The `monitor_detection` check: around real, silent windows, every fault of at least some size raises an alarm."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from analyses.claims.argument import Claim
from analyses.claims.monitors import fault_is_detected
from analyses.claims.windows import WindowSet
from analyses.context import Context
from analyses.formal.checks.pairs import Amounts
from analyses.formal.kind import with_prover
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Study
from analyses.monitors.checks.screening import LocalProperty, Probes
from analyses.monitors.monitor import Flags
from analyses.monitors.runs import Run
from encoders.network import Floats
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


@dataclass(frozen=True)
class Detection(LocalProperty):
    size: Fraction

    def claim(self, windows: WindowSet) -> Claim:
        return fault_is_detected(self.system, windows, self.size, len(self.reaches))

    def breaks(self, usual: Floats, moved: Floats) -> Flags:
        return ~self.monitor.score(moved).alarms

    def probes(self, window: Run, seed: int) -> Probes:
        """The least fault in each signal alone, and then random ones, each made large enough in its largest shift."""
        random, count, least = (
            self.random_probes(window, seed),
            len(self.reaches),
            np.nextafter(float(self.size), np.inf),
        )
        rows, largest = np.arange(len(random)), np.abs(random[:, :count]).argmax(axis=1)
        random[rows, largest] = np.copysign(np.maximum(np.abs(random[rows, largest]), least), random[rows, largest])
        alone = least * np.eye(count, random.shape[1])
        return np.vstack([alone, -alone, random])


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    study = Study.of(settings, context, prover)
    shifts = dict.fromkeys(settings.signals, settings.up_to) if settings.signals else settings.up_to
    radii, reaches = study.amounts(settings.noise, "noise"), study.amounts(shifts, "signals")
    detection = Detection(study.monitor, study.system, radii, reaches, study.newest(settings.samples), settings.size)
    windows, complete = study.windows(silent=True), len(study.windows())
    if not windows:
        return study.vacuous("The monitor is silent on no window even without a fault")
    what = f"that every fault from {float(settings.size):g} to {float(settings.up_to):g} raises an alarm"
    finding = study.prove_around(windows, detection, detection.probes(windows[0], context.options.seed), what)
    if 2 * len(windows) < complete:
        cause = f"Without a fault, the monitor is silent on only {len(windows):,} of {complete:,} windows"
        finding.grounds.append(Open(f"{cause}, so a pass would say little; calibrate it on runs like these."))
    return finding


KIND = Kind(Settings, with_prover(assess))
