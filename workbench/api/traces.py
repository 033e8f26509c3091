"""Checks on recorded and simulated runs."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analyses.context import Context, with_files
from analyses.evidence import Record
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.errors import InputError
from specs.files import FilePath
from specs.plan.document import Places, validate
from specs.plan.settings import File
from workbench.api.keywords import Number, OnEvent, Paths, Runs, chosen_arguments, takes

if TYPE_CHECKING:
    from analyses.traces.stl.online import Alarm


@takes("stl")
def stl(
    formula: str,
    *traces: Runs,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | float | None = None,
    max_gap: str | float | None = None,
    dense: bool = False,
    at_least: float | None = None,
    cross_check: bool = False,
    on_alarm: "Callable[[Alarm], None]" = lambda alarm: None,
) -> Record:
    """Judge traces: paths, patterns, folders, data frames, mappings of name to array, or lists of these.

    One open binary stream is judged as it arrives, in bounded memory, and `on_alarm` is called at each violation.
    """
    keywords = chosen_arguments(stl, locals())
    from analyses.traces.stl.check import KIND, assess

    sources = [source for entry in traces for source in (entry if isinstance(entry, list | tuple) else [entry])]
    if not sources:
        raise InputError("there is no trace to judge")
    name = "trace" if len(sources) > 1 else "the trace"
    files = [File(os.fspath(each)) if isinstance(each, str | os.PathLike) else File(name, each) for each in sources]
    keywords.pop("on_alarm", None)
    return _answer(replace(KIND, assess=partial(assess, on_alarm=on_alarm)), keywords | {"traces": files})


@takes("conformance")
def conformance(
    traces: Runs = None,
    *,
    physics: FilePath | Mapping[str, Any] | None = None,
    calibration: Runs = None,
    training: Runs = None,
    alpha: float | str | None = None,
    save: FilePath | None = None,
    thresholds: FilePath | None = None,
    formula: str | None = None,
    fault: str | None = None,
    require: str | None = None,
    allow_gaps: bool = False,
    time: str | None = None,
    run: str | None = None,
    stream: Iterable[str] | None = None,
    on_event: OnEvent = lambda event: None,
) -> Record:
    """Calibrate on healthy runs, or load saved `thresholds`, and then check `traces` or a live `stream` of lines.

    Runs are paths, patterns, folders, data frames, mappings of name to array, or lists of these. `save` writes the
    thresholds to a file. `on_event` gets a stream's alarms, gaps and windows as they happen.
    """
    keywords = chosen_arguments(conformance, locals())
    from analyses.traces.conformance.check import KIND, Settings, calibrated, examined

    if stream is not None and (traces is not None or fault or run):
        raise InputError("a stream is one run: it takes no other trace, fault column or run column")

    def assess(settings: Settings, context: Context) -> Finding:
        detector = calibrated(settings, context)
        if save is not None:
            detector.save(save)
        if stream is None:
            return examined(settings, detector, context)
        from analyses.binding.logs import Layout
        from analyses.traces.conformance.live import Watcher

        return Watcher(detector, formula, allow_gaps).read(context, stream, Layout(time), on_event)

    if stream is not None:
        keywords.pop("formula", None)  # the watcher judges it
    settings = {name: value for name, value in keywords.items() if name in Settings.model_fields}
    return _answer(replace(KIND, assess=assess), settings)


def _answer(kind: Kind[Any], settings: Mapping[str, Any]) -> Record:
    context = Context()
    return with_files(kind.answer(validate(kind.settings, dict(settings), Places()), context), context)


@takes("simulation", simulator="python")
def simulate(
    formula: str,
    simulator: Callable[[dict[str, Any]], Any],
    scenarios: Mapping[str, Any],
    *,
    search: int = 200,
    explore: int = 128,
    estimate: int = 300,
    rare: int = 0,
    sensitivity: int = 0,
    failure_at_most: Number | None = None,
    cases: FilePath | None = None,
    files: Paths | None = None,
    run_timeout: float = 60.0,
    time: str | None = None,
    time_unit: str | None = None,
    max_gap: str | float | None = None,
    may_end_early: bool = False,
    seed: int = 0,
    timeout: float = 300.0,
    save_failures: FilePath | None = None,
) -> Record:
    """Look for scenarios in which a simulator violates a formula, and estimate how likely they are.

    `simulator` takes a scenario, as a dict with a `seed`, and returns a data frame or a dict of arrays.
    `workbench.check` takes a plan's other simulators too. `save_failures` names a file for the failures found, if there
    are any, which `cases=` runs again.
    """
    arguments = locals() | {"scenarios": dict(scenarios), "save_failures": None}
    from workbench.api.check import check_from_call

    record = check_from_call(simulate, arguments)
    if save_failures is not None and record.values["failures"]:
        Path(save_failures).write_text(json.dumps(record.details["failures"], indent=1), encoding="utf-8")
    return record
