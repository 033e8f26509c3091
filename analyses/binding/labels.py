"""Matches the labels in a column with a classifier's classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specs.errors import suggest
from specs.tables.names import caseless
from specs.tables.table import DataTable

Codes = NDArray[np.integer[Any]]

MAX_CLASSES = 50_000
ROWS_PER_CLASS = 10  # with fewer, two columns may miss different classes by chance
EVENTS = {("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"), ("neg", "pos"), ("negative", "positive")}


def distinct(table: DataTable, column: str) -> tuple[list[Any], Codes]:
    """The column's different labels in order, and which of them each row has."""
    names, codes = np.unique(table.labels(column), return_inverse=True)
    return names.tolist(), codes


def class_codes(table: DataTable, column: str, classes: Sequence[str]) -> Codes:
    """Each row's position in `classes`. Where no class is named by a number, a number is a position."""
    names, codes = distinct(table, column)
    known = {caseless(name): at for at, name in enumerate(classes)} | {name: at for at, name in enumerate(classes)}
    if set(known) >= {"true", "false"}:
        known |= {"0": known["false"], "1": known["true"]}
    elif not any(name.lstrip("-").isdigit() for name in classes):
        known |= {str(at): at for at in range(len(classes))}
    texts = [str(name) for name in names]
    positions = np.array([known.get(text, known.get(caseless(text), -1)) for text in texts])[codes]
    if (unknown := np.flatnonzero(positions < 0)).size:
        label = texts[codes[unknown[0]]]
        raise table.error(f"unknown label '{label}'; {suggest(label, classes)}", unknown[0], column)
    return positions


def classes_in(columns: Sequence[tuple[DataTable, str]]) -> list[str]:
    """The classes that occur, whatever their letter case. Beside a column of numbers, a word is a mistake."""
    found = [distinct(table, column)[0] for table, column in columns]
    for (table, column), names in zip(columns, found, strict=True):
        if len(names) > MAX_CLASSES:
            cause = f"{len(names):,} classes are past the limit of {MAX_CLASSES:,}; is the task regression?"
            raise table.error(cause, column=column)
    numbered = [names for names in found if isinstance(names[0], int)]
    if numbered:
        _refuse_two_codings(columns, found)
        digits = {int(name) for names in found for name in names if str(name).removeprefix("-").isdecimal()}
        return [str(name) for name in sorted(digits)]
    folded = [{caseless(name) for name in names} for names in found]
    if len(found) > 1 and min(map(len, folded)) > 1 and not set.intersection(*folded):
        return classes_in(columns[:1])  # so that the other column's labels are reported as unknown
    spellings = {caseless(name): name for names in reversed(found) for name in names}
    return [spellings[key] for key in sorted(spellings)]


def _refuse_two_codings(columns: Sequence[tuple[DataTable, str]], found: list[list[Any]]) -> None:
    """As many classes under other numbers, as 1 and 2 beside 0 and 1, are likely to be the same classes."""
    (table, column), first, last = columns[-1], found[0], found[-1]
    if (
        first != last
        and isinstance(last[0], type(first[0]))
        and 1 < len(first) == len(last) <= len(table) / ROWS_PER_CLASS
    ):
        ours, theirs = (", ".join(map(str, names[:6])) for names in (last, first))
        cause = f"the classes are numbered {ours} here, but {theirs} in '{columns[0][1]}'"
        raise table.error(f"{cause}; number them alike or, if they do differ, list all as `classes`", column=column)


def positive_class(classes: Sequence[str], named: str | None, ordered: bool) -> int | None:
    """Which of two classes is the event: the one named, the usual one, or the second of the user's own list."""
    folded = [caseless(name) for name in classes]
    if named is not None:
        return folded.index(caseless(named)) if caseless(named) in folded else None
    if len(classes) != 2:
        return None
    return 0 if (folded[1], folded[0]) in EVENTS else 1 if ordered or tuple(folded) in EVENTS else None


def sorted_positions(classes: Sequence[str]) -> list[int]:
    """The classes' positions in the order of their names, with numbers by value, as scikit-learn sorts them."""
    numbered = all(name.removeprefix("-").isdecimal() for name in classes)
    return sorted(range(len(classes)), key=lambda at: int(classes[at]) if numbered else classes[at])
