"""The `out_of_distribution` check: whether a score tells unfamiliar inputs from familiar ones."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from analyses import conformal, intervals
from analyses.binding.labels import Codes
from analyses.context import Context
from analyses.evaluation.classification import share
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures
from analyses.evaluation.overlap import shared_rows
from analyses.evaluation.predictions import among
from analyses.evaluation.ranking import rank
from analyses.evaluation.sample import Sample
from analyses.evaluation.scores import as_probabilities, top_label
from analyses.evaluation.settings import DataSettings
from analyses.evaluation.subject import Subject
from analyses.evidence import Plot, Series
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import File, Share
from specs.tables.cells import CellError
from specs.tables.images import ImageTable

MOST_FEATURES = 4096
MOST_NEIGHBOURS = 10_000  # each row is compared with all of them
Scorer = Callable[[Floats], Floats]  # [rows, values] -> [rows], higher for the less familiar


class Settings(DataSettings):
    """Sets a threshold for a rate of false alarms, and measures it on other familiar data and on unfamiliar data."""

    data: File
    """Familiar test data, on which an alarm is false."""
    unfamiliar: File
    """Data that should raise an alarm."""
    calibration: File
    """Other familiar data, which the model was not trained on, to set the threshold with."""
    false_alarms: Annotated[Share, Field(gt=0, lt=1)] = 0.05
    """The rate that the threshold aims at."""
    score: str | None = None
    """The column with a saved score, in place of a model."""
    alarm_when: Literal["high", "low"] = "high"
    """Which end of a saved score is the unfamiliar one."""
    model: str | None = None
    layer: str | None = None
    """A hidden tensor of the model, in which distances are measured."""
    method: Literal["max_probability", "energy", "mahalanobis", "nearest_neighbour"] | None = None
    """The first two read a classifier's scores, the others a `layer`. By default the first that applies."""
    images: File | None = None
    """The folder of the image files that a column of the tables names."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.model or self.layer or self.method) if self.score else self.alarm_when == "low":
            raise ValueError("give either a saved `score` with `alarm_when`, or a model with its `method`")
        if self.method and (self.layer is None) != (self.method in ("max_probability", "energy")):
            raise ValueError("`mahalanobis` and `nearest_neighbour` need a `layer`, and the other methods take none")
        return self


def assess(settings: Settings, context: Context) -> Finding:
    files = {"calibration": settings.calibration, "data": settings.data, "unfamiliar": settings.unfamiliar}
    known, familiar, unfamiliar = samples = [
        Sample(settings.model_copy(update={"data": file}), context, role=role, images=settings.images)
        for role, file in files.items()
    ]
    subject = None if settings.score else Subject(context, settings.model, known.table)
    values = [_values(settings, subject, sample) for sample in samples]
    barred = shared_rows(familiar, known, [values[1][familiar.kept]], [values[0][known.kept]])
    rng = np.random.default_rng(context.options.seed)
    rows = known.independent_rows(rng)
    method = settings.method or (
        "saved score" if settings.score else "mahalanobis" if settings.layer else "max_probability"
    )
    if settings.layer:  # a row's distance from a fit that it was part of would be too small
        half = (len(rows) + 1) // 2
        count = half if method == "mahalanobis" else min(half, MOST_NEIGHBOURS)
        fitted, rows = np.split(rng.permutation(rows), [count])
        if len(fitted) < 2 or values[0].shape[1] > MOST_FEATURES:
            cause = f"distances need 4 calibration rows or more, and a layer of up to {MOST_FEATURES:,} features"
            raise context.error(cause, "layer")
        scorer = (_mahalanobis if method == "mahalanobis" else _nearest_neighbour)(values[0][fitted])
        values = [scorer(each) for each in values]
    with context.at("calibration"):
        unit = "calibration rows that are left after the fit" if settings.layer else "independent calibration rows"
        threshold = conformal.upper_threshold(values[0][rows], settings.false_alarms, unit=unit)
    usual, unusual = values[1][familiar.kept], values[2][unfamiliar.kept]
    inputs = subject.inputs.names if subject and not isinstance(known.table, ImageTable) else ()
    for sample, scores in ((familiar, usual), (unfamiliar, unusual)):
        sample.refuse_unnamed_group(scores, inputs)

    groups = [among(sample.groups, sample.kept) for sample in (familiar, unfamiliar)]
    figures = familiar.figures(len(usual), groups[0])
    figures.add_count("unfamiliar_n", len(unusual), least=1)
    figures.add_share("detection_rate", *share(unusual > threshold, groups[1], settings.confidence))
    figures.add_share("false_alarm_rate", *share(usual > threshold, groups[0], settings.confidence))
    figures.add("threshold", -threshold if settings.alarm_when == "low" else threshold, "exact")
    _add_ranking(figures, usual, unusual, groups)
    figures.assumptions.append("The detection rate is for this kind of unfamiliar data, and says nothing of another.")
    context.bind(familiar.role, score=settings.score or method, **({"layer": settings.layer} if settings.layer else {}))
    headline = ["detection_rate", "false_alarm_rate", "roc_auc"]
    finding = conclude(figures, settings, context, "7.4", f"out-of-distribution detection ({method})", headline)
    finding.seed = context.options.seed
    if finding.required:
        finding.grounds += barred
        if max(usual.max(), unusual.max()) <= threshold:
            finding.grounds.append(Open("No row raises an alarm, so a pass would be vacuous."))
    return finding


def _values(settings: Settings, subject: Subject | None, sample: Sample) -> Floats:
    """For every row of the table: its score, or with a `layer` its features."""
    from scipy.special import logsumexp

    if subject is None:
        assert settings.score is not None
        return sample.table.numbers(settings.score) * (-1 if settings.alarm_when == "low" else 1)
    if settings.layer:
        return subject.features(sample.table, settings.layer, sample.inputs_for(subject))
    scores, energy = subject.model.scores, settings.method == "energy"
    if scores not in (("logits",) if energy else ("logits", "probabilities")):
        needed = "`outputs: logits`" if energy else "`outputs: logits` or `probabilities`"
        raise sample.context.error(f"this method needs a model with {needed}; otherwise name a `layer`", "method")
    outputs, _ = subject.answers(sample.table, sample.inputs_for(subject))
    if energy:
        return -logsumexp(outputs if outputs.shape[1] > 1 else np.hstack([0 * outputs, outputs]), axis=1)
    try:
        return 1 - top_label(as_probabilities(outputs, scores == "logits"))[0]
    except CellError as error:
        raise sample.table.error(f"in the output of model '{subject.model.name}', {error.cause}", error.row) from None


def _mahalanobis(features: Floats) -> Scorer:
    """From the mean, under Ledoit and Wolf's shrunk covariance. A unit that never fired still counts when it does."""
    from sklearn.covariance import ledoit_wolf

    covariance = ledoit_wolf(features)[0]
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances.clip(0) + 1e-6 * (variances.max() or 1))
    return lambda rows: np.linalg.norm((rows - features.mean(axis=0)) @ whitening, axis=1)


