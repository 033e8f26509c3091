"""The `attribution` check: which inputs a model's answers rest on."""

import math
from typing import Literal

import numpy as np

from analyses import intervals
from analyses.binding.codings import number_for
from analyses.binding.labels import Codes
from analyses.context import Context
from analyses.evaluation.attributions import attribute
from analyses.evaluation.classification import share
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, estimates, limits_on
from analyses.evaluation.probe import Probe
from analyses.evaluation.settings import AttributionMethod, ExplanationSettings
from analyses.evidence import Plot, Series, Table
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.models import Category

INPUTS_DRAWN = 15
INPUTS_LISTED = 200
REMOVED_SHARE = 0.2
LARGEST_MAP = 128


class Settings(ExplanationSettings):
    """Each input's share of a model's attributions. A classifier's predicted class is explained unless one is named."""

    method: AttributionMethod = "integrated_gradients"
    baseline: Literal["mean"] | dict[str, Category] = "mean"
    """What stands for an absent input: its mean in the data, or its commonest category; or a value by name."""


def assess(settings: Settings, context: Context) -> Finding:
    probe = Probe(settings, context)
    subject, figures = probe.subject, probe.figures()
    if probe.output is None and not subject.model.scores:
        raise context.error(f"say which `output` to explain: {', '.join(subject.outputs.names[:12])}")
    if probe.output is not None:
        targets = np.full(len(probe.rows), probe.output)
    else:
        targets = subject.model.decisions(probe.rows) if subject.model.label else subject.run(probe.rows).argmax(axis=1)
    baseline, codings = np.nanmean(probe.data, axis=0), subject.inputs.codings
    for index in (index for index, coding in codings.items() if coding.is_category):
        levels, counts = np.unique(probe.data[:, index], return_counts=True)
        baseline[index] = levels[counts.argmax()]
    if settings.method != "shap" and (np.isnan(probe.data).any() or any(each.labels for each in codings.values())):
        raise context.error("text and missing values have no slopes; use `method: shap`", "method")
    for name, value in ({} if settings.baseline == "mean" else settings.baseline).items():
        for index in subject.input_indices(name, "baseline"):
            with context.at("baseline"):
                number = number_for(subject.inputs, index, value)
            baseline[index] = np.nan if number is None else number

    to_tensor = subject.inputs.to_tensor
    values = attribute(subject.onnx, to_tensor(probe.rows), targets, settings.method, to_tensor(baseline), probe.seed)
    if settings.method == "saliency":
        # A slope depends on its input's unit. Times the input's spread, slopes can be compared.
        values *= to_tensor(probe.data).std(axis=0)
    if not np.isfinite(values).all():
        raise context.error("the attributions are undefined on some rows; choose another `baseline` or `method`")
    sizes = np.abs(values)
    with context.at("require"):
        limits = limits_on(settings.require)
    ranked = _add_shares(figures, sizes, probe, limits)
    _add_faithfulness(figures, sizes, targets, baseline, probe)
    figures.plots += _maps(values, probe)
    figures.details["explained"] = (
        "the predicted class" if probe.output is None else subject.outputs.names[probe.output]
    )
    finding = conclude(figures, settings, context, "Annex B", settings.method.replace("_", " "), ranked[:3])
    finding.seed = probe.seed
    return finding


def _add_shares(figures: Figures, sizes: Floats, probe: Probe, limits: dict[str, list[float]]) -> list[str]:
    """`share.NAME` is an input's part of all absolute attribution. Returns the figures from the largest down."""
    inputs, totals = probe.subject.inputs, sizes.sum(axis=1)
    parts = dict(zip(inputs.names, sizes.T, strict=True))
    varying = dict(zip(inputs.names, np.ptp(np.nan_to_num(probe.rows), axis=0) > 0, strict=True))
    for group in set(inputs.groups) - set(inputs.names):
        members = np.array(inputs.groups) == group
        parts[group], varying[group] = sizes[:, members].sum(axis=1), np.ptp(probe.rows[:, members], axis=0).any()
    step = 1 / intervals.independent_units(len(sizes), probe.groups)
    for name in sorted(parts):
        value, ends = parts[name].sum() / totals.sum() if totals.any() else math.nan, (0.0, 1.0)
        if totals.any() and varying[name]:  # an input that never varies has had no chance to matter
            influence, steps = (parts[name] - value * totals) / totals.mean(), (value * step, (1 - value) * step)
            ends = intervals.clipped(intervals.around(value, influence, probe.groups, steps, figures.confidence))
        alone = all(name in each for each in zip(inputs.names, inputs.groups, strict=True))  # it has all there is
        figures.add(f"share.{name}", value, ends, (float(alone), 1), on_request=len(parts) > INPUTS_DRAWN)
    ranked = sorted(inputs.names, key=lambda name: -parts[name].sum())[:INPUTS_LISTED]
    rows = {name: figures.row(f"share.{name}") for name in ranked}
    figures.tables.append(
        Table("Share of attribution", ["input", "share", "low", "high"], [[name, *rows[name]] for name in ranked])
    )
    marks = [(name, limit) for name in parts for limit in limits.get(f"share.{name}", ())]
    drawn = [*ranked[:INPUTS_DRAWN], *(name for name, _ in marks)]
    series = [estimates("", {name: figures.row(f"share.{name}") for name in drawn}, "bar")]
    if marks:  # not a line, which would seem to limit the other inputs too
        series.append(Series("scatter", "limit", [x for x, _ in marks], [y for _, y in marks], tone="unknown"))
    figures.plots.append(Plot("Share of attribution", series, "input", "share"))
    return [f"share.{name}" for name in ranked]


def _add_faithfulness(figures: Figures, sizes: Floats, targets: Codes, baseline: Floats, probe: Probe) -> None:
    """How often removing the inputs that are said to matter most moves the output more than removing the least."""
    order, count = np.argsort(sizes, axis=1, kind="stable"), math.ceil(REMOVED_SHARE * sizes.shape[1])
    rows = np.arange(len(sizes))

    def output_without(removed: Codes) -> Floats:
        changed = probe.rows.copy()
        changed[rows[:, None], removed] = baseline[removed]
        return probe.subject.run(changed)[rows, targets]

    if sizes.shape[1] > 1:
        whole, most, least = map(output_without, (order[:, :0], order[:, -count:], order[:, :count]))
        figures.add_share(
            "faithfulness", *share(np.abs(most - whole) > np.abs(least - whole), probe.groups, figures.confidence)
        )


def _maps(values: Floats, probe: Probe) -> list[Plot]:
    """For an image, sums over its channels, which are its shortest axis."""
    shape = [length for length in probe.subject.onnx.inputs[0].shape if length > 1]
    if len(shape) not in (2, 3) or math.prod(shape) != values.shape[1]:
        return []
    plots = []
    for title, flat in (
        ("An input", probe.rows[0]),
        ("Its attributions", values[0]),
        ("Mean absolute attribution", np.abs(values).mean(axis=0)),
    ):
        image = flat.reshape(shape).sum(axis=int(np.argmin(shape))) if len(shape) == 3 else flat.reshape(shape)
        step = math.ceil(max(image.shape) / LARGEST_MAP)
        down, across = (np.arange(0, length, step) for length in image.shape)
        pooled = np.add.reduceat(np.add.reduceat(image, down, axis=0), across, axis=1)
        plots.append(Plot(title, [Series("heatmap", "", across.tolist(), down.tolist(), cells=pooled.tolist())]))
    return plots


KIND = Kind(Settings, assess)
