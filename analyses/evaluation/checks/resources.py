"""The `resources` check: a model's latency and memory on onnxruntime, on this machine."""

import math
import platform
from typing import Any

import numpy as np
from pydantic import Field

from analyses import intervals
from analyses.binding.columns import LABEL_NAMES
from analyses.binding.data import load_table
from analyses.binding.model_inputs import input_rows
from analyses.context import SEARCHES_FILE, Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, figures_named, parsed
from analyses.evaluation.settings import JudgedSettings
from analyses.evaluation.subject import Subject
from analyses.evaluation.timing import time_apart
from analyses.evidence import Plot, Series
from analyses.judging.finding import Finding
from analyses.judging.statistic import NOT_NEGATIVE
from analyses.kinds import Kind
from analyses.limits import limit_lines
from encoders.network import Floats
from specs.errors import EvidenceError
from specs.plan.settings import File
from specs.tables.table import DataTable

ROWS = 32
LATENCIES = {"latency_ms": 0.5, "latency_p95_ms": 0.95, "latency_p99_ms": 0.99}
CURVE_LEVELS = np.linspace(0, 1, 201)
MEGABYTE = 10**6


class Settings(JudgedSettings):
    """One row at a time on one thread. The runs end early at the requirement's timeout."""

    model: str | None = None
    data: File | None = None
    """Rows to run. By default, random points of the domain."""
    runs: int = Field(1000, ge=2, le=10_000_000)


def assess(settings: Settings, context: Context) -> Finding:
    table = None if settings.data is None else load_table(context, settings.data)
    subject = Subject(context, settings.model, table)
    rows = subject.inputs.to_tensor(_rows(subject, table, settings.runs, context))
    measured = context.recall("timing", lambda: _measure(subject, rows, settings, context.options.timeout or math.inf))
    context.unrepeated.append("the timings are those of the machine that ran the check")
    try:
        figures = _figures(measured, settings.confidence)
    except (LookupError, TypeError, ValueError):
        raise EvidenceError("the stored timings are not valid", SEARCHES_FILE) from None
    size = sum(map(len, [subject.onnx.content, *subject.onnx.side_files.values()]))
    figures.add("model_mb", size / MEGABYTE, "exact", NOT_NEGATIVE)
    for name in (name for name in figures_named(settings.require) if name.startswith("latency")):
        figures.plots[0].series += limit_lines(parsed(settings.require or ""), name, "vline")
    headline = [*LATENCIES, "memory_mb"]
    return conclude(figures, settings, context, "Annex C", "latency and memory on onnxruntime", headline)


def _measure(subject: Subject, rows: Floats, settings: Settings, seconds: float) -> dict[str, Any]:
    """All that depends on the machine, in a size that does not grow with the runs. An endless interval ends in None."""
    timing = time_apart(subject.onnx, rows, settings.runs, seconds)
    latencies, quantiles = timing.seconds * 1000, {}
    for name, level in LATENCIES.items():
        low, high = intervals.quantile(latencies, level, confidence=settings.confidence)
        quantiles[name] = [np.quantile(latencies, level), max(low, 0), high if math.isfinite(high) else None]
    return {
        "machine": f"{platform.system()} on {platform.machine()}",
        "runs": len(latencies),
        "quantiles": quantiles,
        "curve": np.quantile(latencies, CURVE_LEVELS).tolist(),
        "load_ms": timing.load_seconds * 1000,
        "memory_mb": timing.memory_bytes / MEGABYTE,
    }


def _figures(measured: dict[str, Any], confidence: float) -> Figures:
    figures, curve = Figures(confidence, int(measured["runs"])), list(map(float, measured["curve"]))
    figures.add_count("n", figures.units, least=1)
    for name in LATENCIES:
        value, low, high = measured["quantiles"][name]
        figures.add(name, value, (low, math.inf if high is None else high), NOT_NEGATIVE)
    figures.add("latency_max_ms", curve[-1], (curve[-1], math.inf), NOT_NEGATIVE)
    for name in ("load_ms", "memory_mb"):
        figures.add(name, measured[name], "exact", NOT_NEGATIVE)
    figures.details["machine"] = machine = measured["machine"]
    figures.assumptions += [
        f"The figures are those of the machine that ran the check ({machine}), under its load at the time.",
        "Runs are taken as independent. Latency includes the call from Python; memory is the rise in resident memory.",
        "The time to load and the memory are measured once, and are judged as they were seen.",
    ]
    steps = Series("step", "", list(curve), CURVE_LEVELS.tolist())
    figures.plots.append(Plot("Latency", [steps], "milliseconds", "share of runs", log_x=True))
    return figures


def _rows(subject: Subject, table: DataTable | None, runs: int, context: Context) -> Floats:
    if table is not None:
        return input_rows(table, subject.model, context, [table.find(*LABEL_NAMES)])[:runs]
    ranges = zip(subject.inputs.ranges(context.domain), subject.inputs.means, subject.inputs.stds, strict=True)
    low, high = np.array([ends or (mean, mean + std) for ends, mean, std in ranges], dtype=np.float64).T
    return subject.inputs.codings.nearest(
        np.random.default_rng(context.options.seed).uniform(low, high, (ROWS, len(low)))
    )


KIND = Kind(Settings, assess, timed=True, measures_domain=True)
