"""The one rule for what is independent: which rows belong to one run or person, and which are mere copies."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import name_words
from analyses.binding.copies import Content, original_rows
from analyses.binding.time import COARSE_TIME_NAMES, Floats, clock_columns
from analyses.context import Context
from specs.errors import InputError
from specs.tables.images import ImageTable
from specs.tables.names import fold
from specs.tables.table import DataTable

Indices = NDArray[np.intp]

_NUMBERED = "(id|no|nr|num|number|idx|index|name|uuid|#)"
_RUN = re.compile(f"(run|trace|episode|trial|rollout){_NUMBERED}?")
_PERSON = re.compile(f"(patient|subject|participant){_NUMBERED}?")
_OWNER = re.compile(
    f"{_PERSON.pattern}|(group|session|recording){_NUMBERED}?"
    f"|(scenario|scene|sequence|seq|drive|flight|trip|video|clip|person|user|speaker|driver){_NUMBERED}"
)
_ACTOR = re.compile(f"(vehicle|car|drone|uav|robot|agent|actor|track|object|aircraft|vessel|device){_NUMBERED}?")
_SEED = re.compile("(random|rng|np|env|sim)?seed")
_LAST_RESORT = ("id", "sample_id")  # they may well number the rows


@dataclass(frozen=True)
class Units:
    """The independent units of a table."""

    rows: Indices  # the rows that count, in order: all but the copies
    groups: Indices | None  # for each row that counts, its unit, from 0. None: each is its own
    column: str | None  # the column that tells the units apart, or the time column that restarts
    copies: int  # the rows left out

    @property
    def count(self) -> int:
        return len(self.rows) if self.groups is None else int(self.groups.max()) + 1


def names_runs(column: str) -> bool:
    """Whether a column's name is one such as `run`, `episode_id` or `TrialNo`."""
    return _RUN.fullmatch(fold(column)) is not None


def names_units(column: str) -> bool:
    return names_runs(column) or _OWNER.fullmatch(fold(column)) is not None


def may_name_units(column: str) -> bool:
    """Whether a name is one such as `engine_id`, `serial_number` or `speaker`, and not that of a class."""
    words = name_words(column)
    keyed = not {"id", "pid", "uuid", "serial", "unit"}.isdisjoint(words) or names_units(f"{column}_id")
    return keyed and {"class", "label", "category", "target", "type", "token"}.isdisjoint(words)


def vary_together(values: NDArray[Any], codes: NDArray[Any]) -> bool:
    """Whether rows with one code are alike beyond chance, and enough to matter to the interval of their mean.

    The design effect is the mean's cluster-robust variance over its plain one. For independent rows it is about
    chi-squared over its degrees of freedom, which are few if a few groups or a few rows make up most of the sum.
    """
    from scipy.special import chdtrc

    centred, sizes = values - values.mean(), np.bincount(codes).astype(float)
    if not (squares := centred**2).any():
        return False
    effect = (np.bincount(codes, centred) ** 2).sum() / squares.sum()
    freedom = min(parts.sum() ** 2 / (parts**2).sum() for parts in (sizes, squares))
    return bool(effect > 1.5 and chdtrc(freedom, freedom * effect) < 1e-6)


def _numbered(values: NDArray[Any]) -> Indices:
    """Equal values get equal numbers, from 0 in order of appearance."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _members(groups: Indices) -> list[Indices]:
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def _restarts(time: Floats) -> Indices | None:
    """Each row's run, if time only ever falls by going back to where it began, give or take a period."""
    steps = np.diff(time)
    falls = steps < 0
    if not falls.any() or 2 * (falls.sum() + 1) > len(time) or (steps == 0).any():
        return None
    runs = np.append(0, np.cumsum(falls))
    from_the_start = np.abs(time[1:][falls] - time[0]) < np.median(steps[~falls]) / 2
    return runs if from_the_start.all() and np.bincount(runs).min() > 1 else None


def _is_none(named: str | None, table: DataTable) -> bool:
    return named is not None and named.casefold() == "none" and not table.find(named)


def find_runs(
    table: DataTable, time: Floats | None, named: str | None = None, signals: Collection[str | None] = ()
) -> tuple[dict[str, Indices | slice], list[str]]:
    """A log's runs: each one's rows by its name, and the columns that tell them apart.

    A column such as `run` always does. One such as `patient` does where time does not simply go on.
    """
    if _is_none(named, table):
        return {"": slice(None)}, []
    free = [column for column in table.columns if column not in signals]
    owners = [column for column in free if names_units(column) and not names_runs(column)]
    owners += [column for column in map(table.find, (*_LAST_RESORT, "scenario")) if column in free]
    columns: list[str] = []
    groups = None
    for column in [table.column(named)] if named else [*filter(names_runs, free), *owners]:
        if not named and column in owners and (time is None or _goes_on(time, groups)):
            break
        codes = _numbered(table.labels(column))
        finer = codes if groups is None else _numbered(groups * len(table) + codes)
        # A column that numbers the rows would make each of them a run, and hide every fault of the time.
        if named or (2 * (finer.max() + 1) <= len(table) and finer.max() > (0 if groups is None else groups.max())):
            columns, groups = [*columns, column], finer
    if groups is not None:
        labels = {column: table.labels(column) for column in columns}
        members = _members(groups)
        return {", ".join(f"{name} {labels[name][rows[0]]}" for name in columns): rows for rows in members}, columns
    if time is None or _goes_on(time, None) or (groups := _restarts(time)) is None:
        return {"": slice(None)}, []
    return {f"run {number}": rows for number, rows in enumerate(_members(groups), 1)}, []


