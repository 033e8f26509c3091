"""The `drift` check: whether operating data still looks like the reference data, column by column."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from analyses import intervals
from analyses.context import Context
from analyses.evaluation.drift import Shift, categorical_shift, category_counts, holm, numeric_shift
from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.sample import Sample, measured_columns
from analyses.evaluation.settings import Confidence, DataSettings
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.kinds import Kind
from specs.plan.settings import File, OneOrMore, Share, Stricter
from specs.tables.names import caseless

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


def check(settings: Settings, context: Context) -> Record:
    reference = Sample(settings.model_copy(update={"data": settings.reference}), context)
    current = Sample(settings, context)
    names = settings.columns or measured_columns(reference)
    pairs = dict(_pairs(reference, current, names, np.random.default_rng(context.options.seed)))
    if not pairs:
        raise reference.table.error("there is no column to compare; name some under `columns`")
    shifts = {
        name: (numeric_shift if pair[0].dtype.kind == "f" else categorical_shift)(*pair) for name, pair in pairs.items()
    }
    figures = current.figures(len(current.table), current.groups)
    figures.add("reference_n", len(reference.table))
    ranked = _add_shifts(figures, shifts, settings.tolerance)
    figures.plots += [_distributions(name, pairs[name]) for name in ranked[:2]]
    figures.assumptions.append("Columns are tested one by one, so a change only in how they go together is not seen.")
    if current.group or reference.group:
        figures.assumptions.append("One row is drawn from each group, since the tests need independent rows.")
    with context.at("require"):
        record = figures.record(settings.require, "7.4", "drift tests", ["drifted_columns", "distance"])
    record.seed = context.options.seed
    return record


def _independent_rows(sample: Sample, rng: np.random.Generator) -> Any:
    if sample.groups is None:
        return slice(None)
    order = rng.permutation(len(sample.groups))
    return order[np.unique(sample.groups[order], return_index=True)[1]]


def _pairs(
    reference: Sample, current: Sample, names: list[str], rng: np.random.Generator
) -> Iterator[tuple[str, Pair]]:
    """Each thing to test, in both samples. Whether a number is missing is a thing of its own."""
    sides = [(sample.table, _independent_rows(sample, rng)) for sample in (reference, current)]
    for name in names:
        if not reference.table.is_numeric(name):
            one, other = (np.array([caseless(text) for text in table.texts(name)])[rows] for table, rows in sides)
            yield name, (one, other)
            continue
        one, other = (table.matrix([name], missing=True)[rows].T for table, rows in sides)
        if len(one) != len(other):
            raise current.table.error(f"a row has {len(other)} values, but {len(one)} in the reference", column=name)
        for at, (before, after) in enumerate(zip(one, other, strict=True)):
            title, gaps = name if len(one) == 1 else f"{name}_{at}", (np.isnan(before), np.isnan(after))
            yield title, (before[~gaps[0]], after[~gaps[1]])
            if gaps[0].any() or gaps[1].any():
                yield f"{title}.missing", gaps


def _add_shifts(figures: Figures, shifts: dict[str, Shift], tolerance: float) -> list[str]:
    """Returns the columns from the most drifted down."""
    level, jointly = figures.confidence, intervals.jointly(len(shifts), figures.confidence)
    adjusted = dict(zip(shifts, holm(np.array([shift.p_value for shift in shifts.values()])).tolist(), strict=True))
    findings = {}
    for name, shift in shifts.items():
        low, high = shift.distance - shift.bias - shift.margin(jointly), shift.distance + shift.margin(level)
        figures.add(f"distance.{name}", shift.distance, intervals.clipped((low, high)), on_request=True)
        findings[name] = "drifted" if adjusted[name] <= 1 - level else "steady" if high <= tolerance else "unsettled"
    found = list(findings.values())
    drifted = found.count("drifted")
    figures.add("columns", len(shifts))
    # A test that finds nothing has not shown that nothing is there.
    figures.add("drifted_columns", drifted, (drifted, drifted + found.count("unsettled")))
    distance, low, high = np.array([figures.row(f"distance.{name}") for name in shifts]).max(axis=0)
    figures.add("distance", distance, (low, high))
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


KIND = Kind(Settings, check)
