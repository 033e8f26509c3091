"""Run-time monitors: training, calibration, assessment, proofs and use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from analyses.binding.logs import Layout
from analyses.context import Context, with_files
from analyses.evidence import Record
from analyses.judging.judge import judge
from analyses.monitors import storage
from analyses.monitors.checks.base import RunSettings, calibrated, load_runs
from analyses.monitors.monitor import Monitor
from analyses.monitors.runs import Run
from encoders.network import Arithmetic
from specs.errors import InputError
from specs.files import FilePath, read_bytes
from specs.plan.document import LARGEST_DOCUMENT, Places, validate
from specs.plan.options import RunOptions
from specs.plan.yaml_reader import parse_yaml
from workbench.api.check import check, check_from_call
from workbench.api.keywords import (
    Amounts,
    Certificates,
    Method,
    ModelOrDeclaration,
    Names,
    Number,
    OnEvent,
    Ranges,
    Runs,
    Variables,
    chosen_arguments,
    takes,
)

RUN_SETTINGS = "analyses.monitors.checks.base:RunSettings"


@takes("analyses.monitors.design:Design", RUN_SETTINGS)
def train_monitor(
    design: FilePath | Mapping[str, Any],
    runs: Runs,
    save: FilePath,
    *,
    seed: int = 0,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
    baseline: ModelOrDeclaration = None,
    inputs: Variables | None = None,
    outputs: Variables | None = None,
    truth: Names | None = None,
    estimates: bool | None = None,
    window: int | None = None,
    signals: Names | None = None,
    context: Sequence[str] | None = None,
    tensors: Sequence[str] | None = None,
    max_gap: float | None = None,
    name: str | None = None,
    method: str | None = None,
    bands: int | None = None,
    epochs: int | None = None,
    imported: Mapping[str, Any] | None = None,
) -> Record:
    """Learn a monitor from healthy runs, or import one, and write it to `save`. It has no thresholds yet.

    `design` is a YAML file or a mapping. Each keyword from `baseline` on, if given, replaces that key of the design.
    Runs are paths, patterns, folders, data frames, mappings of name to array, or lists of these.
    """
    keywords = chosen_arguments(train_monitor, locals())
    from analyses.monitors.design import Design
    from analyses.monitors.training import outline, train

    changes = {name: value for name, value in keywords.items() if name in Design.model_fields}
    storage.require_replaceable(save)
    if isinstance(design, Mapping):
        data, places, folder = dict(design), Places(), Path()
    else:
        data, places = parse_yaml(read_bytes(design, LARGEST_DOCUMENT), design)
        folder = Path(design).parent
    settings = validate(Design, data | changes if isinstance(data, dict) else data, places)
    designed = Context(options=validate(RunOptions, {"seed": seed}, Places()), folder=folder, places=places)
    monitor, logs = outline(settings, designed), Context()
    healthy = _read_logs(runs, monitor, monitor.manifest.truth, Layout(time, run, time_unit, period), logs)
    monitor, finding = train(settings, monitor, healthy, designed)
    storage.save(monitor, save)
    return with_files(judge(finding), designed, logs)


@takes("analyses.monitors.calibration:Rule", RUN_SETTINGS)
def calibrate_monitor(
    monitor: FilePath | Sequence[FilePath],
    runs: Runs,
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
    from analyses.monitors.calibration import Rule, calibrate, combined

    paths = [monitor] if isinstance(monitor, str | PathLike) else list(monitor)
    if save is None and len(paths) != 1:
        raise InputError("say where to save the combined monitor")
    rule = validate(Rule, {"alpha": alpha, "span": span, "two_sided": two_sided, "percentile": percentile}, Places())
    joined, context = combined([storage.load(path) for path in paths]), Context()
    healthy = _read_logs(runs, joined, [], Layout(time, run, time_unit, period), context)
    joined, finding = calibrate(joined, healthy, rule)
    storage.save(joined, save or paths[0])
    return with_files(judge(finding), context)


@takes("monitor")
def assess_monitor(
    monitor: FilePath,
    runs: Runs,
    *,
    faults: Sequence[str | Mapping[str, Any]] = ("zero", "dropout", "outlier"),
    positions: int = 500,
    require: str | None = None,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
    seed: int = 0,
) -> Record:
    """Inject faults into healthy runs, and measure detection, false alarms and delay."""
    return check_from_call(assess_monitor, locals())


@takes("monitor_stability", "monitor_detection", "monitor_safety")
def verify_monitor(
    monitor: FilePath,
    runs: Runs,
    prove: Literal["stability", "detection", "safety"],
    *,
    domain: Ranges | None = None,
    windows: int = 20,
    at_least: Number = 1.0,
    noise: Amounts | None = None,
    signals: Names | None = None,
    size: Number | None = None,
    up_to: Number | None = None,
    samples: int = 1,
    given: str | None = None,
    then: str | None = None,
    fault: Amounts | None = None,
    alarms_at_most: Number = 0.1,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
    method: Method = "auto",
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Prove that noise keeps the decision, that large faults alarm, or that silence means safety.

    `stability` needs `noise`. `detection` needs `size` and `up_to`, and takes `signals`, `samples` and `noise`.
    `safety` needs `then`, and takes `given`, `fault`, `samples`, `noise` and `alarms_at_most`.
    """
    return check_from_call(verify_monitor, locals() | {"prove": None}, f"monitor_{prove}")


@takes("monitor_run")
def monitor(
    monitor: FilePath,
    runs: Runs = None,
    *,
    formula: str | None = None,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
    stream: Iterable[str] | None = None,
    on_event: OnEvent = lambda event: None,
    windows: bool = False,
) -> Record:
    """Check that the monitor is silent on `runs` or a `stream` of lines, or else that an STL `formula` holds.

    `on_event` gets a stream's events as they happen, and with `windows` each window's scores too.
    """
    from analyses.monitors.running import check_stream

    layout = Layout(time, run, time_unit, period)
    if stream is None:
        return check("monitor_run", {"monitor": monitor, "runs": runs, "formula": formula, **asdict(layout)})
    if runs is not None or run:
        raise InputError("a stream is one run: it takes no other runs and no run column")
    context = Context(used={str(monitor): Path(monitor)})
    finding = check_stream(context, calibrated(monitor), stream, layout, formula, on_event, windows=windows)
    return with_files(judge(finding), context)


def _read_logs(runs: Runs, monitor: Monitor, others: Sequence[str], layout: Layout, context: Context) -> list[Run]:
    settings = validate(RunSettings, {"runs": runs, **asdict(layout)}, Places())
    return load_runs(settings, context, [*monitor.columns, *others], monitor.needs)
