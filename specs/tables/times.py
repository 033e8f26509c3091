"""Dates and clock times as seconds since the first of them."""

import datetime
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from specs.tables.cells import CellError, quoted, tidy
from specs.time_units import SECONDS, UNITS

NANO = 10**9
# A comma before three digits may group thousands.
_LENGTH = re.compile(rf"([+-]?(?:\d+(?:\.\d*|,(?!\d{{3}}\D)\d+)?|0,\d+|\.\d+)(?:e[+-]?\d\d?)?) ?({'|'.join(UNITS)})")
_CLOCK = re.compile(
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[ap]m)?\s*"
    r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?$"
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.年] ?(\d{1,2})[-/.月] ?(\d{1,4})日?")
_DAYS = re.compile(r"(-?\d{1,6}) days?,? \+?")  # before the clock of a duration, as pandas and Python write it
_SHORT_DATE = re.compile(r"\s*(\d\d[-/.]\d\d[-/.])(\d\d)(?!\d)")
_YEAR_LAST = re.compile(r" (\d\d?:\d\d:\d\d(?:\.\d+)?(?: utc| gmt)?)( \d{4})$")  # as C's ctime writes it
_NAMED_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\d\d|\d\d.*\d [a-z]{3,9}$")


@lru_cache(maxsize=4096)
def _day(text: str, day_first: bool) -> int | None:
    """The ordinal of a date, if it is one."""
    try:
        if match := _NUMERIC_DATE.fullmatch(text):
            first, second, third = map(int, match.groups())
            if len(match[1]) == 4:
                return datetime.date(first, second, third).toordinal()
            day, month = (first, second) if day_first or "." in text else (second, first)
            century = 0 if third > 99 else 1900 if third > 68 else 2000  # as POSIX has it
            return datetime.date(century + third, month, day).toordinal()
        if _NAMED_MONTH.search(text):
            from dateutil import parser

            found = parser.parse(text, dayfirst=True, default=datetime.datetime(2000, 1, 1))
            return None if found.time() != datetime.time() else int(found.toordinal())  # a clock that was not read
    except (ValueError, OverflowError):
        pass
    return None


def sole_date(text: str) -> datetime.date | None:
    """The date, if the text gives its day, its month and all of its year, and can mean no other."""
    days = {day for day_first in (True, False) if (day := _day(tidy(text), day_first))}
    whole = re.search(r"\d{4}", text) and len(re.findall(r"\d+|[^\W\d]{3,}", text)) == 3
    return datetime.date.fromordinal(*days) if whole and len(days) == 1 else None


def _nanoseconds(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    minutes = hour * 60 + int(clock["minute"])
    if clock["sign"]:
        offset = int(clock["zone_hours"]) * 60 + int(clock["zone_minutes"] or 0)
        minutes -= offset if clock["sign"] == "+" else -offset
    return (minutes * 60 + int(clock["second"] or 0)) * NANO + int((clock["fraction"] or "").ljust(9, "0")[:9])


def _instant(cell: str, day_first: bool) -> tuple[str, int] | None:
    """The form of a time, which a column must keep to, and its nanoseconds."""
    text = _YEAR_LAST.sub(r"\2 \1", tidy(cell))
    clock = _CLOCK.search(text) if len(text) < 80 else None
    if clock and clock.start() == 0:
        return ("a clock time" if clock["second"] or clock["half"] else "a short clock time"), _nanoseconds(clock)
    if clock and clock["second"] and (days := _DAYS.fullmatch(text[: clock.start()])):
        return "a clock time", int(days[1]) * 86400 * NANO + _nanoseconds(clock)
    day = _day(text[: clock.start()].removesuffix("t").rstrip(" ,_") if clock else text[:80], day_first)
    if day is None:
        return None
    form = "a date with a time zone" if clock and clock["zone"] else "a date without a time zone"
    return form, day * 86400 * NANO + (_nanoseconds(clock) if clock else 0)


def seconds_in(cell: str) -> float | None:
    """Of a length of time such as `0.1 sec`, which is how MATLAB writes a timetable."""
    if not (found := _LENGTH.fullmatch(tidy(cell)[:80])):
        return None
    unit = SECONDS[UNITS[found[2]]]
    return float(Decimal(found[1].replace(",", ".")) * unit.numerator / unit.denominator)


def unit_in(cell: str) -> str:
    """Of a length of time. A date counts in seconds."""
    return UNITS[found[2]] if (found := _LENGTH.fullmatch(tidy(cell)[:80])) else "s"


def parse_lengths(cells: Sequence[str]) -> list[float]:
    lengths = []
    for row, cell in enumerate(cells):
        if (seconds := seconds_in(cell)) is None:
            cause = f"{quoted(cell)} is not a time with a unit, such as 0.1 sec" if cell else "the time is missing"
            raise CellError(cause, row)
        lengths.append(seconds)
    return lengths


def is_time(cell: str) -> bool:
    return any(_instant(cell, day_first) for day_first in (True, False))


class Stopwatch:
    """Reads one column's cells in turn, under both orders of day and month until a cell rules one out."""

    def __init__(self, orders: Sequence[bool] = (True, False)) -> None:
        self._starts: dict[bool, tuple[str, int] | None] = dict.fromkeys(orders)
        self._previous: re.Match[str] | None = None

    def seconds(self, cell: str) -> float:
        before, self._previous = self._previous, (short := _SHORT_DATE.match(cell))
        if before and short and before[1] == short[1] and before[2] != short[2]:
            raise CellError(f"{quoted(cell)} can have its year first or last; write the year with four digits")
        elapsed = {}
        for day_first, start in list(self._starts.items()):
            instant = _instant(cell, day_first)
            if instant is None:
                del self._starts[day_first]
                continue
            self._starts[day_first] = start = start or instant
            if instant[0] == "a short clock time":
                raise CellError(f"{quoted(cell)} can be hours:minutes or minutes:seconds; write hours:minutes:seconds")
            if instant[0] != start[0]:
                raise CellError(f"{quoted(cell)} is {instant[0]}, but the first row has {start[0]}")
            elapsed[day_first] = (instant[1] - start[1]) / NANO
        if not elapsed:
            raise CellError(f"{quoted(cell)} is not a date or a time" if cell.strip() else "the time is missing")
        if len(set(elapsed.values())) > 1:
            raise _ambiguous(cell)
        return elapsed.popitem()[1]


def parse_times(cells: Sequence[str]) -> list[float]:
    """A whole column, so that a later row can settle whether the day or the month comes first."""
    columns, errors = [], []
    for day_first in (True,) if re.match(r"\s*\d{4}", cells[0]) else (True, False):
        watch, column = Stopwatch([day_first]), []
        try:
            for cell in cells:
                column.append(watch.seconds(cell))
            columns.append(column)
        except CellError as error:
            errors.append(CellError(error.cause, len(column)))
    if not columns:
        raise max(errors, key=lambda error: error.row)
    for row, (one, other) in enumerate(zip(columns[0], columns[-1], strict=True)):
        if one != other:
            raise _ambiguous(cells[row], row)
    return columns[0]


def _ambiguous(cell: str, row: int = 0) -> CellError:
    return CellError(f"{quoted(cell)} can be day/month or month/day; write dates as year-month-day", row)
