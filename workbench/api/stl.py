"""A formula of signal temporal logic on traces."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from analyses.context import Context
from analyses.evidence import Record
from analyses.traces.stl.check import KIND, Settings, assess
from analyses.traces.stl.online import Alarm
from specs.errors import InputError
from specs.files import file_sha256
from specs.plan.document import Places, validate
from specs.plan.settings import File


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
    sources = [source for entry in traces for source in (entry if isinstance(entry, list | tuple) else [entry])]
    if not sources:
        raise InputError("there is no trace to judge")
    name = "trace" if sources[1:] else "the trace"
    files = [File(os.fspath(each)) if isinstance(each, str | os.PathLike) else File(name, each) for each in sources]
    durations = {key: str(value) for key, value in {"period": period, "max_gap": max_gap}.items() if value is not None}
    reading = {"time": time, "run": run, "time_unit": time_unit, "dense": dense, **durations}
    asked = {"formula": formula, "traces": files, "at_least": at_least, "cross_check": cross_check}
    settings, context = validate(Settings, asked | reading, Places()), Context()
    record = replace(KIND, assess=partial(assess, on_alarm=on_alarm)).answer(settings, context)
    record.hashes = {name: file_sha256(path) for name, path in context.used.items()}
    return record
