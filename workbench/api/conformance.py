"""Detection of unknown errors from the coefficients of a physical model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from analyses.context import Context
from analyses.evidence import Record
from analyses.judging.finding import Finding
from analyses.traces.conformance.check import KIND, Settings, calibrated, examined
from specs.errors import InputError
from specs.files import FilePath, file_sha256
from specs.plan.document import Places, validate


def conformance(
    traces: Any = None,
    *,
    physics: FilePath | Mapping[str, Any] | None = None,
    calibration: Any = None,
    training: Any = None,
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
    on_event: Callable[[dict[str, Any]], object] = lambda event: None,
) -> Record:
    """Calibrate on healthy runs, or load saved `thresholds`, and then check `traces` or a live `stream` of lines.

    Runs are paths, patterns, folders, data frames, mappings of name to array, or lists of these. `save` writes the
    thresholds to a file. `on_event` gets a stream's alarms, gaps and windows as they happen. The other options are
    those of a plan's `conformance` check.
    """
    if stream is not None and (traces is not None or fault or run):
        raise InputError("a stream is one run: it takes no other trace, fault column or run column")
    sources = {"physics": physics, "calibration": calibration, "training": training, "thresholds": thresholds}
    question = {"traces": traces, "formula": formula if stream is None else None, "fault": fault, "require": require}
    options = {"alpha": alpha, "allow_gaps": allow_gaps, "time": time, "run": run}

    def assess(settings: Settings, context: Context) -> Finding:
        detector = calibrated(settings, context)
        if save is not None:
            detector.save(save)
        if stream is None:
            return examined(settings, detector, context)
        from analyses.binding.logs import Layout
        from analyses.traces.conformance.live import Watcher

        return Watcher(detector, formula, allow_gaps).read(context, stream, Layout(time), on_event)

    settings, context = validate(Settings, sources | question | options, Places()), Context()
    record = replace(KIND, assess=assess).answer(settings, context)
    record.hashes = {name: file_sha256(path) for name, path in context.used.items()}
    return record
