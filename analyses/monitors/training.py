"""Makes a monitor from a design: learns its detector from healthy runs, or adopts one that was trained elsewhere."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.judging.finding import Finding, Open
from analyses.monitors.baseline import in_port_order
from analyses.monitors.design import Design, Imported
from analyses.monitors.examples import Examples
from analyses.monitors.export import Sketch
from analyses.monitors.manifest import Detector, Manifest
from analyses.monitors.monitor import SCORE, Monitor, all_zero, standing_still
from analyses.monitors.quality import CLAUSE, add_description, add_quality, baseline_errors
from analyses.monitors.runs import Run, Windows, sliding
from encoders.model import Model, load_model
from specs.errors import InputError
from specs.plan.models import Variable

HELD_OUT = 0.25  # of the runs
GAP_PERIODS = 1.5
FEWEST_WINDOWS = 20
MOST_VALUES = 50_000_000  # features of all training windows together
PROBABILITY_TOLERANCE = 1e-3


def outline(design: Design, context: Context) -> Monitor:
    """The monitor that a design describes, as yet without a model."""
    with context.at("baseline"):
        watched = load_model(context.source(design.baseline))
    design = _in_port_order(design, watched)
    samples = max(watched.input_count // sum(variable.size for variable in design.inputs), 1)
    window = design.window or samples
    if window < samples:
        raise context.error(f"the baseline reads {samples} samples, so the window needs at least as many", "window")
    method = "imported" if design.imported else design.method or ("forecaster" if window > 1 else "autoencoder")
    usual = [] if method == "forecaster" else list(watched.output_names)
    detector = Detector(
        name=design.name,
        method=method,
        gives="score",
        signals=design.signals or [],
        context=design.context,
        tensors=usual if design.tensors is None else design.tensors,
    )
    outputs = design.outputs or [Variable(name=f"Y_{index}") for index in range(watched.output_count)]
    manifest = Manifest(
        inputs=design.inputs, outputs=outputs, truth=design.truth or [], window=window, detectors=[detector]
    )
    monitor = Monitor(manifest, watched, {})
    if clash := set(monitor.baseline.outputs.names).intersection([*monitor.columns, *manifest.truth]):
        raise context.error(f"'{min(clash)}' names both a column and an output", "outputs")
    if design.truth and len(design.truth) != watched.output_count:
        raise context.error(f"expected a column for each of the baseline's {watched.output_count} outputs", "truth")
    if design.estimates and len(detector.signals) != watched.output_count:
        raise context.error(f"the baseline has {watched.output_count} outputs, not one for each signal", "estimates")
    return monitor


def _in_port_order(design: Design, watched: Model) -> Design:
    """The truth, and the signals that the outputs estimate, stay with their outputs."""
    inputs, outputs = in_port_order(design.inputs, watched.inputs), in_port_order(design.outputs or [], watched.outputs)
    listed = [name for variable in design.outputs or [] for name in variable.names]
    order = [listed.index(name) for variable in outputs for name in variable.names]

    def with_outputs(columns: list[str] | None) -> list[str] | None:
        return [columns[index] for index in order] if columns and len(columns) == len(order) else columns

    columns = [name for variable in design.inputs for name in variable.names]
    signals = design.signals or [name for name in columns if name not in design.context] or columns
    changes = {"inputs": inputs, "outputs": outputs, "truth": with_outputs(design.truth)}
    return design.model_copy(update=changes | {"signals": with_outputs(signals) if design.estimates else signals})


def train(design: Design, monitor: Monitor, runs: Sequence[Run], context: Context) -> tuple[Monitor, Finding]:
    """`monitor` is the design's outline. The finding describes the result on the runs that were held out."""
    monitor = _with_habits(monitor.with_units_of(runs), runs, design.max_gap)
    if design.imported:
        with context.at("imported"):
            source = load_model(context.source(design.imported.path))
            monitor, held_out = _adopted(monitor, source, design.imported, runs), list(runs)
    else:
        usable = [run for run in runs if monitor.complete(run).any()]
        fitting, held_out = split(usable, context.options.seed)
        with context.at():
            monitor = _learnt(monitor, design, examples_of(monitor, fitting, held_out, design), context.options.seed)
        monitor = monitor.changed(training=[monitor.digest(run) for run in runs])
    figures = Figures()
    figures.add_count("runs", len(runs))
    figures.add_count("held_out_runs", len(held_out))
    add_description(figures, monitor)
    add_quality(figures, monitor, held_out)
    headline = ["parameters", "balanced_accuracy", "pcc", "median_score"]
    finding = figures.finding(None, CLAUSE, monitor.detectors[0].method, headline)
    finding.grounds.append(Open("It needs calibrating before it can raise alarms."))
    finding.seed = context.options.seed
    return monitor, finding


def split(runs: Sequence[Run], seed: int) -> tuple[list[Run], list[Run]]:
    """Whole runs are held out, since overlapping windows leak. Of a single run, the end is."""
    if len(runs) == 1:
        cut = round(len(runs[0]) * (1 - HELD_OUT))
        return [runs[0][:cut]], [runs[0][cut:]]
    held = set(np.random.default_rng(seed).permutation(len(runs))[: max(round(len(runs) * HELD_OUT), 1)].tolist())
    return [run for index, run in enumerate(runs) if index not in held], [runs[index] for index in sorted(held)]


