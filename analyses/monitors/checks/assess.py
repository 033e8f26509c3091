"""The `monitor` check: how well does a monitor detect injected faults, and how often does it alarm without one?"""

from typing import Annotated

from pydantic import Field, field_validator

from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import Kind
from analyses.monitors.assessment import assess
from analyses.monitors.checks.base import RECHECK_TOLERANCE, MonitorSettings, load_monitor, load_runs
from analyses.monitors.faults import Fault
from analyses.monitors.quality import CLAUSE, complete_windows, latency_ms
from analyses.traces.recheck import require_same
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


def check(settings: Settings, context: Context) -> Record:
    monitor = load_monitor(settings, context)
    truth = monitor.manifest.truth if any(detector.edges for detector in monitor.detectors) else []
    with context.at("faults"):
        sizes = [name for fault in settings.faults for name in fault.size_columns]
    runs = load_runs(settings, context, [*monitor.columns, *truth, *sizes])
    with context.at("faults"):
        figures = assess(monitor, runs, settings.faults, settings.positions, context.options.seed)
    with context.at("require"):
        record = figures.record(settings.require, CLAUSE, "fault injection", HEADLINE)
    record.seed = context.options.seed
    record.values[LATENCY] = latency_ms(monitor, complete_windows(monitor, runs)[0])
    return record


def recheck(settings: Settings, record: Record, context: Context) -> list[str]:
    require_same(record, check(settings, context), RECHECK_TOLERANCE, [LATENCY])
    return ["Injecting the faults again gives the recorded outcome and figures."]


KIND = Kind(Settings, check)