def _nearest_neighbour(features: Floats) -> Scorer:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=1).fit(features)
    return lambda rows: index.kneighbors(rows)[0][:, 0]


def _add_ranking(figures: Figures, usual: Floats, unusual: Floats, groups: list[Codes | None]) -> None:
    sizes = len(usual), len(unusual)
    ranking = rank(np.concatenate([usual, unusual]), np.repeat([False, True], sizes))
    own = [np.arange(size) if codes is None else codes for size, codes in zip(sizes, groups, strict=True)]
    step = 1 / min(intervals.independent_units(len(codes), codes) for codes in own)
    steps, units = (ranking.auc * step, (1 - ranking.auc) * step), np.concatenate([2 * own[0], 2 * own[1] + 1])
    ends = intervals.around(ranking.auc, ranking.auc_influence, units, steps, figures.confidence)
    figures.add_share("roc_auc", ranking.auc, intervals.clipped(ends))
    curve = Series("line", "any threshold", [0.0, *ranking.curve[0].tolist()], [0.0, *ranking.curve[1].tolist()])
    point = Series("scatter", "calibrated", [figures.values["false_alarm_rate"]], [figures.values["detection_rate"]])
    figures.plots.append(Plot("Detection against false alarms", [curve, point], "false alarm rate", "detection rate"))


KIND = Kind(Settings, assess)
