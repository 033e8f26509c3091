"""Reads a live stream of CSV or JSON lines, giving each row as soon as its line has arrived."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from specs.errors import InputError
from specs.tables.cells import CellError, decimal_marks, parse_numbers, quoted, readings
from specs.tables.delimited import read_delimited
from specs.tables.json_lines import DECODER, flattened, is_json_lines, read_json_lines
from specs.tables.layout import (
    HEAD_ROWS,
    SEPARATORS,
    Cells,
    header_names,
    is_blank,
    is_dashes,
    is_fence,
    is_remark,
    is_total,
    is_units,
    kind,
    split,
    with_units,
)
from specs.tables.names import Header
from specs.tables.table import DataTable
from specs.tables.times import Stopwatch, parse_lengths, seconds_in, unit_in

Names = Callable[[Header], Sequence[str]]  # gives the names that a column may have
Lines = Iterator[tuple[int, str]]
# The line, the wanted cells and any time, their names, the run and, without a time, all cells by name.
Picked = Iterator[tuple[int, Cells, Cells, str, Mapping[str, object]]]


class Row(NamedTuple):
    line: int
    time: float | None
    values: list[float]  # NaN where a value is missing
    clock: str  # the time column's name with its unit, as in `time (ms)`; empty without one
    dated: bool  # whether dates were converted to seconds
    run: str  # its cell in the run column
    cells: Mapping[str, object]  # all of them by name, in a stream without a time column
    written_unit: str = "s"  # of times such as `100 ms`
    columns: Sequence[str] = ()  # the name of each value, with its unit


def read_rows(
    lines: Iterable[str],
    columns: Sequence[str],
    *,
    time: Names = lambda header: (),
    run: Names = lambda header: (),
    name: str = "stdin",
    coded: Mapping[str, Callable[[str], float]] | None = None,
) -> Iterator[Row]:
    """`time` and `run` choose those columns, and `coded` reads those of text.

    Dates become seconds since the first row.
    """
    filled = ((number, text) for number, line in enumerate(lines, 1) if (text := line.lstrip("\ufeff")).strip())
    opening = []
    for number, text in filled:
        opening.append((number, text))
        if not _is_aside(text):
            break
    if not opening:
        raise InputError("the table is empty", name)
    pick = _json_cells if opening[-1][1].lstrip().startswith("{") else _csv_cells
    numbers, dated, unit = _Numbers(), None, "s"
    seconds: Callable[[str], float] = Stopwatch().seconds
    for number, cells, names, label, named in pick(chain(opening, filled), columns, time, run, name):
        timed = len(cells) > len(columns)
        if coded:
            cells = [
                f"{coded[own](cell):.0f}" if own in coded else cell
                for own, cell in zip([*columns, ""], cells, strict=False)
            ]
        if dated is None:
            dated = timed and kind(cells[-1]) == "time"
            if timed and seconds_in(cells[-1]) is not None:
                dated, unit, seconds = True, unit_in(cells[-1]), lambda cell: parse_lengths([cell])[0]
        try:
            values = numbers.read(cells[:-1] if dated else cells)
            moment = seconds(cells[-1]) if dated else values.pop() if timed else None
            if moment is not None and math.isnan(moment):
                raise CellError("the time is missing")
        except CellError as error:
            raise InputError(error.cause, name, f"line {number}") from None
        clock = "time (s)" if dated else names[-1] if timed else ""
        yield Row(number, moment, values, clock, dated, label, named, unit, names[: len(columns)])


def first_row(lines: Iterable[str], name: str) -> tuple[DataTable, Iterable[str]]:
    """The stream up to its first row of values, as a table, and all its lines again."""
    rest, opening = iter(lines), list[str]()
    for line in rest:
        opening.append(line)
        content = "".join(opening).encode()
        if is_json_lines(content):
            return read_json_lines(content, name), chain(opening, rest)
        cells = re.split(f"[{SEPARATORS}]", line)
        if len(opening) >= HEAD_ROWS or (opening[1:] and any(kind(cell) in ("number", "time") for cell in cells)):
            break
    return read_delimited("".join(opening).encode(), name, header=True), chain(opening, rest)


def _is_aside(line: str) -> bool:
    return is_remark([line]) or is_fence([line])


class _Numbers:
    def __init__(self) -> None:
        self._marks: set[str] = set()  # the decimal marks that the stream has shown
        self._doubtful = ""  # the first cell, such as 1.234, that a decimal comma would give another value

    def read(self, cells: Cells) -> list[float]:
        try:
            if "," in self._marks or "_" in "".join(cells):
                raise ValueError
            values = list(map(float, cells))
        except ValueError:
            self._marks |= decimal_marks(cells)
            values = [parse_numbers([cell], self._marks)[0] for cell in cells]
        if math.inf in values or -math.inf in values:
            raise CellError("a value is infinite")
        if self._doubtful and "," in self._marks:
            cause = f"there is a decimal comma here, but {quoted(self._doubtful)} above was read with a decimal point"
            raise CellError(f"{cause}; write no thousands separator")
        if not self._doubtful and "," not in self._marks:
            grouped = (cell for cell in cells if cell.rstrip()[-4:-3] == "." and "," in readings(cell))
            self._doubtful = next(grouped, "")
        return values


def _with_date(clock: str, date: str) -> str:
    """A time of day, completed by the cell of a `date` column."""
    return f"{date} {clock}" if re.match(r"\s*\d+:", clock) and ":" not in date and kind(date) == "time" else clock


def _positions(header: Header, columns: Sequence[str], time: Names) -> list[int]:
    clock = header.find(*time(header))
    return [header.index(column) for column in columns] + ([] if clock is None else [clock])


def _find_header(lines: Lines, columns: Sequence[str], name: str) -> tuple[Header, str]:
    """The first line that has the wanted columns. It is missing once a line of values has come."""
    widest = Header([], name)
    for _, line in lines:
        rows = {separator: split([line], separator)[0] for separator in SEPARATORS}
        separator = max(rows, key=lambda separator: len(rows[separator]))
        header = Header(header_names(rows[separator]), name)
        if all(header.find(column) is not None for column in columns):
            return header, separator
        if all(kind(cell) != "text" for cell in rows[separator]) and not is_blank(rows[separator]):
            break
        widest = max(widest, header, key=lambda header: len(header.names))
    return widest, ","


def _csv_cells(lines: Lines, columns: Sequence[str], time: Names, run: Names, name: str) -> Picked:
    try:
        header, separator = _find_header(lines, columns, name)
        positions = _positions(header, columns, time)
        width = max(position + 1 for position, column in enumerate(header.names) if column)
        names, clock = [header.names[position] for position in positions], len(positions) > len(columns)
        date, label, total = header.find("date") if clock else None, header.find(*run(header)), 0
        for count, (number, line) in enumerate(lines):
            cells = split([line], separator)[0] if '"' in line else line.split(separator)
            if is_blank(cells) or is_remark(cells) or is_fence(cells):
                continue
            if total:
                raise InputError("a row of totals is not the last", name, f"line {total}")
            if is_total(cells):
                total = number
                continue
            if len(cells) != width and (len(cells) < width or not is_blank(cells[len(header.names) :])):
                cause = f"the row has {len(cells)} cells, but the table has {width} columns"
                raise InputError(cause, name, f"line {number}")
            wanted = [cells[position] for position in positions]
            if date is not None:
                wanted[-1] = _with_date(wanted[-1], cells[date])
            if count or not (is_units(wanted) or is_dashes(cells)):
                named = {} if clock else {key: cell for key, cell in zip(header.names, cells, strict=False) if key}
                yield number, wanted, names, "" if label is None else cells[label].strip(), named
            else:
                names = with_units(names, wanted)
    except csv.Error as error:
        raise InputError(f"a row cannot be read: {error}", name) from None


def _json_cells(lines: Lines, columns: Sequence[str], time: Names, run: Names, name: str) -> Picked:
    """The first object names the columns. A key that a later one lacks is a missing value."""
    keys = None
    for number, line in lines:
        if not line.startswith("{") and _is_aside(line):
            continue
        try:
            sample = DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"the line is not JSON: {error}", name, f"line {number}") from None
        if not isinstance(sample, dict):
            raise InputError("the line is not a JSON object", name, f"line {number}")
        if "[" in line or line.count("{") > 1:
            sample = flattened(sample)
        if keys is None:
            header = Header(list(sample), name)
            keys = [header.names[position] for position in _positions(header, columns, time)]
            date, label = (
                None if at is None else header.names[at] for at in (header.find("date"), header.find(*run(header)))
            )
        wanted = ["NaN" if (cell := sample.get(key)) is None else str(cell) for key in keys]
        clock = len(keys) > len(columns)
        if clock and date:
            wanted[-1] = _with_date(wanted[-1], str(sample.get(date)))
        yield number, wanted, keys, str(sample.get(label, "")), {} if clock else sample
