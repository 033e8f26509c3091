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

_ROW_NUMBER = re.compile(r"|0|unnamed:?0|indexlevel0|index|idx|id|row|rowid|sampleid|column\d*")
FEWEST_ROWS = 5  # fewer different rows than this are categories, whatever their values
MANY_COLUMNS = 8  # so many whole numbers, such as an image's pixels, do not coincide
RARE = 0.1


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

    def digest(self, rows: Indices | slice = slice(None)) -> bytes:
        """Of the numbers as float32. Words and dates count too unless a number is continuous: formats respell them."""
        numbers = [values[rows] for values in self.numbers]
        with np.errstate(over="ignore"):
            parts = [(values.astype("<f4") + np.float32(0)).tobytes() for values in numbers]
        if not any(_is_fractional(values).any() and not _counts_up(values) for values in numbers):
            parts += ["\0".join(words[rows]).encode(errors="replace") for words in self.words]
        return hashlib.sha256(b"".join(sorted(hashlib.sha256(part).digest() for part in parts))).digest()

    def count_beyond_flags(self, rows: Indices | slice) -> int:
        """How many columns have a number other than 0 and 1."""
        return sum(not np.isin(values[rows], (0, 1)).all() for values in self.numbers)

    def row_keys(self) -> NDArray[np.uint64]:
        """A 64-bit hash of each row."""
        keys = np.zeros(self.length, np.uint64)
        columns = [column.view(np.uint64) for values in self.numbers for column in values.T]
        for column in columns + [np.unique(words, return_inverse=True)[1].astype(np.uint64) for words in self.words]:
            keys = _mixed(keys ^ column)
        return keys


def _mixed(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _is_fractional(values: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.isfinite(values) & (values != np.round(values)))


def _counts_up(values: Floats) -> bool:
    return len(values) > 1 and bool((values[1:] > values[:-1]).all())


def _is_row_number(values: Floats) -> bool:
    return values.shape[1] == 1 and not _is_fractional(values).any() and len(np.unique(values)) == len(values)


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


def _copied(values: Floats, counts: Indices) -> NDArray[np.bool_]:
    """Which of the different rows, with these `values` and `counts`, recur as copies."""
    none = np.zeros(len(values), bool)
    measured = values[:, _is_fractional(values).any(axis=0)]
    if len(values) < FEWEST_ROWS:
        return none
    wide = sum(len(np.unique(column)) > 2 for column in values.T) >= MANY_COLUMNS
    if (measured.size or wide) and (counts == counts[0]).all():
        return ~none
    # A tree's few scores each come with several labels. Continuous values tell the rows apart by themselves.
    if not measured.size or len(np.unique(measured, axis=0)) < (1 - RARE) * len(values):
        return none
    chances = np.prod([_chance_of_a_twin(column) for column in measured.T], axis=0)
    rare = chances < RARE
    return rare if chances[rare].sum() < RARE * (counts[rare] > 1).sum() else none


def original_rows(content: Content, groups: Indices | None = None) -> Indices:
    """The rows that are no copies. With `groups`, only a whole group or the whole table can be copied."""
    keys = content.row_keys()
    own = keys if groups is None else _mixed(keys ^ groups.astype(np.uint64))
    _, first, codes, counts = np.unique(own, return_index=True, return_inverse=True, return_counts=True)
    keep = np.ones(content.length, bool)
    if not content.numbers:
        return np.flatnonzero(keep)
    if len(first) < content.length and (groups is None or (counts == counts[0]).all()):
        keep = ~_copied(np.hstack([values[first] for values in content.numbers]), counts)[codes]
        keep[first] = True
    if groups is not None:
        sums = np.zeros(groups.max() + 1, np.uint64)
        np.add.at(sums, groups[keep], keys[keep])
        _, first, codes, counts = np.unique(sums, return_index=True, return_inverse=True, return_counts=True)
        if len(first) < len(sums):
            leaders = np.unique(groups, return_index=True)[1][first]
            original = ~_copied(np.hstack([values[leaders] for values in content.numbers]), counts)[codes]
            original[first] = True
            keep &= original[groups]
    return np.flatnonzero(keep)
