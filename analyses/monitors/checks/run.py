"""The `monitor_run` check: is the monitor silent on these runs, or do its signals satisfy a formula?"""

from typing import Annotated

from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import Kind
from analyses.monitors.checks.base import RECHECK_TOLERANCE, MonitorSettings, load_monitor, load_runs
from analyses.monitors.running import check_runs, needs_of
from analyses.traces.recheck import require_same
from specs.plan.settings import Stricter


class Settings(MonitorSettings):
    formula: Annotated[str | None, Stricter.NARROWER] = None
    """An STL formula over `score`, `alarm`, the baseline's outputs and the columns. It decides in place of alarms."""


def check(settings: Settings, context: Context) -> Record:
    monitor = load_monitor(settings, context)
    with context.at("formula"):
        needs = needs_of(monitor, settings.formula)
        runs = load_runs(settings, context, needs.signals, needs_unit=needs.unit)
        return check_runs(monitor, runs, settings.formula)


def recheck(settings: Settings, record: Record, context: Context) -> list[str]:
    require_same(record, check(settings, context), RECHECK_TOLERANCE)
    return ["Scoring the stored runs again gives the recorded outcome and figures."]


KIND = Kind(Settings, check)
