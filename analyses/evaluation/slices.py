"""The figures in parts of the domain, where an average can hide a weak spot."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.measures import headline
from analyses.evaluation.predictions import partition
from analyses.evaluation.require import figures_named, judge, worst
from analyses.evaluation.sample import LabelledSample
from analyses.evidence import Cell, Outcome, Plot, Series, Table
from analyses.intervals import jointly

MAX_SLICES = 500
FEW_VALUES = 12
Slices = dict[str, NDArray[np.intp]]  # positions among the kept rows


def find_slices(sample: LabelledSample, entries: Sequence[str], key: str = "slices") -> Slices:
    """A column gives a slice for each value, or for each quarter of many numbers. A condition gives one."""
    table, slices = sample.table, {}
    for entry in entries:
        if not table.find(entry) and any(sign in entry for sign in "<>=≤≥"):
            slices[entry] = np.flatnonzero(sample.meeting(entry, key)[sample.kept])
            continue
        values = table.numbers(entry)[sample.kept] if table.is_numeric(entry) else None
        if values is not None and len(np.unique(values)) > FEW_VALUES:
            edges = np.unique(np.quantile(values, [0, 0.25, 0.5, 0.75, 1], method="inverted_cdf"))
            edges = edges if len(edges) > 1 else edges.repeat(2)
            codes = np.searchsorted(edges[1:-1], values)
            titles = [
                f"{low:g} {'<' if at else '<='} {entry} <= {high:g}" for at, (low, high) in enumerate(pairwise(edges))
            ]
        else:
            labels, codes = sample.categories(entry)
            titles = [f"{entry} = {label}" for label in labels]
        if len(slices) + len(titles) > MAX_SLICES:
            raise sample.context.error(f"'{entry}' brings the slices past the limit of {MAX_SLICES}", key)
        slices.update(zip(titles, partition(codes, len(titles)), strict=True))
    return slices


def add_slices(
    figures: Figures, slices: Slices, measured: Callable[[NDArray[np.intp], float], Figures], require: str | None
) -> tuple[Outcome, str]:
    """Tabulate and plot the slices. The outcome is that of `require` in all of them."""
    shown = figures_named(require) if require else headline(figures)
    found = {title: measured(rows, figures.confidence) if len(rows) else Figures() for title, rows in slices.items()}
    verdicts: dict[str, tuple[Outcome, str]] = {}
    for title, part in found.items() if require else ():
        assert require
        verdicts[title] = (
            judge(require, part.values, part.intervals) if part.values else ("inconclusive", "there are no rows")
        )
        if verdicts[title][0] == "violated":
            # Among many slices one looks bad by chance, so a violation must stand with intervals that hold jointly.
            wide = measured(slices[title], jointly(len(slices), figures.confidence))
            verdicts[title] = judge(require, wide.values, wide.intervals)

    rows: list[list[Cell]] = [
        [title, len(slices[title]), *(cell for name in shown for cell in part.row(name)), *verdicts.get(title, ())[:1]]
        for title, part in found.items()
    ]
    columns = [
        "slice",
        "n",
        *(column for name in shown for column in (name, "low", "high")),
        *["outcome"] * bool(require),
    ]
    figures.tables.append(Table("Slices", columns, rows))
    for name in shown[:2]:
        overall = Series("hline", "all rows", y=[figures.values[name]], tone="reference")
        points = estimates("", {title: part.row(name) for title, part in found.items()})
        figures.plots.append(Plot(f"{name} by slice", [points, overall], "", name))

    outcome = worst(outcome for outcome, _ in verdicts.values())
    if outcome == "holds":
        return outcome, f"In each of the {len(slices)} slices, {require} is met."
    failing = [title for title, verdict in verdicts.items() if verdict[0] == outcome]
    return outcome, f"In {len(failing)} of {len(slices)} slices, such as {failing[0]}, {verdicts[failing[0]][1]}."