def refuse_interleaved(table: DataTable, run: Indices | slice, signals: Collection[str | None]) -> None:
    """Where the rows of several vehicles take turns, one's response would answer another's trigger."""
    for column in table.columns:
        if (
            column not in signals
            and (names_units(column) or _ACTOR.fullmatch(fold(column)))
            and table.width(column) == 1
        ):
            codes = table.distinct(column)[1][run]
            if 2 * np.count_nonzero(np.diff(codes)) > len(codes) >= 4 * len(np.unique(codes)):
                cause = f"the rows take turns by '{column}'; if each has a run of its own, name it with `run` (--run)"
                raise table.error(f"{cause}, and otherwise give `run: none`")


def owners(table: DataTable, apart: Collection[str | None]) -> Callable[[Indices | slice], str]:
    """Gives what a run shares with others, such as `patient = 7`, from its rows."""
    columns = [column for column in table.columns if column not in apart and _PERSON.fullmatch(fold(column))]
    labels = np.array(table.texts(columns[0])) if columns else None
    return lambda rows: "" if labels is None else f"{columns[0]} = {labels[rows][0]}"


def _goes_on(time: Floats, groups: Indices | None) -> bool:
    runs = [time] if groups is None else (time[rows] for rows in _members(groups))
    return all((run[1:] > run[:-1]).all() for run in runs)


def content_of(table: DataTable, apart: Collection[str | None] = ()) -> Content:
    """What the rows say, without the names of their runs. A seed that changed nothing makes no new run."""
    told = [column for column in table.columns if not names_units(column) and not _SEED.fullmatch(fold(column))]
    return Content(table, [column for column in told if column not in apart])


def _coarsest(table: DataTable, columns: Sequence[str], key: str) -> str:
    """Trials within patients are as dependent as the patients' rows. Columns that cut across each other are refused."""
    codes = {column: _numbered(table.labels(column)) for column in columns}
    varying = [column for column in columns if codes[column].any()] or columns
    widest = min(varying, key=lambda column: codes[column].max())
    for column in varying:
        if len(np.unique(codes[column] * len(table) + codes[widest])) > codes[column].max() + 1:
            cause = f"'{widest}' and '{column}' could each tell which rows belong together"
            raise table.error(f"{cause}; name one with `{key}`, or write `{key}: none` if the rows are independent")
    return widest


def _grouping(table: DataTable, apart: Collection[str | None], key: str) -> tuple[str | None, Indices | None]:
    def repeating(columns: Iterable[str | None]) -> list[str]:
        free = [column for column in columns if column and column not in apart and table.width(column) == 1]
        return [column for column in free if len(np.unique(table.labels(column))) < len(table)]

    try:
        columns = repeating(column for column in table.columns if names_units(column))
    except InputError as error:
        cause = f"{error.cause}, and this column tells which rows belong together; if it does not, give `{key}`"
        raise InputError(cause, error.file, error.place) from None
    if columns:
        column = _coarsest(table, columns, key)
        return column, _numbered(table.labels(column))
    for clock in clock_columns(table, apart) or filter(None, [table.find(*COARSE_TIME_NAMES)]):
        with suppress(InputError):  # a time that cannot be read marks no runs
            if clock not in apart and (runs := _restarts(table.times(clock))) is not None:
                return clock, runs
    with suppress(InputError):
        for column in repeating(map(table.find, _LAST_RESORT)):
            return column, _numbered(table.labels(column))
    return None, None


def find_units(
    table: DataTable, named: str | None = None, apart: Collection[str | None] = (), key: str = "group"
) -> Units:
    """The units of a table of samples. `named` is the user's column, given under `key`; `none` counts every row.

    Columns in `apart` have another role, such as a model's input or a protected attribute.
    """
    if _is_none(named, table):
        return Units(np.arange(len(table)), None, None, 0)
    column: str | None
    groups: Indices | None
    if named:
        column, groups = table.column(named), _numbered(table.labels(named))
    else:
        column, groups = _grouping(table, {table.find(name) for name in apart if name}, key)
    if isinstance(table, ImageTable):
        return _with_equal_files(table, column, groups)
    content = content_of(table, [column])
    if groups is None:
        rows = original_rows(content)
        return Units(rows, None, None, len(table) - len(rows))
    members = _members(groups)
    rows = original_rows(content, groups)
    if not named and column in map(table.find, _LAST_RESORT) and len(rows) == len(members):
        return Units(rows, None, None, len(table) - len(rows))
    return Units(rows, _numbered(groups[rows]), column, len(table) - len(rows))


def _with_equal_files(table: ImageTable, column: str | None, groups: Indices | None) -> Units:
    """Rows with one picture, under whatever names, are one unit. So are groups that share a picture."""
    rows, files = np.arange(len(table)), _numbered(table.digests)
    if files.max() + 1 == len(table):
        return Units(rows, groups, column, 0)
    if groups is None:
        return Units(rows, files, table.image_column, 0)
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(rows)), (groups, len(rows) + files)), shape=(2 * len(rows),) * 2)
    return Units(rows, _numbered(csgraph.connected_components(links, directed=False)[1][groups]), column, 0)


def bind_units(
    context: Context,
    role: str,
    table: DataTable,
    named: str | None = None,
    apart: Collection[str | None] = (),
    key: str = "group",
) -> Units:
    """`find_units`, shown in the record."""
    units = find_units(table, named, apart, key)
    facts = {"units_by": units.column, "repeated_rows": units.copies and "counted once"}
    context.bind(role, rows=len(units.rows), units=units.count, **{name: fact for name, fact in facts.items() if fact})
    return units
