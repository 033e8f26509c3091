"""The `drift` check: whether operating data still looks like the reference data."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from analyses import intervals
from analyses.binding.columns import category_names, column_type
from analyses.binding.time import clock_columns
from analyses.context import Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.drift import Shift, categorical_shift, category_counts, holm, numeric_shift, separating_scores
from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.overlap import is_excerpt, rows_digest
from analyses.evaluation.predictions import among
from analyses.evaluation.sample import Sample, abridged, measured_columns
from analyses.evaluation.settings import Confidence, DataSettings
from analyses.evaluation.subject import Subject
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from specs.plan.settings import File, OneOrMore, Share, Stricter
from specs.tables.images import ImageTable
from specs.tables.table import DataTable

JOINT = "jointly"
COLUMNS_DRAWN = 15
COLUMNS_LISTED = 200
Pair = tuple[NDArray[Any], NDArray[Any]]


class Settings(DataSettings):
    """Tests each column for a change of distribution, with Holm's correction for testing many."""

    reference: File
    confidence: Confidence = 0.95  # not stricter when higher: fewer columns then count as drifted
    columns: OneOrMore[str] | None = None
    """By default all that the reference has, but for times, row numbers and the group."""
    tolerance: Annotated[Share, Stricter.LOWER] = 0.1
    """A column counts as free of drift only if its distance is shown to be at most this."""
    jointly: bool = False
    """Also test all columns together, by whether a classifier can tell the two data sets apart."""
    layer: str | None = None
    """Test a model's hidden tensor on the two data sets, jointly, in place of the columns."""
    model: str | None = None
    images: File | None = None
    """The folder of the image files that a column of the tables names."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.columns if self.layer else self.model:
            raise ValueError("give either `columns`, or a `model` with its `layer`")
        return self


def assess(settings: Settings, context: Context) -> Finding:
    reference = Sample(
        settings.model_copy(update={"data": settings.reference}), context, role="reference", images=settings.images
    )
    current = Sample(settings, context, images=settings.images)
    names = settings.columns or [*measured_columns(reference), *_duration_columns(reference)]
    if isinstance(reference.table, ImageTable) and not (settings.layer or settings.columns):
        raise context.error("images are compared in a model's features; name its hidden tensor as `layer`")
    columns = _features(settings, reference, current) if settings.layer else dict(_pairs(reference, current, names))
    categories = sorted(name for name, pair in columns.items() if pair[0].dtype.kind == "U")
    context.bind(current.role, categories=abridged(categories))
    rng = np.random.default_rng(context.options.seed)
    rows = [sample.independent_rows(rng) for sample in (reference, current)]
    pairs = {name: (_present(one[rows[0]]), _present(other[rows[1]])) for name, (one, other) in columns.items()}
    if not pairs:
        raise reference.table.error("there is no column to compare; name some under `columns`")
    if settings.jointly or settings.layer:
        sides = (
            np.column_stack(side)[at]
            for side, at in zip(zip(*map(_numbered, columns.values()), strict=True), rows, strict=True)
        )
        pairs = ({} if settings.layer else pairs) | {JOINT: separating_scores(*sides, rng=rng)}
    shifts = {
        name: (numeric_shift if pair[0].dtype.kind == "f" else categorical_shift)(*pair) for name, pair in pairs.items()
    }
    figures = current.figures(int(current.kept.sum()), among(current.groups, current.kept))
    figures.add_count("reference_n", reference.kept.sum(), least=1)
    ranked = _add_shifts(figures, shifts, settings.tolerance)
    figures.plots += [_distributions(name, pairs[name]) for name in ranked[:2]]
    figures.assumptions.append(
        f"'{JOINT}' compares a forest's scores on held-out rows. A change that the forest did not learn is not seen."
        if JOINT in pairs
        else "Columns are tested one by one, so a change only in how they go together is not seen."
    )
    if current.group or reference.group:
        figures.assumptions.append("One row is drawn from each group, since the tests need independent rows.")
    finding = conclude(figures, settings, context, "7.4", "drift tests", ["drifted_columns", "distance"])
    finding.seed = context.options.seed
    before, after = zip(*map(_numbered, columns.values()), strict=True)
    finding.compared = {"The reference": rows_digest(before), "the data": rows_digest(after)}
    if finding.required and len(after[0]) < len(before[0]) and is_excerpt(after, before):
        finding.grounds.append(Open("Every row of the data is one of the reference's, so a pass would be vacuous."))
    return finding


def _duration_columns(sample: Sample) -> Iterator[str]:
    """A length of time is a measurement, unless it is a clock."""
    table = sample.table
    for name in filter(table.is_dated, table.columns):
        if table.durations(name) is not None and name not in (*sample.identifiers, *clock_columns(table)):
            yield name


def _numbers(table: DataTable, name: str) -> NDArray[np.float64]:
    """[width, rows]"""
    durations = table.durations(name)
    return table.matrix([name], missing=True).T if durations is None else durations[None]


def _features(settings: Settings, reference: Sample, current: Sample) -> dict[str, Pair]:
    assert settings.layer is not None
    subject = Subject(current.context, settings.model, reference.table)
    sides = [subject.features(each.table, settings.layer, each.inputs_for(subject)) for each in (reference, current)]
    current.context.bind(current.role, layer=settings.layer)
    return {f"{settings.layer}_{at}": pair for at, pair in enumerate(zip(sides[0].T, sides[1].T, strict=True))}


def _present(values: NDArray[Any]) -> NDArray[Any]:
    return values[~np.isnan(values)] if values.dtype.kind == "f" else values


def _numbered(pair: Pair) -> Pair:
    if pair[0].dtype.kind != "U":
        return pair
    codes = np.unique(np.concatenate(pair), return_inverse=True)[1]
    return codes[: len(pair[0])], codes[len(pair[0]) :]


def _pairs(reference: Sample, current: Sample, names: list[str]) -> Iterator[tuple[str, Pair]]:
    """Each thing to test, in both samples: numbers as floats, categories as text. Gaps in numbers are tested too."""
    tables = reference.table, current.table
    for name in names:
        types = [column_type(table, name, current.types) for table in tables]
        # Words where the reference has measurements are a mistake, which reading them as numbers reports.
        if reference.table.durations(name) is None and types[0] != "number" and types != ["code", "number"]:
            yield name, (category_names(reference.table, name), category_names(current.table, name))
            continue
        one, other = (_numbers(table, name) for table in tables)
        if len(one) != len(other):
            raise current.table.error(f"a row has {len(other)} values, but {len(one)} in the reference", column=name)
        for at, (before, after) in enumerate(zip(one, other, strict=True)):
            title, gaps = name if len(one) == 1 else f"{name}_{at}", (np.isnan(before), np.isnan(after))
            yield title, (before, after)
            if gaps[0].any() or gaps[1].any():
                yield f"{title}.missing", gaps


def _add_shifts(figures: Figures, shifts: dict[str, Shift], tolerance: float) -> list[str]:
    """Returns the columns from the most drifted down."""
    level, jointly = figures.confidence, intervals.jointly(len(shifts), figures.confidence)
    adjusted = dict(zip(shifts, holm(np.array([shift.p_value for shift in shifts.values()])).tolist(), strict=True))
    findings = {}
    for name, shift in shifts.items():
        low, high = shift.distance - shift.bias - shift.margin(jointly), shift.distance + shift.margin(level)
        figures.add_share(f"distance.{name}", shift.distance, intervals.clipped((low, high)), on_request=True)
        findings[name] = "drifted" if adjusted[name] <= 1 - level else "steady" if high <= tolerance else "unsettled"
    found = list(findings.values())
    drifted = found.count("drifted")
    figures.add_count("columns", len(shifts), least=1)
    # A test that finds nothing has not shown that nothing is there.
    figures.add("drifted_columns", drifted, (drifted, drifted + found.count("unsettled")), (0, len(shifts)))
    distance, low, high = np.array([figures.row(f"distance.{name}") for name in shifts]).max(axis=0)
    figures.add_share("distance", distance, (low, high))
    figures.details["smallest_adjusted_p_value"] = min(adjusted.values())

    ranked = sorted(shifts, key=lambda name: (adjusted[name], -shifts[name].distance))
    rows: list[list[Cell]] = [
        [name, shifts[name].test, *figures.row(f"distance.{name}"), adjusted[name], findings[name]]
        for name in ranked[:COLUMNS_LISTED]
    ]
    figures.tables.append(Table("Drift", ["column", "test", "distance", "low", "high", "adjusted p", "finding"], rows))
    points = estimates("", {name: figures.row(f"distance.{name}") for name in ranked[:COLUMNS_DRAWN]})
    limit = Series("hline", "tolerance", y=[tolerance], tone="reference")
    figures.plots.append(Plot("Distance from the reference", [points, limit], "column", "distance"))
    return ranked


def _distributions(name: str, pair: Pair) -> Plot:
    sides = ("reference", "operating")
    if pair[0].dtype.kind == "f":
        levels = np.linspace(0, 1, 101)
        drawn = [(side, values) for side, values in zip(sides, pair, strict=True) if len(values)]
        lines = [Series("line", side, np.quantile(values, levels).tolist(), levels.tolist()) for side, values in drawn]
        return Plot(f"Distribution of {name}", lines, name, "share of rows below")
    labels, counts = category_counts(*pair)
    shown = np.argsort(-counts.sum(axis=0), kind="stable")[:COLUMNS_DRAWN]
    shares = (counts / counts.sum(axis=1, keepdims=True))[:, shown].tolist()
    bars = [
        Series("bar", side, labels[shown].astype(str).tolist(), row) for side, row in zip(sides, shares, strict=True)
    ]
    return Plot(f"Distribution of {name}", bars, name, "share of rows")


KIND = Kind(Settings, assess)
