"""Runs a monitor on logs or on a live stream."""

from collections.abc import Callable, Iterable
from typing import Any

from analyses.binding.logs import Layout
from analyses.evidence import Record
from analyses.monitors.checks.base import calibrated
from analyses.monitors.running import check_stream
from specs.errors import InputError
from specs.files import FilePath, file_sha256
from workbench.api.check import check


def monitor(
    monitor: FilePath,
    runs: Any = None,
    *,
    formula: str | None = None,
    time: str | None = None,
    run: str | None = None,
    stream: Iterable[str] | None = None,
    on_event: Callable[[dict[str, Any]], object] = lambda event: None,
    windows: bool = False,
) -> Record:
    """Check that the monitor is silent on `runs` or a `stream` of lines, or else that an STL `formula` holds.

    `on_event` gets a stream's events as they happen, and with `windows` each window's scores too.
    """
    if stream is None:
        return check("monitor_run", {"monitor": monitor, "runs": runs, "formula": formula, "time": time, "run": run})
    if runs is not None or run:
        raise InputError("a stream is one run: it takes no other runs and no run column")
    record = check_stream(calibrated(monitor), stream, Layout(time), formula, on_event, windows=windows)
    record.hashes = {str(monitor): file_sha256(monitor)}
    return record
