"""The `resources` check: a model's latency and memory on onnxruntime, on this machine."""

import math
import platform

import numpy as np
from pydantic import Field

from analyses import intervals
from analyses.binding.columns import LABEL_NAMES
from analyses.binding.model_inputs import input_rows
from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.sample import load_table
from analyses.evaluation.settings import JudgedSettings
from analyses.evaluation.subject import Subject
from analyses.evaluation.timing import time_apart
from analyses.evidence import Plot, Record, Series
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import File

ROWS = 32
LATENCIES = {"latency_ms": 0.5, "latency_p95_ms": 0.95, "latency_p99_ms": 0.99}
MEGABYTE = 10**6


class Settings(JudgedSettings):
    """One row at a time on one thread. The runs end early at the requirement's timeout."""

    model: str | None = None
    data: File | None = None
    """Rows to run. By default, random points of the domain."""
    runs: int = Field(1000, ge=2, le=10_000_000)


def check(settings: Settings, context: Context) -> Record:
    subject = Subject(context, settings.model)
    rows = subject.inputs.to_tensor(_rows(subject, settings, context))
    timing = time_apart(subject.onnx, rows, settings.runs, context.options.timeout or math.inf)
    figures, latencies = Figures(settings.confidence), timing.seconds * 1000
    figures.add("n", len(latencies))
    for name, level in LATENCIES.items():
        ends = intervals.quantile(latencies, level, confidence=settings.confidence)
        figures.add(name, np.quantile(latencies, level), intervals.clipped(ends, 0, math.inf))
    figures.add("latency_max_ms", latencies.max(), (latencies.max(), math.inf))
    figures.add("load_ms", timing.load_seconds * 1000)
    figures.add("memory_mb", timing.memory_bytes / MEGABYTE)
    figures.add("model_mb", sum(map(len, [subject.onnx.content, *subject.onnx.side_files.values()])) / MEGABYTE)
    figures.details["machine"] = machine = f"{platform.system()} on {platform.machine()}"
    figures.assumptions += [
        f"The figures are those of the machine that ran the check ({machine}), under its load at the time.",
        "Runs are taken as independent. Latency includes the call from Python; memory is the rise in resident memory.",
    ]
    levels = np.linspace(0, 1, 201)
    curve = Series("step", "", np.quantile(latencies, levels).tolist(), levels.tolist())
    figures.plots.append(Plot("Latency", [curve], "milliseconds", "share of runs", log_x=True))
    with context.at("require"):
        return figures.record(
            settings.require, "Annex C", "latency and memory on onnxruntime", [*LATENCIES, "memory_mb"]
        )


def _rows(subject: Subject, settings: Settings, context: Context) -> Floats:
    if settings.data is not None:
        table = load_table(context, settings.data)
        return input_rows(table, subject.model, context, [table.find(*LABEL_NAMES)])[: settings.runs]
    ranges = zip(subject.inputs.ranges(context.domain), subject.inputs.means, subject.inputs.stds, strict=True)
    low, high = np.array([ends or (mean, mean + std) for ends, mean, std in ranges], dtype=np.float64).T
    return np.random.default_rng(context.options.seed).uniform(low, high, (ROWS, len(low)))


KIND = Kind(Settings, check, timed=True, measures_domain=True)
