"""The `monitor` check: how well does a monitor detect injected faults, and how often does it alarm without one?"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, field_validator

from analyses.context import Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, limits_on, parsed
from analyses.evaluation.settings import JudgedSettings
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from analyses.monitors.assessment import measure
from analyses.monitors.checks.base import MonitorSettings, load_monitor, load_runs
from analyses.monitors.faults import Fault
from analyses.monitors.quality import CLAUSE, complete_windows, latency_ms
from specs.expressions.numeric import evaluate
from specs.expressions.tree import conjuncts, names
from specs.plan.settings import OneOrMore, Stricter

HEADLINE = ("detection_rate", "false_alarm_rate", "median_delay")
LATENCY = "latency_ms"


class Settings(MonitorSettings):
    faults: OneOrMore[Fault] = [Fault(kind="zero"), Fault(kind="dropout"), Fault(kind="outlier")]
    """Each is a kind, or a kind with its details."""
    positions: Annotated[int, Field(ge=1)] = 500
    """At how many places each fault is injected."""
    require: Annotated[str | None, Stricter.NARROWER] = None
    """A condition on the figures, such as `detection_rate >= 95% and false_alarm_rate <= 5%`."""

    @field_validator("faults")
    @classmethod
    def _distinct(cls, faults: list[Fault]) -> list[Fault]:
        if len({fault.label for fault in faults}) < len(faults):
            raise ValueError("two faults are of one kind; give each a `name`")
        return faults


def _met_without_faults(require: str, figures: Figures) -> Iterator[Open]:
    """A monitor that alarms on most healthy spans "detects" most faults, whatever they are."""
    chance = {
        name.replace("false_alarm_rate", "detection_rate"): rate
        for name, rate in figures.values.items()
        if name.startswith("false_alarm_rate")
    }
    chance["detection_rate"] = min(chance.values())
    for part in conjuncts(parsed(require)):
        if names(part) and chance.keys() >= set(names(part)) and evaluate(part, chance):
            yield Open(f"The false alarms alone meet '{part}', so a pass would be vacuous.", "statistical")


def assess(settings: Settings, context: Context) -> Finding:
    monitor = load_monitor(settings, context)
    truth = monitor.manifest.truth if any(detector.edges for detector in monitor.detectors) else []
    with context.at("faults"):
        sizes = [name for fault in settings.faults for name in fault.size_columns]
    runs = load_runs(settings, context, [*monitor.columns, *truth, *sizes], monitor.needs)
    with context.at("require"):
        limits = limits_on(settings.require)
    with context.at("faults"):
        figures = measure(monitor, runs, settings.faults, settings.positions, context.options.seed, limits)
    finding = conclude(figures, JudgedSettings(require=settings.require), context, CLAUSE, "fault injection", HEADLINE)
    if settings.require:
        finding.grounds += _met_without_faults(settings.require, figures)
    finding.seed = context.options.seed
    finding.values[LATENCY] = context.recall(LATENCY, lambda: latency_ms(monitor, complete_windows(monitor, runs)[0]))
    return finding


KIND = Kind(Settings, assess)
