"""Named columns, converted on request, with errors that point into the user's file."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.tables.cells import NO_LABEL, CellError, decimal_marks, parse_numbers, readings, tidy
from specs.tables.columns import TextColumn
from specs.tables.layout import kind
from specs.tables.names import Header, caseless, split_unit
from specs.tables.times import NANO, parse_lengths, parse_times, seconds_in

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Column = TextColumn | NDArray[Any]  # an array has numbers, datetimes or timedeltas, and rows along its first axis

MAX_BYTES = 1 << 30
MAX_CELLS = 200_000_000
MAX_COLUMNS = 200_000
SAMPLE_CELLS = 2000
SERIAL_DATES = (32_874, 54_789)  # 1990 to 2050
_DURATION = re.compile(r" *\d+ days?,? \d+:")
_WHOLE = re.compile(r"[+-]?\d{1,18}(?=([.,]0{1,2})?$)")


def check_size(columns: int, cells: int, source: str) -> None:
    for count, limit, what in ((columns, MAX_COLUMNS, "columns"), (cells, MAX_CELLS, "cells")):
        if count > limit:
            raise InputError(f"a table of {count:,} {what} is past the limit of {limit:,}", source)


def may_be_serial_dates(times: Floats) -> bool:
    """Whether numbers could be a spreadsheet's days since 1900, in steps that would be odd ones in seconds."""
    steps = np.abs(np.diff(times[:SAMPLE_CELLS]))
    if not steps.any() or not SERIAL_DATES[0] < times[0] < SERIAL_DATES[1]:
        return False
    step = float(np.median(steps[steps > 0]))
    milliseconds, minutes = step * 1000, step * 24 * 60
    whole_minutes = abs(minutes - round(minutes)) < 0.02 and abs(milliseconds - round(milliseconds)) > 1e-3
    return milliseconds < 0.99 or whole_minutes


