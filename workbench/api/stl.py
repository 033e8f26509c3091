"""A formula of signal temporal logic on traces."""

import os
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from analyses.binding.logs import Layout
from analyses.evidence import Record
from analyses.traces.stl.files import assess_stream, assess_tables
from analyses.traces.stl.online import Alarm
from analyses.traces.stl.trace import Options
from specs.errors import InputError
from specs.expressions.parser import parse_formula
from specs.files import file_sha256


def stl(
    formula: str,
    *traces: Any,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | float | None = None,
    max_gap: str | float | None = None,
    dense: bool = False,
    at_least: float | None = None,
    cross_check: bool = False,
    on_alarm: Callable[[Alarm], None] = lambda alarm: None,
) -> Record:
    """Judge traces: paths, patterns, folders, data frames, mappings of name to array, or lists of these.

    One open binary stream is judged as it arrives, in bounded memory, and `on_alarm` is called at each violation.
    The other options are those of a plan's `stl` check.
    """
    parsed = parse_formula(formula, place="the formula")
    layout, options = Layout(time, run, time_unit, period), Options.read(max_gap, dense)
    sources = [source for entry in traces for source in (entry if isinstance(entry, list | tuple) else [entry])]
    if at_least is not None and not 0 <= at_least <= 1:
        raise InputError(f"at_least is a share between 0 and 1, such as 0.95, not {at_least:g}")
    if any(isinstance(source, BufferedIOBase) for source in sources):
        if len(sources) > 1 or run or at_least is not None or cross_check:
            raise InputError("a stream is one run: it takes no other trace, run column, share or cross-check")
        return assess_stream(parsed, sources[0], layout, options, on_alarm)
    tables: dict[str, Any] = {}
    for number, source in enumerate(sources, 1):
        tables |= _named(source, "the trace" if len(sources) == 1 else f"trace {number}")
    record = assess_tables(parsed, tables, layout, options, at_least, cross_check)
    record.hashes = {name: file_sha256(table) for name, table in tables.items() if isinstance(table, Path)}
    return record


def _named(source: Any, name: str) -> dict[str, Any]:
    if not isinstance(source, str | os.PathLike):
        return {name: source}
    if Path(source).is_file():
        return {os.fspath(source): Path(source)}
    from specs.locate import locate

    return locate(os.fspath(source), Path())
