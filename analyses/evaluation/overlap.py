"""What two data sets share: some rows of a test set with the training set, or all with a copy."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import category_names
from analyses.binding.units import names_runs, names_units
from analyses.evaluation.figures import Figures
from analyses.evaluation.sample import LabelledSample, Sample, measured_columns
from analyses.judging.finding import Open
from encoders.network import Floats
from specs.tables.images import ImageTable
from specs.tables.table import DataTable

FEWEST_DECIMALS, MOST_DECIMALS = 2, 6  # rounding to fewer would make different rows equal


def row_keys(values: Floats) -> NDArray[np.void]:
    """One comparable value a row. Rounding to float32 finds a row again after it was saved in another format."""
    with np.errstate(over="ignore"):
        rounded = np.ascontiguousarray(values, dtype=np.float32) + np.float32(0)  # -0 becomes 0
    return rounded.view(f"V{rounded.shape[1] * 4}").ravel()


def rows_digest(columns: Sequence[NDArray[Any]]) -> str:
    """The same for the same rows in any order, also if all of them are repeated."""
    rows, counts = np.unique(row_keys(np.column_stack(columns)), return_counts=True)
    return hashlib.sha256(rows.tobytes() + (counts // np.gcd.reduce(counts)).tobytes()).hexdigest()


def is_excerpt(part: Sequence[NDArray[Any]], whole: Sequence[NDArray[Any]]) -> bool:
    """Whether all rows of some columns occur in others, whose rows are too varied for that to be chance."""
    known = np.unique(row_keys(np.column_stack(whole)))
    return len(known) >= 0.9 * len(whole[0]) and bool(np.isin(row_keys(np.column_stack(part)), known).all())


def shared_rows(test: Sample, other: Sample, tested: Sequence[Floats], known: Sequence[Floats]) -> list[Open]:
    """Bars a pass on data that a threshold was calibrated on. `tested` and `known` are columns of the rows that count.

    Rows are recognised by their file or their group, or by values that are too varied to recur by chance.
    """
    ours, theirs = (row_keys(np.column_stack(columns)) for columns in (tested, known))
    distinct, counts = np.unique(theirs, return_counts=True)
    is_shared = rows_digest(tested) == rows_digest(known)
    # A new row is as likely to equal one that is known k times as a known row is to have k twins (Good and Turing).
    # Those known once are also taken alone, since a common value, such as a saturated score, would hide them.
    for most in (1, len(theirs)):
        by_chance = float(counts[(counts > 1) & (counts <= most + 1)].sum() / len(theirs))
        noise = (max(by_chance, (counts > 1).any() / len(theirs)) * (1 / len(ours) + 2 / len(theirs))) ** 0.5
        is_shared |= float(np.isin(ours, distinct[counts <= most]).mean()) > by_chance + 4 * noise + 0.02
    if isinstance(test.table, ImageTable) and isinstance(other.table, ImageTable):
        is_shared |= bool(np.isin(test.table.digests[test.kept], other.table.digests[other.kept]).any())
    for name in test.identifiers:  # each file may number its runs anew
        if (test.named_group or names_units(name)) and not names_runs(name) and other.table.find(name):
            owners = [category_names(each.table, each.table.column(name))[each.kept] for each in (test, other)]
            is_shared |= bool(np.isin(owners[0], owners[1]).any())
    return [Open("The test data shares rows or groups with the calibration data, so it is no test.")] * bool(is_shared)


def _rounded_alike(one: Floats, other: Floats) -> tuple[Floats, Floats]:
    """Where one file has a column with fewer decimals than the other, both are rounded to those."""
    one, other = one.astype(np.float64), other.astype(np.float64)
    unsettled = np.ones(one.shape[1], dtype=bool)
    for decimals in range(MOST_DECIMALS + 1):
        # The first rows tell how a file was saved.
        heads = one[:1000], other[:1000]
        fits = [np.isclose(head, head.round(decimals), rtol=1e-7, atol=0).all(axis=0) for head in heads]
        if decimals >= FEWEST_DECIMALS:
            coarser = unsettled & (fits[0] != fits[1])
            one[:, coarser], other[:, coarser] = one[:, coarser].round(decimals), other[:, coarser].round(decimals)
        unsettled &= ~(fits[0] | fits[1])
    return one, other


def add_overlap(figures: Figures, sample: LabelledSample, training: DataTable) -> None:
    """`overlap` is the share of test rows whose inputs, or whose group, also occur in the training data."""
    test, seen = sample.table, np.zeros(len(sample.table), dtype=bool)
    # An `id` that ties rows of the test data may only number those of the training data.
    tying = (name for name in sample.identifiers if sample.settings.group or names_units(name))
    if group := next(filter(training.find, tying), None):
        shared = np.isin(category_names(test, group), category_names(training, group))
        figures.add_count("rows_of_training_groups", (shared & sample.kept).sum(), sample.kept.sum())
        seen |= shared
    if isinstance(test, ImageTable) and isinstance(training, ImageTable):
        codes = np.unique(np.concatenate([test.digests, training.digests]), return_inverse=True)[1][:, None]
        inputs = codes[: len(test)].astype(float), codes[len(test) :].astype(float)
        figures.assumptions.append("An image counts as trained on only if its file is the same, byte for byte.")
    elif sample.subject is not None:
        inputs = sample.inputs(test), sample.inputs(training)
    else:
        taken = sample.columns_taken()
        features = [
            name for name in test.columns if name not in taken and training.find(name) and test.is_numeric(name)
        ]
        # A row that was numbered anew is still the same row.
        features = [name for name in measured_columns(sample) if name in features] or features
        if not features and "rows_of_training_groups" not in figures.values:
            raise training.error(
                "this shares no column of inputs or groups with the test data, so overlap cannot be found"
            )
        inputs = test.matrix(features), training.matrix(features)
    if inputs[0].shape[1]:
        tested, trained = _rounded_alike(*inputs)
        repeated = np.isin(row_keys(tested), row_keys(trained))
        figures.add_count("rows_in_training", (repeated & sample.kept).sum(), sample.kept.sum())
        seen |= repeated
    figures.add_share("overlap", seen[sample.kept].mean(), "exact")
