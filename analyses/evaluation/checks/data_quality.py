"""The `data_quality` check: gaps and repeats in a data set, and how much of the operating domain it reaches."""

import math
from itertools import combinations, pairwise
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from analyses.binding.codings import text_codes
from analyses.binding.columns import category_names, column_type, label_column
from analyses.binding.prediction_columns import PREDICTED
from analyses.binding.units import names_units
from analyses.context import Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, figures_named
from analyses.evaluation.overlap import row_keys
from analyses.evaluation.sample import Sample, measured_columns
from analyses.evaluation.settings import DataSettings
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.network import Floats
from specs.codings import Coding
from specs.errors import suggest
from specs.plan.models import Extent, category_text
from specs.plan.settings import OneOrMore, Stricter
from specs.tables.names import fold
from specs.tables.table import DataTable

WHOLE_GRID_UP_TO = 3  # inputs; with more, the grids of all pairs are counted, and past the next limit each input alone
PAIRS_UP_TO = 40
COLUMNS_LISTED = 200
FEW_CLASSES = 100


class Settings(DataSettings):
    """Facts about a data set. Coverage is the share of the domain's cells that have rows."""

    columns: OneOrMore[str] | None = None
    """By default all, but for times, row numbers and the group, unless the domain names them."""
    label: str | None = None
    cells: int = Field(5, ge=2, le=50)
    """How many parts each range of the domain is divided into."""
    rows_per_cell: Annotated[int, Stricter.HIGHER] = Field(1, ge=1)


def assess(settings: Settings, context: Context) -> Finding:
    # These are facts about all rows, copies included, so nothing depends on which rows are independent.
    sample = Sample(settings.model_copy(update={"group": settings.group or "none"}), context)
    described = [name for name in measured_columns(sample) if settings.group or not names_units(name)]
    table, figures = sample.table, Figures(settings.confidence, len(sample.table))
    label = label_column(table, settings.label)
    ranges = _ranges(table, context)
    names = [table.column(name) for name in settings.columns or [*described, *ranges]]
    _require_whole_domain(table, settings, context)
    label = None if label in ranges else label
    columns = {
        name: _values(sample, name, ranges.get(name)) for name in dict.fromkeys([*names, *filter(None, [label])])
    }
    context.bind(sample.role, label=label)
    if not columns.keys() - {label}:
        raise table.error("there is no column to examine; name some under `columns`")
    figures.add_count("n", len(table), least=1)
    # A gap in a time or a key is a gap too. Saved predictions, though, do not make two rows' inputs differ.
    unlisted = [] if settings.columns else [name for name in table.columns if name not in columns]
    gaps = {
        name: missing
        for name in unlisted
        if table.width(name) == 1 and (missing := category_names(table, name) == "").any()
    }
    _add_columns(figures, sample, columns, gaps)
    predicted = set() if settings.columns else set(map(table.find, PREDICTED[0])) - {label}
    inputs = {name: values for name, values in columns.items() if name not in predicted}
    _add_repeats(figures, inputs if inputs.keys() - {label} else columns, label)
    if bounded := {name: ends for name, ends in ranges.items() if name in columns}:
        _add_domain(figures, {name: columns[name] for name in bounded}, bounded, settings)
    headline = ["missing", "duplicates", "outside_domain", "coverage"]
    return conclude(figures, settings, context, "7.4", "data quality and coverage", headline, "observed")


def _ranges(table: DataTable, context: Context) -> dict[str, Extent]:
    """The domain's range for each column that has one: by its own name, or as `pixel_3` by that of `pixel`."""
    stems = {fold(name): ends for name, ends in context.domain.items()}
    found = {name: stems[stem] for name in table.columns if (stem := fold(name.rstrip("0123456789"))) in stems}
    found |= {column: ends for name, ends in context.domain.items() if (column := table.find(name))}
    return {name: Extent.of(ends) for name, ends in found.items()}


def _require_whole_domain(table: DataTable, settings: Settings, context: Context) -> None:
    """A misspelt column must not shrink the domain that a requirement is judged on."""
    with context.at("require"):
        judged = {"coverage", "outside_domain"} & set(figures_named(settings.require))
    absent = [name for name in context.domain if not table.find(name, f"{name}_0")]
    if judged and absent and settings.columns is None:
        cause = f"there is no column for '{absent[0]}' of the domain; to cover only a part of it, list the `columns`"
        raise table.error(f"{cause}; {suggest(absent[0], table.columns)}")


def _values(sample: Sample, name: str, bounded: Extent | None) -> Floats:
    """[rows, width], with NaN for what is missing. Text is numbered, from the domain's own values on."""
    if bounded and bounded.is_text:
        numbers, coding = text_codes(sample.table, name, Coding.of_text(bounded.labels))
        return np.where(np.array(coding.labels)[numbers.astype(int)] == "", np.nan, numbers)[:, None]
    if bounded and sample.table.width(name) == 1:
        return sample.table.decimals(name, missing=True, infinite=True)[:, None]
    if bounded or _holds_numbers(sample, name):
        return sample.table.matrix([name], missing=True, infinite=True)
    texts, codes = np.unique(category_names(sample.table, name), return_inverse=True)
    return np.where(np.isin(texts, ("", "?"))[codes], np.nan, codes)[:, None]


def _holds_numbers(sample: Sample, name: str) -> bool:
    return column_type(sample.table, name, sample.types) in ("number", "code")


