"""What the text of a cell means as a number."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# "none" and "-" can be the name of a class, so they are missing only where a number is expected.
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
NO_LABEL = frozenset({"", "nan", "na", "n/a", "<na>", "nat", "null", "\\n", *_SPREADSHEET_ERRORS})
MISSING = NO_LABEL | {"none", "-", "--", "—", "?", "-nan"}
WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
WORDS |= {"infinity": math.inf, "-infinity": -math.inf} | dict.fromkeys(MISSING, math.nan)

_GROUPING = {".": ", '", ",": ". '"}
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:\d*|[1-9]\d{{0,2}}([{groups}])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?"
    )
    for mark, groups in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", groups) for mark, groups in _GROUPING.items()}


class CellError(ValueError):
    """A cell that cannot be read, by its position in its column."""

    def __init__(self, cause: str, row: int = 0) -> None:
        super().__init__(cause)
        self.cause, self.row = cause, row


def tidy(cell: str) -> str:
    """The cell in lower case, with plain digits, spaces and minus signs."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("’", "'")
    return cell.strip().lower()


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it can be read with. A missing value is NaN."""
    text = tidy(cell)
    if text in WORDS:
        return dict.fromkeys(_PATTERNS, WORDS[text])
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark, form in _PATTERNS.items() if form.fullmatch(text)}


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell leaves no doubt about."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def parse_numbers(cells: Sequence[str], table_marks: set[str]) -> list[float]:
    """A column's numbers. Its own cells settle the decimal mark, or else those seen in the rest of the table."""
    columns: dict[str, list[float]] = {mark: [] for mark in _PATTERNS}
    doubtful = None
    for row, cell in enumerate(cells):
        found = readings(cell)
        if not found:
            raise CellError(f"{quoted(cell)} is not a number", row)
        columns = {mark: column for mark, column in columns.items() if mark in found}
        if not columns:
            raise CellError(f"{quoted(cell)} has another decimal mark than the rows above it", row)
        for mark, column in columns.items():
            column.append(found[mark])
        if doubtful is None and len(columns) == 2 and abs(found["."] - found[","]) > 0:
            doubtful = row
    if len(columns) == 1 or doubtful is None:
        return next(iter(columns.values()))
    cell = cells[doubtful]
    if "," not in cell and "," not in table_marks:
        return columns["."]
    if "," in cell and len(table_marks) == 1:
        return columns[next(iter(table_marks))]
    both = " or ".join(f"{column[doubtful]:g}" for column in columns.values())
    raise CellError(f"{quoted(cell)} can mean {both}; write a decimal point and no thousands separator", doubtful)


def quoted(cell: str) -> str:
    return repr(cell.strip() if len(cell) <= 40 else cell[:37] + "...")
