"""Runs a monitor on logs or on a live stream."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.evidence import Record
from analyses.monitors.checks.base import calibrated
from analyses.monitors.running import check_stream
from specs.errors import InputError
from specs.files import FilePath
from workbench.api._logs import judged
from workbench.api.check import check


def monitor(
    monitor: FilePath,
    runs: Any = None,
    *,
    formula: str | None = None,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
    stream: Iterable[str] | None = None,
    on_event: Callable[[dict[str, Any]], object] = lambda event: None,
    windows: bool = False,
) -> Record:
    """Check that the monitor is silent on `runs` or a `stream` of lines, or else that an STL `formula` holds.

    `on_event` gets a stream's events as they happen, and with `windows` each window's scores too.
    """
    layout = Layout(time, run, time_unit, period)
    if stream is None:
        return check("monitor_run", {"monitor": monitor, "runs": runs, "formula": formula, **asdict(layout)})
    if runs is not None or run:
        raise InputError("a stream is one run: it takes no other runs and no run column")
    context = Context(used={str(monitor): Path(monitor)})
    return judged(
        check_stream(context, calibrated(monitor), stream, layout, formula, on_event, windows=windows), context
    )