def examples_of(monitor: Monitor, fitting: Sequence[Run], held_out: Sequence[Run], design: Design) -> Examples:
    runs, detector = [*fitting, *held_out], monitor.detectors[0]
    complete = Windows.of(runs, [monitor.complete(run) for run in runs], monitor.window)
    numbers = complete.numbers
    learning = numbers < len(fitting)
    if learning.sum() < FEWEST_WINDOWS or learning.all():
        raise InputError(
            f"the runs have too few complete windows of {monitor.window} samples: {learning.sum()} to learn from, "
            f"where {FEWEST_WINDOWS} are the least, and {(~learning).sum()} to hold out"
        )
    if (size := len(numbers) * len(monitor.labels(detector))) > MOST_VALUES:
        raise InputError(f"the windows have {size:,} values, and the limit is {MOST_VALUES:,}; use fewer runs")
    windows = complete.values()
    features = monitor.features(detector, windows, monitor.seen_tensors(windows))
    errors = baseline_errors(monitor, windows, runs[0].columns) if design.truth else np.zeros(len(windows))
    if not (np.abs(features).max() < np.finfo(np.float32).max and np.isfinite(errors).all()):
        raise InputError("a training window has a feature or an output of the baseline that float32 cannot hold")
    paired = design.estimates and detector.tensors[: len(names := monitor.watched.output_names)] == list(names)
    shape = monitor.window, len(detector.signals), monitor.window * len(detector.context)
    return Examples(features, errors, numbers, learning, *shape, paired)


def _with_habits(monitor: Monitor, runs: Sequence[Run], max_gap: float | None) -> Monitor:
    """Notes the sample period, and what the signals never do."""
    steps = np.concatenate([np.empty(0), *(np.diff(run.time) for run in runs if run.timed)])
    period = float(np.median(steps)) if len(steps) else None
    if period and max_gap and max_gap <= period:
        raise InputError(f"max_gap must be longer than the sample period of {period:g} s")
    still = [standing_still(sliding(run.take(monitor.signals), monitor.window)).any(axis=0) for run in runs]
    lively = [name for name, stood in zip(monitor.signals, np.any(still, axis=0), strict=True) if not stood]
    never_zero = not any(all_zero(run.take(monitor.signals)).any() for run in runs)
    max_gap = period and (max_gap or GAP_PERIODS * period)
    return monitor.changed(period=period, max_gap=max_gap, lively=lively, never_zero=never_zero)


def _learnt(monitor: Monitor, design: Design, examples: Examples, seed: int) -> Monitor:
    from threadpoolctl import threadpool_limits

    from analyses.monitors.methods import METHODS, Effort

    sketch, detector = Sketch.blank(examples.width), monitor.detectors[0]
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations|Got `batch_size`")
        learnt = METHODS[detector.method](sketch, examples, Effort(seed, design.epochs, design.bands))
    labels = monitor.labels(detector)
    parts = _band_names(learnt.edges) if learnt.edges else [labels[index] for index in learnt.reconstructed]
    return _finished(monitor, sketch, gives=learnt.gives, parts=parts, edges=learnt.edges)


def _adopted(monitor: Monitor, source: Model, imported: Imported, runs: Sequence[Run]) -> Monitor:
    detector = monitor.detectors[0]
    labels, count = monitor.labels(detector), source.output_count
    if source.input_count != len(labels):
        cause = f"it takes {source.input_count} values, and the design has {len(labels)} features"
        raise InputError(f"{cause}: {', '.join(labels[:3])}, ..., {labels[-1]}", source.name)
    if SCORE in source.output_names:
        raise InputError("it comes from a monitor file; use that file as it is", source.name)
    expected = {"score": 1, "reconstruction": len(labels), "probabilities": max(len(imported.edges) + 1, 2)}
    if count != expected[imported.gives]:
        advice = "; `edges` needs one entry fewer than there are bands" if imported.gives == "probabilities" else ""
        raise InputError(f"it gives {count} values, and {expected[imported.gives]} are expected{advice}", source.name)
    if imported.edges != sorted(set(imported.edges)):
        raise InputError("the edges of the bands must increase")
    sketch, parts = Sketch.extending(source), []
    given = sketch.node("Concat", *(sketch.node("Flatten", name) for name in source.output_names), axis=1)
    if imported.gives == "score":
        sketch.node("Identity", given, name=SCORE)
    elif imported.gives == "reconstruction":
        features = sketch.node("Concat", *(sketch.node("Flatten", port.name) for port in source.inputs), axis=1)
        sketch.root_mean_square(sketch.node("Sub", features, given), count)
        parts = labels
    else:
        _require_probabilities(monitor, source, runs)
        sketch.expected_band(given, count)
        parts = _band_names(imported.edges) if imported.edges else ["low error", "high error"]
    return _finished(monitor, sketch, gives=imported.gives, parts=parts, edges=imported.edges)


def _require_probabilities(monitor: Monitor, source: Model, runs: Sequence[Run]) -> None:
    for run in runs:
        windows = sliding(run.values, monitor.window)[np.flatnonzero(monitor.complete(run))[:FEWEST_WINDOWS]]
        if len(windows):
            given = source.run(monitor.features(monitor.detectors[0], windows, monitor.seen_tensors(windows)))
            if (given < 0).any() or (np.abs(given.sum(axis=1) - 1) > PROBABILITY_TOLERANCE).any():
                raise InputError("its outputs are not probabilities; export it with its softmax", source.name)


def _band_names(edges: Sequence[float]) -> list[str]:
    return [*(f"≤ {edge:.4g}" for edge in edges), f"> {edges[-1]:.4g}"]


def _finished(monitor: Monitor, sketch: Sketch, **facts: object) -> Monitor:
    detector = monitor.detectors[0].model_copy(update={"parameters": sketch.parameters, **facts})
    return replace(monitor.changed(detectors=[detector]), models={detector.name: sketch.model()})
