"""Alarm thresholds for a run-time monitor."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.evidence import Record
from analyses.monitors import storage
from analyses.monitors.calibration import Rule, calibrate, combined
from specs.errors import InputError
from specs.files import FilePath
from specs.plan.document import Places, validate
from workbench.api._logs import judged, read_logs


def calibrate_monitor(
    monitor: FilePath | Sequence[FilePath],
    runs: Any,
    save: FilePath | None = None,
    *,
    alpha: float | str | None = None,
    span: int | str | None = None,
    two_sided: bool = False,
    percentile: float | None = None,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
) -> Record:
    """Set thresholds at which at most `alpha` of healthy runs, or of their spans of `span` windows, alarm.

    Several monitors become one that alarms when any does, at that rate in all. A single one is by default rewritten.
    """
    paths = [monitor] if isinstance(monitor, str | PathLike) else list(monitor)
    if save is None and len(paths) != 1:
        raise InputError("say where to save the combined monitor")
    rule = validate(Rule, {"alpha": alpha, "span": span, "two_sided": two_sided, "percentile": percentile}, Places())
    joined, context = combined([storage.load(path) for path in paths]), Context()
    healthy = read_logs(runs, joined.columns, Layout(time, run, time_unit, period), context)
    joined, finding = calibrate(joined, healthy, rule)
    storage.save(joined, save or paths[0])
    return judged(finding, context)