def _add_columns(
    figures: Figures, sample: Sample, columns: dict[str, Floats], other_gaps: dict[str, NDArray[np.bool_]]
) -> None:
    rows: list[list[Cell]] = [[name, int(gaps.sum()), None, None, None, None] for name, gaps in other_gaps.items()]
    incomplete, constant = np.any([np.zeros(len(sample.table), dtype=bool), *other_gaps.values()], axis=0), 0
    for name, values in columns.items():
        gaps, present = ~np.isfinite(values).all(axis=1), values[np.isfinite(values)]
        different = len(np.unique(present))
        spread = (
            [present.min(), present.mean(), present.max()] if different and _holds_numbers(sample, name) else [None] * 3
        )
        rows.append([name, int(gaps.sum()), different, *spread])
        incomplete, constant = incomplete | gaps, constant + (different < 2)
    figures.add_share("missing", incomplete.mean(), "exact")
    figures.add_count("constant_columns", constant, len(columns))
    titles = ["column", "rows missing or infinite", "different values", "lowest", "mean", "highest"]
    figures.tables.append(Table("Columns", titles, rows[:COLUMNS_LISTED]))


def _add_repeats(figures: Figures, columns: dict[str, Floats], label: str | None) -> None:
    inputs = np.hstack([values for name, values in columns.items() if name != label])
    _, first, codes = np.unique(row_keys(inputs), return_index=True, return_inverse=True)
    figures.add("duplicates", 1 - len(first) / len(inputs), "exact", (0, 1 - 1 / len(inputs)))
    if label is None:
        return
    labels = columns[label]
    differing = (np.abs(labels - labels[first][codes]) > 0).any(axis=1)
    figures.add_share("conflicting_labels", np.isin(codes, codes[differing]).mean(), "exact")
    counts = np.unique(labels[np.isfinite(labels)], return_counts=True)[1]
    if labels.shape[1] == 1 and 0 < len(counts) <= FEW_CLASSES:
        # Where all rows have one label, the other class has none.
        figures.add("smallest_class", counts.min() / len(labels) if len(counts) > 1 else 0, "exact", (0, 0.5))


def _add_domain(figures: Figures, columns: dict[str, Floats], ranges: dict[str, Extent], settings: Settings) -> None:
    names = [
        name if len(values.T) == 1 else f"{name}_{at}"
        for name, values in columns.items()
        for at in range(len(values.T))
    ]
    extents = [ranges[name] for name, values in columns.items() for _ in values.T]
    (low, high), values = np.array(extents, dtype=float).T, np.hstack(list(columns.values()))
    for at, extent in enumerate(extents):
        if extent.values:  # numbered, as text already is. Other values get the number after the last
            known = range(len(extent.values)) if extent.is_text else np.array(extent.numbers, dtype=float)
            matches = values[:, at, None] == known
            numbers = np.where(matches.any(axis=1), matches.argmax(axis=1), len(known))
            values[:, at], low[at], high[at] = np.where(np.isnan(values[:, at]), np.nan, numbers), 0, len(known) - 1
        elif extent.integer:
            values[values[:, at] % 1 > 0, at] = np.inf
    figures.add_share("outside_domain", ((values < low) | (values > high)).any(axis=1).mean(), "exact")
    values = values[((values >= low) & (values <= high)).all(axis=1)]
    free = np.flatnonzero(high > low).tolist()
    edges = {at: _edges(values[:, at], low[at], high[at], settings.cells) for at in free}
    edges |= {at: np.arange(-0.5, high[at] + 1) for at in free if extents[at].values}
    cells = {at: np.searchsorted(edges[at][1:-1], values[:, at], side="right") for at in free}

    def counts(axes: tuple[int, ...]) -> np.ndarray:
        shape = [len(edges[at]) - 1 for at in axes]
        return np.bincount(np.ravel_multi_index([cells[at] for at in axes], shape), minlength=math.prod(shape)).reshape(
            shape
        )

    if not free:
        return
    order = len(free) if len(free) <= WHOLE_GRID_UP_TO else 2 if len(free) <= PAIRS_UP_TO else 1
    covered = {axes: counts(axes) >= settings.rows_per_cell for axes in combinations(free, order)}
    figures.add_share("coverage", np.concatenate([grid.ravel() for grid in covered.values()]).mean(), "exact")
    figures.assumptions.append(
        f"Cells span every {order} of {len(free)} ranges: {', '.join(names[at] for at in free[:12])}."
    )
    axes = min(combinations(free, min(order, 2)), key=lambda axes: (counts(axes) >= settings.rows_per_cell).mean())
    spans: list[list[Cell]] = [
        [*map(category_text, extents[at].values)] or [f"{one:.4g} to {other:.4g}" for one, other in pairwise(edges[at])]
        for at in axes
    ]
    grid = counts(axes).T.tolist()
    series = (
        Series("heatmap", "rows", spans[0], spans[1], cells=grid)
        if len(axes) == 2
        else Series("bar", "", spans[0], grid)
    )
    figures.plots.append(
        Plot(
            "Rows in the least covered view of the domain",
            [series],
            names[axes[0]],
            names[axes[1]] if len(axes) == 2 else "rows",
        )
    )


def _edges(values: Floats, low: float, high: float, cells: int) -> Floats:
    """A flag or a small count has one cell for each whole number, since no row can lie between them."""
    whole = len(values) and not (values % 1).any() and low % 1 == high % 1 == 0
    return np.arange(low - 0.5, high + 1) if whole and high - low < cells else np.linspace(low, high, cells + 1)


KIND = Kind(Settings, assess, measures_domain=True)
