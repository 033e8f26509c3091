"""Tells a copy of a row or a run from one that is equal by nature, as pairs of label and prediction are."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.tables.names import fold
from specs.tables.table import DataTable

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

_ROW_NUMBER = re.compile(r"|0|unnamed:?0|indexlevel0|index|idx|id|row|rowid|sampleid|column\d*")
FEWEST_ROWS = 5  # fewer different rows than this are categories, whatever their values
MANY_ROWS = 30  # so many counts share no divisor by chance
MANY_COLUMNS = 8  # so many whole numbers, such as an image's pixels, do not coincide
RARE = 0.1  # the share of rows that may be exceptions, or twins by chance


class Content:
    """A table's values, in a form that outlasts a change of file format or of the columns' order."""

    def __init__(self, table: DataTable, columns: Sequence[str]) -> None:
        self.length = len(table)
        self.numbers: list[Floats] = []  # each [rows, width]
        self._table, self._worded = table, list[str]()
        for column in dict.fromkeys(columns):
            values = None
            with suppress(InputError):
                values = table.matrix([column], missing=True, infinite=True) if table.is_numeric(column) else None
            if values is None:
                self._worded.append(column)
            elif not (table.headed and _ROW_NUMBER.fullmatch(fold(column)) and _is_row_number(values)):
                self.numbers.append(values)

    @cached_property
    def words(self) -> list[NDArray[np.str_]]:
        return [np.array(self._table.texts(column)) for column in self._worded]

    def digest(self, rows: Indices | slice = slice(None), clock: Floats | None = None) -> bytes:
        """Of the numbers as float32. Words and the `clock` count only where no number is continuous.

        Formats respell dates and times, and continuous values tell runs apart without them.
        """
        numbers = [values[rows] for values in self.numbers]
        parts = []
        if not any(_is_fractional(values).any() and np.ptp(values[np.isfinite(values)]) for values in numbers):
            parts = ["\0".join(words[rows]).encode(errors="replace") for words in self.words]
            parts += [] if clock is None else [clock.tobytes()]
        with np.errstate(over="ignore"):
            parts += [(values.astype("<f4") + np.float32(0)).tobytes() for values in numbers]  # -0 is 0
        return hashlib.sha256(b"".join(sorted(hashlib.sha256(part).digest() for part in parts))).digest()

    def has_only_flags(self, rows: Indices | slice) -> bool:
        return all(np.isin(values[rows], (0, 1)).all() for values in self.numbers)

    def columns(self) -> list[Floats]:
        """One for each value of a row. A word stands as its number among the column's words."""
        coded = [np.unique(words, return_inverse=True)[1].astype(float) for words in self.words]
        return [column for values in self.numbers for column in values.T] + coded


def _row_keys(columns: Sequence[Floats]) -> NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = _mixed(keys ^ column.view(np.uint64))
    return keys


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _is_fractional(values: Floats) -> Flags:
    return np.asarray(np.isfinite(values) & (values != np.round(values)))


def _never_repeats(values: Floats) -> bool:
    """Whether the first column alone tells all rows apart."""
    ordered = np.sort(values[:, 0])
    return bool((ordered[1:] > ordered[:-1]).all())


def _is_row_number(values: Floats) -> bool:
    return values.shape[1] == 1 and not _is_fractional(values).any() and _never_repeats(values)


def _chance_of_a_twin(values: Floats) -> Floats:
    """For each of a column's values, about how likely another row is to have it by chance.

    That is the step of its last digit over the distance to its neighbours: 0.97 among 0.96 and 0.98 is bound to recur.
    """
    chances, fractional = np.ones(len(values)), _is_fractional(values)
    levels, codes = np.unique(values[fractional], return_inverse=True)
    if len(levels) >= FEWEST_ROWS:
        rounding = np.abs(levels).max() * np.finfo(np.float32).eps
        step = np.full(len(levels), rounding)
        for decimals in range(7, 0, -1):
            step[np.abs(np.round(levels, decimals) - levels) <= rounding] = max(rounding, 10.0**-decimals)
        # Quantised values, as of int8 or bfloat16, lie one fixed step apart again and again.
        gaps, counts = np.unique(np.round(np.log(np.diff(levels)), 3), return_counts=True)
        step = np.maximum(step, np.exp(gaps[counts > max(2, RARE * len(levels) / 2)]).max(initial=0))
        chances[fractional] = np.minimum(1, step / np.gradient(levels))[codes]
    return chances


def _are_samples(columns: Sequence[Floats]) -> bool:
    """Whether different rows of whole numbers and words are different samples, as images or named files are."""
    rows, levels = len(columns[0]), np.array([len(np.unique(column)) for column in columns])
    keyed = rows >= MANY_ROWS and levels.max() > (1 - RARE) * rows and ((levels > 1) & (2 * levels < rows)).any()
    return bool(keyed or (levels > 2).sum() >= MANY_COLUMNS)


def _originals(columns: Sequence[Floats], counts: Indices) -> Indices:
    """For each of the different rows in `columns`, which occurs `counts` times, how many of those are no copies."""
    if len(counts) < FEWEST_ROWS:
        return counts
    measured = [column for column in columns if _is_fractional(column).any()]
    times = np.gcd.reduce(counts)
    if times > 1 and (counts.max() == times or len(counts) >= MANY_ROWS) and (measured or _are_samples(columns)):
        counts = counts // times
    if not measured or counts.max() == 1:
        return counts
    # A tree's few scores each come with several labels. Continuous values tell the rows apart by themselves.
    keys = np.sort(_row_keys(measured))
    if (keys[1:] == keys[:-1]).mean() > RARE:
        return counts
    chances = np.prod([_chance_of_a_twin(column) for column in measured[:MANY_COLUMNS]], axis=0)
    rare = chances < RARE
    # Clipped and saturated values pile up at a column's ends, so those are no sign of copying.
    inner = np.any([(np.nanmin(column) < column) & (column < np.nanmax(column)) for column in measured], axis=0)
    return np.where(rare, 1, counts) if chances[rare].sum() < RARE * (counts[rare & inner] > 1).sum() else counts


def _kept(keys: NDArray[np.uint64], columns: Sequence[Floats], rows: Indices, only_whole: bool = False) -> Flags:
    """Which of some things are no copies. `rows` has a row of `columns` for each. `only_whole`: all recur, or none."""
    _, first, codes, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    if len(first) == len(keys) or (only_whole and np.gcd.reduce(counts) == 1):
        return np.ones(len(keys), bool)
    originals = _originals([column[rows[first]] for column in columns], counts)
    if (originals == counts).all():
        return np.ones(len(keys), bool)
    earlier = np.empty(len(keys), np.intp)  # how many equal ones come before each
    earlier[np.argsort(codes, kind="stable")] = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    return earlier < originals[codes]


def original_rows(content: Content, groups: Indices | None = None) -> Indices:
    """The rows that are no copies. With `groups`, only a whole group or the whole table can be copied."""
    rows = np.arange(content.length)
    if any(map(_never_repeats, content.numbers)) or not (columns := content.columns()):
        return rows
    keys = _row_keys(columns)
    if groups is None:
        return rows[_kept(keys, columns, rows)]
    rows = rows[_kept(_mixed(keys ^ groups.astype(np.uint64)), columns, rows, only_whole=True)]
    sums = np.zeros(groups.max() + 1, np.uint64)
    np.add.at(sums, groups[rows], keys[rows])
    return rows[_kept(sums, columns, np.unique(groups, return_index=True)[1])[groups[rows]]]
