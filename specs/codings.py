"""Categories, whole numbers and missing values as real numbers, which is all that a query or a network knows.

Text is its position in a list of labels. A missing value is a code below the input's range.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from specs.query import Case, Query, Region, Row

MOST_LEVELS = 1024  # of a category, and of a whole number that a model may look up in a table
MOST_REGIONS = 64  # into which a query is split by the values of its inputs
MOST_WORTH_FIXING = 8  # whole inputs: among more, fixing a few of them only repeats the work
MISSING = "missing"

Floats = NDArray[np.float64]
Piece = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Missing:
    code: Fraction
    lowest: Fraction  # of the values that are present

    @property
    def cut(self) -> float:
        """Any number below it is read as missing."""
        return float(self.code + self.lowest) / 2


@dataclass(frozen=True, eq=False)
class Coding:
    """The numbers that one input takes."""

    whole: bool = False
    levels: tuple[Fraction, ...] = ()  # all of them but the missing code, ascending, if they are few
    is_category: bool = False  # no level is nearer than another
    labels: tuple[str, ...] = ()  # the text for 0, 1, ...
    missing: Missing | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)  # of an integer type, beyond which a value would wrap around

    @classmethod
    def of_text(cls, labels: Sequence[str]) -> "Coding":
        return cls(True, tuple(map(Fraction, range(len(labels)))), True, tuple(labels))

    @classmethod
    def of_numbers(cls, values: Sequence[Fraction]) -> "Coding":
        return cls(all(value.denominator == 1 for value in values), tuple(sorted(set(values))), True)

    def with_levels(self, low: Fraction | float, high: Fraction | float) -> "Coding":
        """For a whole number that stays in this range."""
        low, high = self.inward(Fraction(low), Fraction(high))
        levels = range(int(low), int(high) + 1) if high - low < MOST_LEVELS else ()
        return replace(self, levels=tuple(map(Fraction, levels)))

    def inward(self, low: Fraction, high: Fraction) -> Piece:
        """The ends of a range, moved to whole numbers within the limits if the input is whole."""
        if not self.whole:
            return low, high
        return Fraction(max(math.ceil(low), self.limits[0])), Fraction(min(math.floor(high), self.limits[1]))

    def or_missing(self, lowest: Fraction, gap: Fraction) -> "Coding":
        """With a code about `gap` below `lowest`, that float32 holds exactly and that is whole if the input is."""
        gap = max(gap, abs(lowest) / 1024, Fraction(int(self.whole))) or Fraction(1)
        unit = Fraction(2) ** math.floor(math.log2(gap))
        return replace(self, missing=Missing(math.floor((lowest - gap) / unit) * unit, lowest))

    @cached_property
    def is_unbroken(self) -> bool:
        """Whether it takes every whole number of its range, so that `Query.whole` says all there is."""
        gapless = not self.levels or self.levels[-1] - self.levels[0] == len(self.levels) - 1
        return self.whole and gapless and not self.missing

    @property
    def is_exact(self) -> bool:
        """Whether float16, and so any type, holds each level."""
        return self.whole and bool(self.levels) and max(-self.levels[0], self.levels[-1]) <= 2048 and not self.missing

    @cached_property
    def _levels(self) -> Floats:
        return np.array(self.levels, dtype=float)

    def nearest(self, values: Floats) -> Floats:
        """The nearest numbers that the input takes, in float64. NaN stays."""
        if self.levels:
            found = self._levels[np.searchsorted((self._levels[1:] + self._levels[:-1]) / 2, values)]
        else:
            found = np.clip(np.rint(values), *self.limits) if self.whole else values
        if self.missing:
            present = np.maximum(found, float(self.missing.lowest))
            found = np.where(values < self.missing.cut, float(self.missing.code), present)
        return np.where(np.isnan(values), np.nan, found)

    def exactly_nearest(self, value: Fraction) -> Fraction:
        if self.missing and value < self.missing.lowest:
            return self.missing.code if value < self.missing.cut else self.missing.lowest
        if self.is_category:
            return min(self.levels, key=lambda level: abs(level - value))
        return Fraction(min(max(round(value), self.limits[0]), self.limits[1])) if self.whole else value

    def takes(self, value: Fraction) -> bool:
        """As a value that is present."""
        if self.levels:
            return value in self.levels
        return self.exactly_nearest(value) == value and not self.is_missing(value)

    def is_missing(self, value: Fraction | float) -> bool:
        return value != value or (self.missing is not None and value < self.missing.cut)

    def word(self, value: Fraction | float) -> str | None:
        """What a number stands for, unless that is itself."""
        if self.is_missing(value):
            return MISSING
        return self.labels[min(max(round(value), 0), len(self.labels) - 1)] or MISSING if self.labels else None

    def pieces(self, low: Fraction, high: Fraction) -> list[Piece]:
        """Closed ranges, ascending, that hold every number which the input takes in [low, high]."""
        found = []
        if self.missing:
            found = [(self.missing.code, self.missing.code)] if low <= self.missing.code <= high else []
            low = max(low, self.missing.lowest)
        low, high = self.inward(low, high)
        if self.is_category:
            return found + [(level, level) for level in self.levels if low <= level <= high]
        if self.whole and high - low < MOST_REGIONS:
            return found + [(Fraction(value), Fraction(value)) for value in range(int(low), int(high) + 1)]
        return found + ([(low, high)] if low <= high else [])


class Codings(Mapping[int, Coding]):
    """By the input's position. An input without a coding takes every number of its range."""

    def __init__(self, by_input: Mapping[int, Coding] | None = None) -> None:
        self._by_input = dict(sorted((by_input or {}).items()))

    def __getitem__(self, index: int) -> Coding:
        return self._by_input[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_input)

    def __len__(self) -> int:
        return len(self._by_input)

    @cached_property
    def groups(self) -> dict[Coding, list[int]]:
        """The inputs of each coding. All the pixels of an image share one."""
        groups = defaultdict(list)
        for index, coding in self._by_input.items():
            groups[coding].append(index)
        return dict(groups)

    def without(self, *inputs: int) -> "Codings":
        return Codings({index: coding for index, coding in self.items() if index not in inputs})

    def nearest(self, rows: Floats) -> Floats:
        """[..., inputs]: the nearest points that the inputs take, in float64."""
        moved = np.array(rows, dtype=float) if self else rows
        for coding, inputs in self.groups.items():
            moved[..., inputs] = coding.nearest(moved[..., inputs])
        return moved

    def exactly_nearest(self, point: Sequence[Fraction]) -> list[Fraction]:
        moved = list(point)
        for index, coding in self.items():
            moved[index] = coding.exactly_nearest(moved[index])
        return moved

    def restrict(self, query: Query, most_regions: int = MOST_REGIONS) -> Query:
        """A query with the same violations among the points that the inputs take, and with fewer other points.

        Each range shrinks to the first and the last number taken. Then inputs are split into their pieces, for as
        long as the regions stay few: first those with gaps, and among them those with the fewest pieces.
        """
        share = max(most_regions // max(len(query.regions), 1), 1)
        regions = tuple(part for region in query.regions for part in self._split(region, share))
        whole = frozenset(index for index, coding in self.items() if coding.whole)
        return replace(query, regions=regions, whole=query.whole | whole)

    def with_pieces(self, query: Query) -> Query:
        """As `restrict`, but no region is split: the query lists the pieces of each input that has gaps."""
        query = self.restrict(query, 1)
        pieces = []
        for index, coding in self.items() if query.regions else ():
            if not coding.is_unbroken:
                ends = [end[index] for region in query.regions for end in (region.lower, region.upper)]
                pieces.append((index, tuple(coding.pieces(min(ends), max(ends)))))
        return replace(query, pieces=tuple(pieces))

    def _split(self, region: Region, most: int) -> Iterator[Region]:
        choices = {index: self._pieces(region, index) for index in self}
        if not all(choices.values()):
            return
        count, few = 1, sum(len(pieces) > 1 for pieces in choices.values()) <= MOST_WORTH_FIXING
        for index in sorted(choices, key=lambda index: (self[index].is_unbroken, len(choices[index]), index)):
            if count * len(pieces := choices[index]) > most or (self[index].is_unbroken and not few):
                choices[index] = [(pieces[0][0], pieces[-1][1])]
            count *= len(choices[index])
        for picked in product(*choices.values()):
            lower, upper = list(region.lower), list(region.upper)
            for index, (low, high) in zip(choices, picked, strict=True):
                lower[index], upper[index] = low, high
            settled = (self._on_box(case, lower, upper) for case in region.cases)
            if cases := tuple(case for case in settled if case is not None):
                yield Region(tuple(lower), tuple(upper), cases)

    def _pieces(self, region: Region, index: int) -> list[Piece]:
        """Without an end that a strict row of every case excludes, as `x < 3` does 3."""
        coding, low, high = self[index], region.lower[index], region.upper[index]

        def is_open(sign: int, end: Fraction) -> bool:
            bounds = (row for row in region.cases[0] if row.strict and row.terms == ((index, sign),))
            return any(row.bound == sign * end and all(row in case for case in region.cases) for row in bounds)

        if not region.cases:
            return []
        excluded = [end for sign, end in ((-1, low), (1, high)) if is_open(sign, end)]
        if coding.whole:
            low = Fraction(math.floor(low) + 1) if low in excluded else low
            high = Fraction(math.ceil(high) - 1) if high in excluded else high
        return [piece for piece in coding.pieces(low, high) if not piece[0] == piece[1] in excluded]

    def _on_box(self, case: Case, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> Case | None:
        """The case without the rows on coded inputs that the whole box meets, or None if none of it meets one."""
        rows: list[Row] = []
        for row in case:
            if not all(variable in self._by_input for variable, _ in row.terms):
                rows.append(row)
                continue
            if all(self[variable].whole and factor.denominator == 1 for variable, factor in row.terms):
                row = Row(row.terms, Fraction(math.ceil(row.bound) - 1 if row.strict else math.floor(row.bound)))
            ends = [sorted((factor * lower[variable], factor * upper[variable])) for variable, factor in row.terms]
            least, most = (sum(pair[side] for pair in ends) for side in (0, 1))
            if least > row.bound or (row.strict and least == row.bound):
                return None
            if most > row.bound or (row.strict and most == row.bound):
                rows.append(row)
        return tuple(rows)


WHOLE_NUMBER = Coding(whole=True)
