"""The rows of a table that meet a condition. Numbers compare as numbers, dates as dates, and words have no order."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.columns import ColumnType, DeclaredType, category_names, column_type, refuse_percentage
from specs.errors import InputError, suggest
from specs.expressions.numeric import FUNCTIONS, evaluate
from specs.expressions.tree import COMPARISONS, Expression, Name, Number, Operation, names, percent_limits
from specs.tables.cells import CellError
from specs.tables.table import DataTable, category_name
from specs.tables.times import is_time, parse_times

DAY = 86_400
_ORIGINS = ("1970-01-01", "1970-01-01T00:00Z", "00:00:00")  # one for each form that times can have
_FORMS = ("a date without a time zone", "a date with a time zone, as in 2024-08-01T00:00Z", "a clock time")
_QUOTED_OR_VALUE = re.compile(
    r"""("[^"]+"|`[^`]+`|'[^']+')|"""
    r"(?<![\w.])\d{4}-\d\d?-\d\d?(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?|"
    r"(?:(?<==)|(?<== ))(?i:true|false)\b"
)
_TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def rows_meeting(table: DataTable, text: str, declared: Mapping[str, DeclaredType] | None = None) -> NDArray[np.bool_]:
    """A name that is no column is a date or a category's value. A date without a time stands for its whole day."""
    from specs.expressions.parser import parse_condition  # a check without conditions starts sooner without it

    # Unquoted, 2024-08-01 would be read as a subtraction, and the end of `night == true` as a condition.
    condition = parse_condition(_QUOTED_OR_VALUE.sub(lambda match: match[1] or f'"{match[0]}"', text))
    binder = _Binder(table, {name: column_type(table, name, declared) for name in names(condition) if table.find(name)})
    numeric = binder.numeric(condition)
    for name, limit in percent_limits(numeric).items():
        refuse_percentage(table.column(name), limit, binder.values[name], table.source)
    return np.broadcast_to(evaluate(numeric, binder.values), len(table))


@dataclass
class _Binder:
    table: DataTable
    types: dict[str, ColumnType]
    values: dict[str, Any] = field(default_factory=dict)

    def numeric(self, part: Expression) -> Expression:
        """The expression with each comparison of dates or words replaced by its answers."""
        if isinstance(part, Name):
            self.values[part.name] = self._numbers(part.name)
        if not isinstance(part, Operation):
            return part
        types = [self._type(operand) for operand in part.operands]
        if part.operator in COMPARISONS and ("date" in types or "category" in types):
            self.values[str(part)] = self._compare_dates(part) if "date" in types else self._compare_words(part)
            return Operation(">", (Name(str(part)), Number(Fraction(0))))
        numeric = Operation(part.operator, tuple(map(self.numeric, part.operands)))
        match part:
            case Operation("==" | "!=", (Name(name), Name(truth))) if truth.casefold() == "true":
                if truth not in self.types and not np.isin(self.values[name], (0, 1)).all():
                    raise InputError(f"'{name}' has other values than 0 and 1; write 1 for true, or compare it with 0")
        return numeric

    def _type(self, operand: Expression) -> ColumnType | None:
        return self.types.get(operand.name) if isinstance(operand, Name) else None

    def _numbers(self, name: str) -> NDArray[np.float64]:
        if name not in self.types and name.casefold() in _TRUTH_VALUES:
            return np.array(_TRUTH_VALUES[name.casefold()])
        if name not in self.types and is_time(name):
            raise InputError(f"{name} is a date, but what it is compared with is no column of dates")
        if name not in self.types:
            raise InputError(f"unknown column or value '{name}'; {suggest(name, self.table.columns)}")
        if self.types[name] in ("date", "category"):
            raise InputError(f"'{name}' is a {self.types[name]}, not a number: it can only be compared")
        return self.table.decimals(name)

    def _compare_words(self, comparison: Operation) -> NDArray[np.bool_]:
        column, other = sorted(comparison.operands, key=lambda operand: self._type(operand) != "category")
        assert isinstance(column, Name)
        if comparison.operator not in ("==", "!="):
            advice = f"list the values, as in {column} == a or {column} == b"
            raise InputError(f"'{column.name}' holds words, which have no order; {advice}")
        words, text = self._words(column.name), other.name if isinstance(other, Name) else str(other)
        if self._type(other) == "category":
            same = words == self._words(text)
        elif not (same := words == category_name(text)).any():
            raise InputError(f"unknown column or value '{text}'; {suggest(text, np.unique(words).tolist())}")
        return np.asarray(same == (comparison.operator == "=="))

    def _words(self, name: str) -> NDArray[Any]:
        words = category_names(self.table, name)
        if (missing := np.flatnonzero(words == "")).size:
            raise self.table.error("the value is missing or NaN", missing[0], self.table.column(name))
        return words

    def _compare_dates(self, comparison: Operation) -> NDArray[np.bool_]:
        sides, forms, whole_days = [], [], False
        for operand in comparison.operands:
            if isinstance(operand, Name) and self._type(operand) == "date":
                cells, codes = self.table.distinct(operand.name)
                elapsed = self.table.times(operand.name)
                # Unless the year comes first, it may take a later row to tell the day from the month.
                first = cells[codes[0]]
                form, start = _since_origin([first] if re.match(r"\s*\d{4}", first) else [first, *cells])
                sides.append(start + elapsed)
            elif isinstance(operand, Name) and operand.name not in self.types and is_time(operand.name):
                form, start = _since_origin([operand.name])
                sides.append(np.array(start))
                whole_days = ":" not in operand.name
            else:
                raise InputError(f"in {comparison}, a date is compared with {operand}; write one such as 2024-08-01")
            forms.append(form)
        if forms[0] != forms[1]:
            raise InputError(f"in {comparison}, one side is {forms[0]}, but the other is {forms[1]}")
        microseconds = [np.round(side, 6) for side in sides]
        return np.asarray(
            FUNCTIONS[comparison.operator](*(each // DAY if whole_days else each for each in microseconds))
        )


def _since_origin(cells: Sequence[str]) -> tuple[str, float]:
    """The form of the first cell's time, and its seconds since 1970 or since midnight."""
    for form, origin in zip(_FORMS, _ORIGINS, strict=True):
        with suppress(CellError):
            return form, -parse_times([*cells, origin])[-1]
    raise InputError(f"'{cells[0]}' can be more than one time, or none; write year-month-day hours:minutes:seconds")
