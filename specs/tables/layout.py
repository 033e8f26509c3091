"""Finds the table among a file's first rows: the separator, the header, and what stands above it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from specs.tables.cells import MISSING, readings, tidy
from specs.tables.times import is_time

Cells = Sequence[str]

HEAD_ROWS = 100
SEPARATORS = "\t;|,"
TOTALS = frozenset({"total", "totals", "grand total"})
_DASHES = re.compile(r"[-–—]+|[(\[]-[)\]]")
UNITS = re.compile(
    r"[(\[].*[)\]]|[mμun]?s|sec|min|[hd]|[kcm]?m|ft|(k?m|deg|rad|u)(/(s|s2|s\^2|h|min))?|mph|k[tn]|°c?|%|k?g|nm?|k?pa|bar"
    r"|m?[va]|k?w|hz|rpm|mg/dl|mmol/l|units?"
)


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each position in a row; empty where a column has no name
    start: int  # how many rows stand above the data
    headed: bool


def split(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line's cells, taken alone."""
    return [next(csv.reader([line.strip("\r\n ")], delimiter=separator, skipinitialspace=True), []) for line in lines]


def find_separator(lines: Sequence[str]) -> str:
    """The separator that gives most lines the same number of cells. The header tells it from a decimal comma."""
    lines = [line for line in lines if line.strip()]
    if all(map(_may_have_decimal_comma, lines[1:])) and not set(lines[0]) & set(SEPARATORS):
        return ";"

    def agreeing(separator: str) -> int:
        widths = [len(cells) for cells in split(lines, separator)]
        usual = Counter(widths[len(widths) // 2 :]).most_common(1)[0][0]
        return widths.count(usual) if usual > 1 else 0

    best = max(SEPARATORS, key=agreeing)
    if agreeing(best):
        return best
    last = lines[-1].split()
    return " " if len(last) > 1 and all(map(readings, last)) else ","


def _may_have_decimal_comma(line: str) -> bool:
    return "," in readings(line) and " " not in line.strip() and ("," in line or "." not in line)


def kind(cell: str) -> str:
    if tidy(cell) in MISSING:
        return "missing"
    return "number" if readings(cell) else "time" if is_time(cell) else "text"


def is_blank(cells: Cells) -> bool:
    return not any(map(str.strip, cells))


def is_remark(cells: Cells) -> bool:
    return cells[0].startswith("# ") or cells[0] == "#"


def is_total(cells: Cells) -> bool:
    return next((tidy(cell).rstrip(":") for cell in cells if cell.strip()), "") in TOTALS


def is_fence(cells: Cells) -> bool:
    """Markdown's, around a table that was copied from a page."""
    return len(cells) == 1 and cells[0].startswith("```")


def is_dashes(cells: Cells) -> bool:
    """Below a header they say that no column has a unit, or underline it."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(cells) > 1 and bool(filled) and all(map(_DASHES.fullmatch, filled))


def is_units(cells: Cells) -> bool:
    filled = [text for text in map(tidy, cells) if text not in MISSING and not _DASHES.fullmatch(text)]
    return bool(filled) and all(map(UNITS.fullmatch, filled))


def with_units(names: Cells, units: Cells) -> list[str]:
    bare = [unit.strip().strip("[]()") for unit in units] + [""] * len(names)
    bare = ["" if _DASHES.fullmatch(unit) else unit for unit in bare]
    return [name if tidy(unit) in MISSING else f"{name} ({unit})" for name, unit in zip(names, bare, strict=False)]


def header_names(cells: Cells) -> list[str]:
    """NumPy writes its header as a comment."""
    names = [cell.strip() for cell in cells]
    return [names[0].removeprefix("# "), *names[1:]]


def find_layout(rows: Sequence[Cells], header: bool = True) -> Layout:
    """`rows` are the first rows that are not blank."""
    body = rows[len(rows) // 2 :][:15]
    width = Counter(map(len, body)).most_common(1)[0][0]
    valued = _valued_columns([row for row in body if len(row) == width])
    filled = max(map(_distinct, rows[: HEAD_ROWS // 4]))
    first = next((at for at, row in enumerate(rows) if _is_data(row, valued, width, opening=at == 0)), len(rows))
    if not valued:
        first = next(at for at, row in enumerate(rows) if _distinct(row) == filled) + header
    above = [at for at in range(first) if header and 2 * len(rows[at]) > width and _may_name(rows[at], valued)]
    if not above:
        return Layout([str(position) for position in range(width)], first if first < len(rows) else 0, headed=False)

    def merit(at: int) -> tuple[bool, bool, int, int]:
        row = rows[at]
        wordy = all(kind(cell) != valued.get(position) for position, cell in enumerate(row))
        return not (is_units(row) and at - 1 in above and _distinct(rows[at - 1]) > 1), wordy, _distinct(row), at

    at = _first_header(rows, max(above, key=merit))
    names = header_names(rows[at])
    if names[0] == "#" and len(names) > width:
        del names[0]
    if names[1:] and not names[0] and valued.get(0) == "time" and "index" not in names:
        names[0] = "index"  # pandas writes its dates without a name
    below = rows[at + 1] if at + 1 < first else []
    worded = any(position in valued and kind(cell) == "text" for position, cell in enumerate(below))
    if is_dashes(below) or (is_units(below) and worded):
        return Layout(with_units(names, below), at + 2, headed=True)
    return Layout(names, at + 1, headed=True)


def _first_header(rows: Sequence[Cells], header: int) -> int:
    """A log that was continued with more columns repeats its header. The rows above that are data, and no title."""
    names = [tidy(cell) for cell in rows[header]]
    for at, row in enumerate(rows[:header]):
        alike = tidy(row[0]) == names[0] and len(set(map(tidy, row)).intersection(names) - {""}) > 1
        if alike and any(kind(cell) == "number" for below in rows[at + 1 : header] for cell in below):
            return at
    return header


def _distinct(cells: Cells) -> int:
    return len({cell.strip() for cell in cells} - {""})


def _valued_columns(body: Sequence[Cells]) -> dict[int, str]:
    """The columns that hold numbers or times, which is what tells data from the words above it."""
    valued = {}
    for position, cells in enumerate(zip(*body, strict=True)):
        kinds = Counter(map(kind, cells))
        usual = max(("number", "time", "text"), key=kinds.__getitem__)
        if usual != "text" and kinds[usual]:
            valued[position] = usual
    return valued


def _is_data(row: Cells, valued: dict[int, str], width: int, opening: bool) -> bool:
    if len(row) < width or row[0].strip().endswith(":") or is_remark(row):
        return False
    kinds = {position: kind(row[position]) for position in valued}
    matching = [position for position, found in kinds.items() if found == valued[position]]
    return bool(matching) and "text" not in kinds.values() and not (opening and _counts_classes(row))


def _counts_classes(row: Cells) -> bool:
    """A header such as `label,0,1`, where columns are named by their class."""
    numbers = [cell.strip() for cell in row if kind(cell) == "number"]
    counting = any(numbers == [str(first + step) for step in range(len(numbers))] for first in (0, 1))
    return counting and len(numbers) > 1 and len(row) > 2 and (numbers[0] == "0" or len(numbers) < len(row))


def _may_name(row: Cells, valued: dict[int, str]) -> bool:
    """A lone title names no table of several columns, but pandas leaves the index of a series unnamed."""
    is_series = len(row) == 2 and not row[0]
    return not is_dashes(row) and sum(kind(cell) != "missing" for cell in row) > (len(valued) > 1 and not is_series)
