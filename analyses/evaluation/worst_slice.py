"""Searches the parts of some columns, and their pairs, for the slice where a model does worst."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from analyses import intervals
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Classified, Predictions, among
from analyses.evaluation.sample import Sample
from analyses.evaluation.slices import Slices, crossed, divide
from analyses.evidence import Cell, Table
from analyses.judging.statistic import NOT_NEGATIVE, SHARE

MOST_SEARCHED = 5000
LISTED = 10


def add_worst_slice(figures: Figures, sample: Sample, data: Predictions, entries: list[str], smallest: int) -> None:
    """`worst_slice_accuracy` or `worst_slice_mae`.

    The slice that looks worst is partly unlucky, so the end that calls it bad holds jointly over all that were tried
    (Bonferroni). The other end is the worst of every slice's own, since the truly worst slice is one of them.
    """
    slices = _candidates(sample, entries, smallest)
    if not isinstance(data, Classified) and len(data.outputs) > 1:
        raise sample.context.error("slices are searched for one `output` at a time", "search_slices")
    classified = isinstance(data, Classified)
    values = data.hits if isinstance(data, Classified) else np.abs(data.predicted - data.truth)[:, 0]
    name, limits, sign = ("accuracy", SHARE, 1) if classified else ("mae", NOT_NEGATIVE, -1)

    def ends(rows: NDArray[np.intp], level: float) -> intervals.Interval:
        groups = among(data.groups, rows)
        if classified:
            return intervals.proportion(values[rows], groups, level)
        return intervals.skewed_mean(values[rows], groups, level, limits)

    level, jointly = figures.confidence, intervals.jointly(len(slices), figures.confidence)
    means = np.array([values[rows].mean() for rows in slices.values()])
    own, joint = (np.array([ends(rows, each) for rows in slices.values()]) for each in (level, jointly))
    if classified:
        figures.add(f"worst_slice_{name}", means.min(), (own[:, 0].min(), joint[:, 1].min()), limits)
    else:
        figures.add(f"worst_slice_{name}", means.max(), (joint[:, 0].max(), own[:, 1].max()), limits)
    figures.add_count("slices_searched", len(slices), least=1)
    best_case, titles = sign * joint[:, 1 if classified else 0], list(slices)
    cells: list[list[Cell]] = [
        [titles[at], len(slices[titles[at]]), means[at], *joint[at], bool(best_case[at] < sign * values.mean())]
        for at in np.lexsort((sign * means, best_case))[:LISTED]
    ]
    note = f"The intervals hold jointly over the {len(slices):,} slices that were searched."
    figures.tables.append(
        Table("Weakest slices", ["slice", "n", name, "low", "high", "worse than all rows"], cells, note)
    )
    figures.assumptions.append(f"Slices of fewer than {smallest} rows, or of three conditions, were not searched.")


def _candidates(sample: Sample, entries: list[str], smallest: int) -> Slices:
    def large(slices: Slices) -> Slices:
        return {title: rows for title, rows in slices.items() if len(rows) >= smallest}

    divisions = {entry: divide(sample, [entry], "search_slices") for entry in entries}
    # Whole numbers may be codes, and a quarter of those would hide a weak one.
    singles = [(large(each.slices), large(each.as_codes.get(entry, {}))) for entry, each in divisions.items()]
    found = {title: rows for parts, values in singles for title, rows in (parts | values).items()}
    for (one, values), (other, other_values) in combinations(singles, 2):
        found |= large(crossed(one | values, other)) | large(crossed(one, other_values))
        if len(found) > MOST_SEARCHED:
            raise sample.context.error(f"the slices are past the limit of {MOST_SEARCHED:,}", "search_slices")
    if not found:
        raise sample.context.error(f"no slice has the {smallest} rows that `smallest_slice` asks for", "search_slices")
    return found
