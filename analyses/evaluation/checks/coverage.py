"""The `coverage` check: how often a model's prediction intervals or sets hold the truth, and how large they are."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from analyses import conformal, intervals
from analyses.binding.columns import category_names
from analyses.binding.labels import Codes
from analyses.context import Context
from analyses.evaluation.classification import share
from analyses.evaluation.figures import Figures
from analyses.evaluation.overlap import shared_rows
from analyses.evaluation.predictions import Classified, Predictions, among
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import PredictionSettings, SliceSettings
from analyses.evaluation.slices import conclude_with_slices
from analyses.evidence import Plot, Series
from analyses.judging.finding import Finding, Open
from analyses.judging.statistic import ANY_NUMBER, NOT_NEGATIVE
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import File, Share
from specs.tables.table import category_name

ROWS_DRAWN = 100


class Settings(SliceSettings, PredictionSettings):
    """Measures given intervals or sets, or makes new ones by split-conformal calibration and measures those."""

    lower: str | None = None
    """The column with each interval's lower end or, with a `model`, the output."""
    upper: str | None = None
    sets: str | None = None
    """The column with each row's set of classes, such as `cat;dog`."""
    calibration: File | None = None
    """Other data of the same form, which the model was not trained on, to calibrate intervals or sets with."""
    level: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """The coverage that the calibration aims at."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.lower is None) != (self.upper is None) or (self.calibration is None) != (self.level is None):
            raise ValueError("give `lower` with `upper`, and `calibration` with `level`")
        if (self.sets is None) != bool(self.lower or self.calibration) or (self.sets and self.model):
            raise ValueError("give `lower` and `upper`, or saved `sets`, or a `calibration` to make either")
        if self.calibration and self.labels:
            raise ValueError("with a `calibration`, both tables need their labels as a column, and not as `labels`")
        return self


@dataclass(frozen=True)
class Ranges:
    """Intervals that can be widened by a margin. From a point, that is the usual score; from quantiles, it is CQR's."""

    truth: Floats
    lower: Floats
    upper: Floats

    @property
    def scores(self) -> Floats:
        return np.maximum(self.lower - self.truth, self.truth - self.upper)

    def sizes(self, margin: float) -> Floats:
        return np.maximum(self.upper - self.lower + 2 * margin, 0)


@dataclass(frozen=True)
class Sets:
    """The classes whose probability is at least 1 - margin: Sadinle's least ambiguous sets (LAC)."""

    truth: Codes
    doubts: Floats  # [rows, classes]: 1 - probability

    @property
    def scores(self) -> Floats:
        return self.doubts[np.arange(len(self.truth)), self.truth]

    def sizes(self, margin: float) -> Floats:
        return (self.doubts <= margin).sum(axis=1).astype(float)


def assess(settings: Settings, context: Context) -> Finding:
    sample, regions = _read(settings, context, "data")
    groups, margin, barred = among(sample.groups, sample.kept), 0.0, []
    if settings.calibration is not None and settings.level is not None:
        other, known = _read(settings.model_copy(update={"data": settings.calibration}), context, "calibration")
        rows = other.independent_rows(np.random.default_rng(context.options.seed))
        with context.at("calibration"):
            scores = known.scores[np.searchsorted(np.flatnonzero(other.kept), rows)]
            margin = conformal.upper_threshold(scores, 1 - settings.level, unit="independent calibration rows")
        barred = shared_rows(sample, other, *([each.scores, each.truth.astype(float)] for each in (regions, known)))
    covered, sizes = regions.scores <= margin, regions.sizes(margin)
    if settings.sets:  # other predictions were looked at as they were read
        sample.refuse_unnamed_group(covered, settings.slices or ())
    size, limits = (
        ("width", NOT_NEGATIVE) if isinstance(regions, Ranges) else ("set_size", (0, regions.doubts.shape[1]))
    )

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        ties = among(groups, rows)
        figures = sample.figures(len(rows), ties, confidence)
        figures.add_share("coverage", *share(covered[rows], ties, confidence))
        figures.add(size, sizes[rows].mean(), intervals.skewed_mean(sizes[rows], ties, confidence, limits), limits)
        if isinstance(regions, Sets):
            figures.add_share("single_class", *share(sizes[rows] == 1, ties, confidence))
            figures.add_share("empty", *share(sizes[rows] == 0, ties, confidence))
        return figures

    figures = measured(np.arange(len(covered)), settings.confidence)
    figures.plots.append(_plot(regions, margin, covered))
    if settings.calibration is not None:
        name, value = ("margin", margin) if isinstance(regions, Ranges) else ("least_probability", 1 - margin)
        figures.add(name, value, "exact", ANY_NUMBER)
        figures.assumptions.append("The figures are for this one calibration. Its level holds on average over many.")
    method = "split-conformal prediction" if settings.calibration else "coverage of prediction intervals or sets"
    finding = conclude_with_slices(figures, settings, sample, measured, "Annex A", method, ["coverage", size])
    finding.seed = context.options.seed if settings.calibration else None
    if isinstance(regions, Sets) and (sizes == limits[1]).all():
        barred.append(Open("Every set holds every class, so a pass would be vacuous."))
    finding.grounds += barred if finding.required else []
    return finding


