"""The `monitor_run` check: is the monitor silent on these runs, or do its signals satisfy a formula?"""

from typing import Annotated

from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.monitors.checks.base import MonitorSettings, load_monitor, load_runs
from analyses.monitors.running import check_runs, needs_of
from specs.plan.settings import Stricter


class Settings(MonitorSettings):
    formula: Annotated[str | None, Stricter.NARROWER] = None
    """An STL formula over `score`, `alarm`, the baseline's outputs and the columns. It decides in place of alarms."""


def assess(settings: Settings, context: Context) -> Finding:
    monitor = load_monitor(settings, context)
    with context.at("formula"):
        needs = needs_of(monitor, settings.formula)
        runs = load_runs(settings, context, needs.signals, needs)
        return check_runs(monitor, runs, settings.formula, context)


KIND = Kind(Settings, assess)
