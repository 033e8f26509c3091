"""The figures in parts of the domain, where an average can hide a weak spot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import FEW_VALUES
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, estimates, figures_named
from analyses.evaluation.predictions import partition
from analyses.evaluation.sample import Sample
from analyses.evaluation.settings import SliceSettings
from analyses.evidence import Cell, Plot, Series, Table
from analyses.intervals import jointly
from analyses.judging.finding import Finding, Ground, Open
from analyses.judging.statistic import InEach, Statistic
from specs.errors import InputError

MAX_SLICES = 500
MOST_VALUES_TRIED, FEWEST_ROWS_TRIED = 200, 20
Slices = dict[str, NDArray[np.intp]]  # positions among the kept rows
Measure = Callable[[NDArray[np.intp], float], Figures]  # of some rows, at a confidence


@dataclass
class Division:
    slices: Slices = field(default_factory=dict)
    # For each column of whole numbers that was quartered, its commonest values: they could be categories' codes.
    as_codes: dict[str, Slices] = field(default_factory=dict)


def divide(sample: Sample, entries: Sequence[str], key: str = "slices") -> Division:
    """A column gives a slice for each category, or for each quarter of its numbers. A condition gives one."""
    table, division = sample.table, Division()
    declared = set(map(table.column, sample.types or ()))
    for entry in entries:
        if not table.find(entry) and any(sign in entry for sign in "<>=≤≥≠"):
            found = {entry: np.flatnonzero(sample.meeting(entry, key)[sample.kept])}
        elif sample.type_of(entry) != "number":
            found = _by_value(entry, *sample.categories(entry))
        else:
            values = table.numbers(entry)[sample.kept]
            levels, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            if table.column(entry) in declared:
                found = _quarters(entry, values)
            elif len(levels) <= FEW_VALUES:
                found = _by_value(entry, *sample.categories(entry))
            else:
                found, common = _quarters(entry, values), np.argsort(-counts, kind="stable")[:MOST_VALUES_TRIED]
                common = common[counts[common] >= FEWEST_ROWS_TRIED]
                if len(common) and not (levels % 1).any():
                    members = partition(codes, len(levels))
                    division.as_codes[entry] = {f"{entry} = {levels[at]:.0f}": members[at] for at in common}
        if len(division.slices) + len(found) > MAX_SLICES:
            raise sample.context.error(f"'{entry}' brings the slices past the limit of {MAX_SLICES}", key)
        division.slices |= found
    return division


def _by_value(column: str, labels: list[object], codes: NDArray[np.intp]) -> Slices:
    return {f"{column} = {label}": rows for label, rows in zip(labels, partition(codes, len(labels)), strict=True)}


def _quarters(column: str, values: NDArray[np.float64]) -> Slices:
    edges = np.unique(np.quantile(values, [0, 0.25, 0.5, 0.75, 1], method="inverted_cdf"))
    edges = edges if len(edges) > 1 else edges.repeat(2)
    # Six digits can print two edges alike, and one slice would then replace the other.
    spec = "g" if len({f"{edge:g}" for edge in edges}) == len(edges) else ".17g"
    spans = enumerate(pairwise(edges))
    titles = [f"{low:{spec}} {'<' if at else '<='} {column} <= {high:{spec}}" for at, (low, high) in spans]
    return dict(zip(titles, partition(np.searchsorted(edges[1:-1], values), len(titles)), strict=True))


def two_readings(column: str, failure: str) -> InputError:
    """For a requirement that the column's quarters meet, but not its single values."""
    found = f"the requirement is met by the quarters of '{column}', but not value by value: {failure}"
    return InputError(
        f"{found} Say which is meant with `types: {{{column}: number}}` or `types: {{{column}: category}}`"
    )


def crossed(one: Slices, other: Slices) -> Slices:
    """The rows that each slice of one column shares with each of another, where there are any."""
    found: Slices = {}
    for title, rows in one.items():
        inside = np.zeros(1 + max(each.max(initial=0) for each in (rows, *other.values())), bool)
        inside[rows] = True
        found |= {f"{title} and {second}": members[inside[members]] for second, members in other.items()}
    return {title: rows for title, rows in found.items() if len(rows)}


def conclude_with_slices(
    figures: Figures,
    settings: SliceSettings,
    sample: Sample,
    measured: Measure,
    clause: str,
    method: str,
    headline: Sequence[str],
) -> Finding:
    """`conclude`, with `require_in_slices` as a further ground."""
    in_slices, require = None, settings.require_in_slices
    if settings.slices:
        with sample.context.at("require_in_slices"):
            if require:
                figures.statistic(require)  # refuses an unknown figure
            shown = figures_named(require) or headline
            in_slices = _add_slices(figures, divide(sample, settings.slices), measured, require, shown)
    finding = conclude(figures, settings, sample.context, clause, method, headline)
    if in_slices is not None:
        finding.grounds = [*finding.grounds, in_slices] if finding.required else [in_slices]
        finding.required = True
    return finding


def _add_slices(
    figures: Figures, division: Division, measured: Measure, require: str | None, shown: Sequence[str]
) -> Ground | None:
    """Tabulate and plot the slices. The ground is that `require` is met in each."""
    slices, level = division.slices, figures.confidence
    found = {title: measured(rows, level) if len(rows) else Figures() for title, rows in slices.items()}
    grounds = {title: _ground(title, slices, found[title], measured, require) for title in slices} if require else {}

    columns = ["slice", "n", *(column for name in shown for column in (name, "low", "high"))]
    rows: list[list[Cell]] = []
    for title, part in found.items():
        rows.append([title, len(slices[title]), *(cell for name in shown for cell in part.row(name))])
        if require:
            rows[-1].append(grounds[title].verdict().outcome)
    figures.tables.append(Table("Slices", [*columns, "outcome"] if require else columns, rows))
    for name in shown[:2]:
        overall = Series("hline", "all rows", y=[figures.values[name]], tone="reference")
        points = estimates("", {title: part.row(name) for title, part in found.items()})
        figures.plots.append(Plot(f"{name} by slice", [points, overall], "", name))
    if not require:
        return None

    in_each = InEach("slices", grounds, f"{require} is met")
    for column, values in division.as_codes.items() if in_each.verdict().outcome == "holds" else ():
        for title, members in values.items():
            verdict = measured(members, jointly(len(values), level)).statistic(require, f"for {title}, ").verdict()
            if verdict.outcome == "violated":
                raise two_readings(column, verdict.reason)
    return in_each


def _ground(title: str, slices: Slices, part: Figures, measured: Measure, require: str) -> Statistic | Open:
    if not part.values:
        return Open("there are no rows.", "statistical")
    if (statistic := part.statistic(require)).verdict().outcome != "violated":
        return statistic
    # Among many slices one looks bad by chance, so a violation must stand with intervals that hold jointly.
    return measured(slices[title], jointly(len(slices), part.confidence)).statistic(require)