def _read(settings: Settings, context: Context, role: str) -> tuple[LabelledSample, Ranges | Sets]:
    """Of the rows that count."""
    others = [*(settings.slices or ()), *([] if settings.model else filter(None, [settings.lower, settings.upper]))]

    def predicted(**changes: Any) -> tuple[LabelledSample, Predictions]:
        sample = LabelledSample(settings.model_copy(update=changes), context, others, role=role)
        return sample, sample.predictions()

    if settings.sets:
        sample = LabelledSample(settings.model_copy(update={"predicted": [settings.sets]}), context, others)
        return sample, _saved_sets(sample, settings.sets)
    if settings.lower and settings.upper:
        key = "output" if settings.model else "predicted"
        (_, low), (sample, high) = (
            predicted(task="regression", **{key: [end]}) for end in (settings.lower, settings.upper)
        )
        context.bind(sample.role, **{key: f"{settings.lower} to {settings.upper}"})
    else:
        sample, low = _, high = predicted()
    if isinstance(low, Classified):
        if low.probabilities is None:
            raise context.error("sets are made from a probability or a logit for every class", "calibration")
        return sample, Sets(low.truth, 1 - low.probabilities)
    if len(low.outputs) > 1:
        raise context.error("intervals are measured for one output at a time; name it with `output` or `predicted`")
    if (low.predicted > high.predicted).mean() > 1 / 2:
        raise context.error("on most rows, `lower` is above `upper`", "lower")
    return sample, Ranges(low.truth[:, 0], low.predicted[:, 0], high.predicted[:, 0])


def _saved_sets(sample: LabelledSample, column: str) -> Sets:
    """A cell lists classes as `cat;dog`, `cat|dog` or `['cat', 'dog']`. A wide column has a flag for each."""
    table, truth, classes = sample.table, sample.truth, sample.settings.classes
    labels = category_names(truth.table, truth.columns[0])[sample.kept].tolist()
    if table.width(column) > 1:
        flags = table.matrix([column])[sample.kept]
        names = list(map(category_name, classes or map(str, range(flags.shape[1]))))
        if len(names) != flags.shape[1] or not np.isin(flags, (0, 1)).all():
            raise table.error("expected a 0 or a 1 for each of the `classes`", column=column)
    else:
        cells, codes = table.distinct(column)
        members = [
            {category_name(part.strip(" '\"")) for part in re.split(r"[;|,\[\]{}]", cell)} - {""} for cell in cells
        ]
        names = list(map(category_name, classes)) if classes else sorted(set(labels))
        if unknown := sorted(set().union(*members).difference(names)):
            cause = (
                f"a set has '{unknown[0]}', which is no true label; part classes with ';', and list all as `classes`"
            )
            raise table.error(cause, column=column)
        flags = np.array([[name in each for name in names] for each in members])[codes[sample.kept]]
    positions = {name: at for at, name in enumerate(names) if name}
    if unknown := sorted(set(labels) - positions.keys()):
        raise truth.table.error(f"unknown label '{unknown[0]}'; list all `classes`", column=truth.columns[0])
    sample.context.bind(sample.role, rows=len(labels), label=truth.columns[0], sets=table.column(column))
    return Sets(np.array([positions[label] for label in labels]), 1 - flags.astype(float))


def _plot(regions: Ranges | Sets, margin: float, covered: NDArray[np.bool_]) -> Plot:
    if isinstance(regions, Sets):
        sizes, counts = np.unique(regions.sizes(margin).astype(int), return_counts=True)
        bars = Series("bar", "", list(map(str, sizes)), (counts / counts.sum()).tolist())
        return Plot("Sizes of the sets", [bars], "classes in the set", "share of rows")
    order = np.lexsort((regions.truth, regions.lower + regions.upper))
    rows = order[np.unique(np.linspace(0, len(order) - 1, ROWS_DRAWN).astype(int))]
    places, ends = np.arange(len(rows), dtype=float), (regions.lower[rows] - margin, regions.upper[rows] + margin)
    series = [Series("band", "interval", places.tolist(), low=ends[0].tolist(), high=ends[1].tolist())]
    for label, chosen in (("covered", covered[rows]), ("missed", ~covered[rows])):
        points = places[chosen].tolist(), regions.truth[rows][chosen].tolist()
        series.append(Series("scatter", label, *points, tone="good" if label == "covered" else "bad"))
    return Plot("Intervals and true values", series, "rows, by the middle of their interval", "value")


KIND = Kind(Settings, assess)