class DataTable:
    def __init__(
        self,
        source: str,
        names: Sequence[str],
        columns: Sequence[Column],
        place: Callable[[int], str] = lambda row: f"row {row + 1}",
        headed: bool = True,
        semicolons: bool = False,
    ) -> None:
        """`semicolons` part the cells where the comma is the decimal mark, so a point may then group thousands."""
        if not columns or not len(columns[0]):
            raise InputError("the table is empty: it has no rows of data", source)
        for name, column in zip(names, columns, strict=True):
            if len(column) != len(columns[0]):
                raise InputError(f"'{name}' has {len(column)} rows, but '{names[0]}' has {len(columns[0])}", source)
        self.source, self.columns, self.headed = source, list(names), headed
        self._header, self._columns, self._place = Header(names, source), columns, place
        self._semicolons = semicolons

    def __len__(self) -> int:
        return len(self._columns[0])

    def beside(self, other: "DataTable") -> "DataTable":
        """With the columns of another table of as many rows, each under a name that starts with its source's."""
        names = [*self.columns, *(f"{other.source}: {name}" for name in other.columns)]
        columns = [*self._columns, *other._columns]
        return DataTable(self.source, names, columns, self._place, self.headed, self._semicolons)

    def column_at(self, name: str, rows: NDArray[np.intp]) -> "DataTable":
        """One column alone, with these rows in place of its own."""
        column = self._get_single(name)
        cells = TextColumn(np.array(column.cells())[rows].tolist()) if isinstance(column, TextColumn) else column[rows]
        return DataTable(self.source, [self.column(name)], [cells], self._place, self.headed, self._semicolons)

    def find(self, *names: str) -> str | None:
        """The first of these names that is a column, as the table spells it."""
        index = self._header.find(*names)
        return None if index is None else self.columns[index]

    def column(self, name: str) -> str:
        """The name as the table spells it, or an error that suggests the nearest."""
        return self.columns[self._header.index(name)]

    def unit(self, name: str) -> str:
        """The unit in brackets after a column's name or in the row below it, if any."""
        return split_unit(self.column(name))[1]

    def width(self, name: str) -> int:
        """How many values a row has under this name: more than one for an entry with several axes."""
        column = self._get(name)
        return 1 if isinstance(column, TextColumn) else column.size // len(self)

    def shape(self, name: str) -> tuple[int, ...]:
        """The axes of one row's entry under this name: none for a single value."""
        column = self._get(name)
        return () if isinstance(column, TextColumn) else column.shape[1:]

    def error(self, cause: str, row: int | None = None, column: str | None = None) -> InputError:
        places = ([] if row is None else [self._place(int(row))]) + ([] if column is None else [f"column '{column}'"])
        return InputError(cause, self.source, ", ".join(places) or None)

    def row_name(self, row: int) -> str:
        return f"row {row + 1}"

    def is_numeric(self, name: str) -> bool:
        return self._kind(name) == "number"

    def is_dated(self, name: str) -> bool:
        return self._kind(name) == "time"

    def has_words(self, name: str) -> bool:
        """Whether some cell is neither a number nor missing."""
        column = self._get(name)
        if not isinstance(column, TextColumn) or column.plain_numbers(".") is not None:
            return False
        return not all(map(readings, column.distinct()[0]))

    def declared_states(self, name: str) -> Sequence[str]:
        """All the texts that a column can have, where its file lists them."""
        return ()

    def has_time_units(self, name: str) -> bool:
        """Whether the cells are such as `0.1 sec`."""
        column = self._get(name)
        return isinstance(column, TextColumn) and seconds_in(column.cells(1)[0]) is not None

    def sampled(self, name: str) -> Flags:
        """The rows whose cell is not empty. One that is written as NaN was sampled, and has no value."""
        column = self._get_single(name)
        if not isinstance(column, TextColumn):
            return np.asarray(~np.isnan(column))
        return ~column.is_one_of(("", "NA", "null", "NULL", "\\N"))

    def numbers(self, name: str, missing: bool = False, infinite: bool = False) -> Floats:
        """True and false are 1 and 0. A missing value is NaN where `missing` allows it."""
        self._get_single(name)
        return self.matrix([name], missing, infinite)[:, 0]

    def decimals(self, name: str, missing: bool = False, infinite: bool = False) -> Floats:
        """`numbers` as they print, to compare with a limit: a float32 0.1 read as 0.100000001 would be above 0.1."""
        column, values = self._get_single(name), self.numbers(name, missing, infinite)
        if isinstance(column, TextColumn) or column.dtype not in (np.float16, np.float32):
            return values
        levels, codes = np.unique(column, return_inverse=True)
        return levels.astype(str).astype(np.float64)[codes]

    def matrix(self, names: Sequence[str] | None = None, missing: bool = False, infinite: bool = False) -> Floats:
        """Columns side by side. An entry with several axes gives all its values, flattened."""
        names = self.columns if names is None else names
        values = np.empty((len(self), sum(map(self.width, names))), order="F")
        start = 0
        for name in names:
            block = values[:, start : (start := start + self.width(name))]
            block[:] = self._convert(name).reshape(block.shape)
            if np.isfinite(block).all():
                continue
            if not missing:
                self._refuse(np.isnan(block), "the value is missing or NaN", name)
            if not infinite:
                self._refuse(np.isinf(block), "the value is infinite", name)
        return values

    def labels(self, name: str) -> NDArray[Any]:
        """Integers if all cells are whole numbers or true and false, else text."""
        column = self._get_single(name)
        if not isinstance(column, TextColumn):
            if column.dtype.kind in "biu":
                return column.astype(np.int64)
            self._refuse(np.isnan(column), "the value is missing or NaN", name)
            whole = column.dtype.kind == "f" and np.all((column == np.round(column)) & (np.abs(column) < 2**53))
            return column.astype(np.int64 if whole else str)
        cells, codes = column.distinct()
        texts = [tidy(cell) for cell in cells]
        self._refuse(np.array([text in NO_LABEL for text in texts])[codes], "the value is missing or NaN", name)
        numbers = [_whole_number(text) for text in texts]
        return np.array([unicodedata.normalize("NFC", cell.strip()) for cell in cells] if None in numbers else numbers)[
            codes
        ]

    def distinct(self, name: str) -> tuple[Sequence[str], NDArray[np.int64]]:
        """The column's different cells as text, and which of them each row has."""
        column = self._get_single(name)
        if isinstance(column, TextColumn):
            return column.distinct()
        values, codes = np.unique(column, return_inverse=True)
        return values.astype(str).tolist(), codes

    def texts(self, name: str) -> list[str]:
        column = self._get_single(name)
        return [cell.strip() for cell in column.cells()] if isinstance(column, TextColumn) else list(map(str, column))

    def times(self, name: str) -> Floats:
        """Numbers as they are, or in seconds if each has a unit. Dates and clock times as seconds since the first."""
        column = self._get_single(name)
        if self.has_time_units(name):
            with self._placing(name):
                return np.array(parse_lengths(self.texts(name)))
        if not self.is_dated(name):
            return self.decimals(name)
        if not isinstance(column, TextColumn):
            self._refuse(np.isnat(column), "the time is missing", name)
            return np.asarray((column - column[0]) / np.timedelta64(1, "s"), dtype=np.float64)
        if (instants := column.iso_instants()) is not None:
            return (instants - instants[0]) / NANO
        with self._placing(name):
            return np.array(parse_times(column.cells()))

    def durations(self, name: str) -> Floats | None:
        """Seconds, if the column has lengths of time as pandas keeps or writes them. A missing one is NaN."""
        column = self._get(name)
        if not isinstance(column, TextColumn):
            return column.reshape(-1) / np.timedelta64(1, "s") if column.dtype.kind == "m" else None
        if not any(map(_DURATION.match, column.spread(50))):
            return None
        cells, codes = column.distinct()
        present = [cell if tidy(cell) not in NO_LABEL else "00:00:00" for cell in cells]
        with self._placing(name, codes):
            *seconds, zero = parse_times([*present, "00:00:00"])
        return np.where([tidy(cell) in NO_LABEL for cell in cells], np.nan, np.array(seconds) - zero)[codes]

    def _get(self, name: str) -> Column:
        return self._columns[self._header.index(name)]

    def _get_single(self, name: str) -> Column:
        if self.width(name) != 1:
            raise self.error(f"one value a row is expected, but there are {self.width(name)}", column=name)
        column = self._get(name)
        return column if isinstance(column, TextColumn) else column.reshape(-1)

    def _kind(self, name: str) -> str:
        column = self._get(name)
        if not isinstance(column, TextColumn):
            return "time" if column.dtype.kind in "mM" else "number"
        kinds = [kind(cell) for cell in column.spread(50)]
        return max(("number", "time", "text"), key=kinds.count)

    def _convert(self, name: str) -> NDArray[Any]:
        column = self._get(name)
        if not isinstance(column, TextColumn):
            if column.dtype.kind in "mM":
                raise self.error("numbers are expected, but these are times", column=name)
            return column
        if (values := column.plain_numbers("," if "," in self._decimal_marks else ".")) is not None:
            return values
        cells, codes = column.distinct()
        with self._placing(name, codes):
            return np.array(parse_numbers(cells, self._decimal_marks))[codes]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        rows = max(1, SAMPLE_CELLS // len(self._columns))
        texts = [column for column in self._columns if isinstance(column, TextColumn)]
        marked = [cell for column in texts for cell in column.cells(rows) if "," in cell or "." in cell]
        marks = decimal_marks(marked)
        in_doubt = self._semicolons and not marks and any("." in cell and readings(cell) for cell in marked)
        return {".", ","} if in_doubt else marks

    @contextmanager
    def _placing(self, name: str, codes: NDArray[np.int64] | None = None) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            row = error.row if codes is None else int(np.argmax(codes == error.row))
            raise self.error(error.cause, row, self.column(name)) from None

    def _refuse(self, wrong: NDArray[np.bool_], cause: str, name: str) -> None:
        if wrong.any():
            raise self.error(cause, np.nonzero(wrong)[0][0], self.column(name))


def category_name(cell: str) -> str:
    """The same in any letter case, and for 2 as for 2.0. That of a missing value is empty."""
    text = tidy(cell)
    number = _whole_number(text)
    return "" if text in NO_LABEL else caseless(text) if number is None else str(number)


def _whole_number(text: str) -> int | None:
    """`1.10` and `1e3` stay text, since they can name a version or a run. NumPy saves 3 as `3.000e+00`."""
    if match := _WHOLE.match(text):
        return int(match[0])
    value = readings(text).get(".", np.nan) if text in ("true", "false") or "e+" in text else np.nan
    return int(value) if value.is_integer() and abs(value) < 2**53 else None
