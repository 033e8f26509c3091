"""The `data_quality` check: gaps and repeats in a data set, and how much of the operating domain it reaches."""

import math
from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.binding.columns import label_column
from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.overlap import row_keys
from analyses.evaluation.require import figures_named
from analyses.evaluation.sample import Sample, measured_columns
from analyses.evaluation.settings import DataSettings
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.kinds import Kind
from encoders.network import Floats
from specs.errors import suggest
from specs.plan.settings import OneOrMore, Stricter
from specs.tables.cells import NO_LABEL
from specs.tables.names import caseless, fold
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


def check(settings: Settings, context: Context) -> Record:
    sample = Sample(settings, context)
    table, figures = sample.table, Figures(settings.confidence)
    label = label_column(table, settings.label)
    ranges = _ranges(table, context)
    names = [table.column(name) for name in settings.columns or [*measured_columns(sample), *ranges]]
    _require_whole_domain(table, settings, context)
    label = None if label in ranges else label
    columns = {name: _values(table, name, name in ranges) for name in dict.fromkeys([*names, *filter(None, [label])])}
    if not columns.keys() - {label}:
        raise table.error("there is no column to examine; name some under `columns`")
    figures.add("n", len(table))
    _add_columns(figures, table, columns)
    _add_repeats(figures, columns, label)
    if bounded := {name: ends for name, ends in ranges.items() if name in columns}:
        _add_domain(figures, {name: columns[name] for name in bounded}, bounded, settings)
    with context.at("require"):
        headline = ["missing", "duplicates", "outside_domain", "coverage"]
        return figures.record(settings.require, "7.4", "data quality and coverage", headline, "observed")


def _ranges(table: DataTable, context: Context) -> dict[str, tuple[float, float]]:
    """The domain's range for each column that has one: by its own name, or as `pixel_3` by that of `pixel`."""
    stems = {fold(name): ends for name, ends in context.domain.items()}
    found = {name: stems[stem] for name in table.columns if (stem := fold(name.rstrip("0123456789"))) in stems}
    found |= {column: ends for name, ends in context.domain.items() if (column := table.find(name))}
    return {name: (float(low), float(high)) for name, (low, high) in found.items()}


def _require_whole_domain(table: DataTable, settings: Settings, context: Context) -> None:
    """A misspelt column must not shrink the domain that a requirement is judged on."""
    with context.at("require"):
        judged = {"coverage", "outside_domain"} & set(figures_named(settings.require))
    absent = [name for name in context.domain if not table.find(name, f"{name}_0")]
    if judged and absent and settings.columns is None:
        cause = f"there is no column for '{absent[0]}' of the domain; to cover only a part of it, list the `columns`"
        raise table.error(f"{cause}; {suggest(absent[0], table.columns)}")


def _values(table: DataTable, name: str, bounded: bool) -> Floats:
    """[rows, width], with NaN for what is missing. Text is numbered."""
    if bounded or table.is_numeric(name):
        return table.matrix([name], missing=True, infinite=True)
    texts, codes = np.unique([caseless(text) for text in table.texts(name)], return_inverse=True)
    return np.where(np.isin(texts, list(NO_LABEL))[codes], np.nan, codes)[:, None]


def _add_columns(figures: Figures, table: DataTable, columns: dict[str, Floats]) -> None:
    rows: list[list[Cell]] = []
    incomplete, constant = np.zeros(len(table), dtype=bool), 0
    for name, values in columns.items():
        gaps, present = ~np.isfinite(values).all(axis=1), values[np.isfinite(values)]
        different = len(np.unique(present))
        spread = [present.min(), present.mean(), present.max()] if different and table.is_numeric(name) else [None] * 3
        rows.append([name, int(gaps.sum()), different, *spread])
        incomplete, constant = incomplete | gaps, constant + (different < 2)
    figures.add("missing", incomplete.mean())
    figures.add("constant_columns", constant)
    titles = ["column", "rows missing or infinite", "different values", "lowest", "mean", "highest"]
    figures.tables.append(Table("Columns", titles, rows[:COLUMNS_LISTED]))


def _add_repeats(figures: Figures, columns: dict[str, Floats], label: str | None) -> None:
    inputs = np.hstack([values for name, values in columns.items() if name != label])
    _, first, codes = np.unique(row_keys(inputs), return_index=True, return_inverse=True)
    figures.add("duplicates", 1 - len(first) / len(inputs))
    if label is None:
        return
    labels = columns[label]
    differing = (np.abs(labels - labels[first][codes]) > 0).any(axis=1)
    figures.add("conflicting_labels", np.isin(codes, codes[differing]).mean())
    counts = np.unique(labels[np.isfinite(labels)], return_counts=True)[1]
    if labels.shape[1] == 1 and 0 < len(counts) <= FEW_CLASSES:
        figures.add("smallest_class", counts.min() / len(labels))


def _add_domain(
    figures: Figures, columns: dict[str, Floats], ranges: dict[str, tuple[float, float]], settings: Settings
) -> None:
    names = [
        name if len(values.T) == 1 else f"{name}_{at}"
        for name, values in columns.items()
        for at in range(len(values.T))
    ]
    low, high = np.array([ranges[name] for name, values in columns.items() for _ in values.T]).T
    values = np.hstack(list(columns.values()))
    figures.add("outside_domain", ((values < low) | (values > high)).any(axis=1).mean())
    values = values[((values >= low) & (values <= high)).all(axis=1)]
    free = np.flatnonzero(high > low).tolist()
    edges = {at: _edges(values[:, at], low[at], high[at], settings.cells) for at in free}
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
    figures.add("coverage", sum(grid.sum() for grid in covered.values()) / sum(grid.size for grid in covered.values()))
    figures.assumptions.append(
        f"Cells span every {order} of {len(free)} ranges: {', '.join(names[at] for at in free[:12])}."
    )
    axes = min(combinations(free, min(order, 2)), key=lambda axes: (counts(axes) >= settings.rows_per_cell).mean())
    spans: list[list[Cell]] = [
        [f"{one:.4g} to {other:.4g}" for one, other in zip(edges[at], edges[at][1:], strict=False)] for at in axes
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


KIND = Kind(Settings, check, measures_domain=True)
