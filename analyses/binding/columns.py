"""What a table's column holds and what it is for, by one rule for every kind of check."""

import re
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.tables.cells import MISSING, readings, tidy
from specs.tables.names import split_unit
from specs.tables.table import DataTable, category_name

# A code is a whole number that names a category. Unlike a word, it can be compared with a number.
ColumnType = Literal["number", "code", "category", "date"]
DeclaredType = Literal["number", "category"]
UsualNames = Sequence[Sequence[str]]  # in ranks, from the names that leave no doubt down to those that may mean more

FEW_VALUES = 12  # so few whole numbers are taken one by one, whatever they measure
MOST_CODES = 50
LARGEST_SHARE = 2  # a ratio such as a load may pass 100%
LABEL_RANKS: UsualNames = (
    ("true_label", "y_true", "true_class", "ground_truth"),
    ("label", "labels", "target", "targets", "truth", "actual", "true", "class", "y", "observed", "gt"),
    ("y_test",),
)
LABEL_NAMES = tuple(name for rank in LABEL_RANKS for name in rank)
ROW_NAMES = ("id", "index", "level_0", "row", "row_id", "sample_id", "time", "timestamp")
_KEY_WORDS = {"id", "idx", "index", "uuid", "unnamed", "no", "nr"}
_FILE_WORDS = {"file", "filename", "path", "image", "name"}
_QUANTITY_WORDS = {
    *("age", "years", "months", "weeks", "days", "hours", "minutes", "seconds", "duration", "tenure", "count"),
    *("amount", "income", "price", "speed", "distance", "length", "height", "weight", "temperature", "percent"),
}
_CODE_WORDS = {"code", "id", "class", "category", "type", "group"}


def name_words(name: str) -> list[str]:
    """`yPredProba` and `y_pred (proba)` as y, pred and proba."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())


def column_type(table: DataTable, name: str, declared: Mapping[str, DeclaredType] | None = None) -> ColumnType:
    """The type by all of the column's cells, unless the plan's `types` declare it.

    Whole numbers are codes if they take few values, or up to `MOST_CODES` that repeat and are not named as a quantity.
    That errs on the safe side: a quantity taken value by value hides nothing, but codes taken in ranges hide a group.
    """
    name = table.column(name)
    stated = {table.column(key): value for key, value in (declared or {}).items()}.get(name)
    if stated == "number" or table.width(name) > 1:
        return "number"
    if table.is_dated(name):
        return "date"
    if not table.is_numeric(name):
        return "category"
    try:
        values = table.numbers(name, missing=True, infinite=True)
    except InputError:
        return "category" if stated or _are_codes_and_words(table.distinct(name)[0]) else "number"
    values = values[np.isfinite(values)]
    if stated:
        return "code"
    if (values % 1).any():
        return "number"
    count = len(np.unique(values))
    repeating = count <= min(MOST_CODES, len(values) / 2) and not _is_named_as_quantity(name)
    return "code" if count <= FEW_VALUES or repeating else "number"


def _is_named_as_quantity(name: str) -> bool:
    words = set(name_words(name))
    return bool(split_unit(name)[1] or words & _QUANTITY_WORDS) and not words & _CODE_WORDS


def refuse_percentage(name: str, limit: Fraction, values: NDArray[np.float64], source: str) -> None:
    """`charge >= 20%` means 0.2, which says nothing of a column that counts from 0 to 100."""
    in_percent = "%" in name or not {"pct", "percent", "percentage"}.isdisjoint(name_words(name))
    if in_percent or (np.abs(values[np.isfinite(values)]) > LARGEST_SHARE).any():
        share, points = float(limit), float(100 * limit)
        cause = f"{points:g}% means {share:g}, but '{name}' does not look like a share from 0 to 1"
        raise InputError(f"{cause}; write {points:g} if it is in percent, and otherwise {share:g}", source or None)


def _are_codes_and_words(cells: Sequence[str]) -> bool:
    """`3+` beside 0, 1 and 2 is one more category. A word among fractions or many numbers is a mistake."""
    numbers = [readings(cell) for cell in cells if tidy(cell) not in MISSING]
    whole = all(value.is_integer() for each in numbers for value in each.values())
    return whole and sum(map(bool, numbers)) <= MOST_CODES


def is_key(table: DataTable, name: str, words: Collection[str] = _KEY_WORDS) -> bool:
    """Whether a column only says which row it is: it is named like `PassengerId` or `Unnamed: 0`, and never repeats."""
    named = any(word in words for word in name_words(name)[-1:]) and table.width(name) == 1
    return named and len(table.distinct(name)[0]) == len(table) and not is_measurement(table, name)


def is_measurement(table: DataTable, name: str) -> bool:
    """Whether a column starts with fractions, as a `refractive index` does and no row's number."""
    return any(value % 1 > 0 for cell in table.distinct(name)[0][:MOST_CODES] for value in readings(cell).values())


def require_same_order(table: DataTable, other: DataTable) -> None:
    """Two tables are paired row for row, so a key or a file's name that both have must not be shuffled."""
    for name in other.columns:
        if table.find(name) and all(is_key(each, name, _KEY_WORDS | _FILE_WORDS) for each in (table, other)):
            ours, theirs = table.texts(name), other.texts(name)
            if ours != theirs and set(ours) == set(theirs):
                row = int(np.argmax(np.array(ours) != np.array(theirs)))
                raise other.error(f"the rows are in another order than in {table.source}; sort both alike", row, name)


def has_fractions(table: DataTable, name: str) -> bool:
    try:
        return table.is_numeric(name) and bool((table.numbers(name) % 1).any())
    except InputError:
        if any("." in text or "," in text for text in table.distinct(name)[0]):
            raise
        return False


def usual_column(table: DataTable, ranks: UsualNames, key: str, apart: Collection[str | None] = ()) -> str | None:
    """The column with a usual name for the role that the setting `key` names. Those `apart` have another role.

    Two names of one rank are refused if their columns hold the same sort of values and disagree.
    """
    for names in ranks:
        found = list(dict.fromkeys(column for name in names if (column := table.find(name)) and column not in apart))
        for other in found[1:]:
            if _are_rivals(table, found[0], other):
                raise table.error(
                    f"both column '{found[0]}' and column '{other}' can be `{key}`; say which with `{key}`"
                )
        if found:
            return found[0]
    return None


def _are_rivals(table: DataTable, one: str, other: str) -> bool:
    if table.width(one) != table.width(other) or (other == table.find("y") and table.find("x")):  # a coordinate
        return False
    numbers = [table.width(name) > 1 or column_type(table, name) == "number" for name in (one, other)]
    if any(numbers):
        if not all(numbers):
            return False
        first, second = (table.matrix([name], missing=True, infinite=True) for name in (one, other))
        return not np.array_equal(first, second, equal_nan=True)
    ours, theirs = (category_names(table, name) for name in (one, other))
    classes, others = set(ours.tolist()), set(theirs.tolist())
    return (classes <= others or others <= classes) and not np.array_equal(ours, theirs)


def category_names(table: DataTable, name: str) -> NDArray[np.str_]:
    """Each row's category, the same in any letter case and for 2 as for 2.0. A missing one is empty."""
    cells, codes = table.distinct(name)
    return np.array([category_name(cell) for cell in cells])[codes]


def label_column(table: DataTable, named: str | None = None, apart: Collection[str | None] = ()) -> str | None:
    """The column of true classes or values: the one named, or else one with a usual name that is not `apart`."""
    return table.column(named) if named else usual_column(table, LABEL_RANKS, "label", apart)
