"""The one reduction of a formula to a `Query`: disjunctive normal form, with the cases grouped by their input box."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import chain, product
from typing import NamedTuple

from specs.errors import InputError
from specs.formula import Formula, Junction
from specs.query import Case, Query, Region, Row

MAX_CASES = 200_000
MAX_ENTRIES = 20_000_000  # rows in all cases together, and likewise bounds in all boxes
# A box is closed, so a strict bound also stays a row. Leaving such rows out only enlarges the region.
MAX_STRICT_BOUNDS = 32


class _Limit(NamedTuple):
    """One side of a box: side `2 * i` is the lower bound of input i, and `2 * i + 1` its upper bound."""

    side: int
    value: Fraction
    strict: bool

    def tightens(self, other: "_Limit") -> bool:
        if self.value == other.value:
            return self.strict and not other.strict
        return (self.value < other.value) == self.side % 2

    def row(self) -> Row:
        sign = Fraction(1 if self.side % 2 else -1)
        return Row(((self.side // 2, sign),), sign * self.value, self.strict)


_Sides = dict[int, _Limit]  # a box, by the number of each side that is known


class UnboundedInput(InputError):
    """How to bound it depends on the kind of spec."""


def to_query(
    violation: Formula, input_count: int, output_count: int, name: Callable[[int], str] = "X_{}".format
) -> Query:
    """Reduce the formula that describes the violation. `name` gives an input's name for messages."""
    parts = violation.parts if isinstance(violation, Junction) and violation.conjunction else (violation,)
    choices = Junction(True, tuple(part for part in parts if isinstance(part, Junction)))
    cases, entries = _size(choices)
    if cases > MAX_CASES or entries > MAX_ENTRIES:
        raise InputError(f"the formula expands to more than {MAX_CASES:,} cases or {MAX_ENTRIES:,} comparisons")
    sorter = _Sorter(input_count)
    shared_box, shared_rows = sorter.split((part for part in parts if isinstance(part, Row)), {})
    if entries + cases * len(shared_rows) > MAX_ENTRIES:
        raise InputError(f"the formula expands to more than {MAX_ENTRIES:,} comparisons")

    groups: dict[object, tuple[_Sides, list[Case]]] = {}
    for conjunction in _conjunctions(choices):
        box, rows = sorter.split(conjunction, shared_box)
        rows = shared_rows + rows
        links = [row for row in rows if all(variable < input_count for variable, _ in row.terms)]
        key = (tuple(sorted(map(id, box.values()))), tuple(map(id, links)))
        groups.setdefault(key, (box, []))[1].append(tuple(rows))
        if len(groups) * input_count > MAX_ENTRIES:
            raise InputError(f"the formula's input boxes have more than {MAX_ENTRIES:,} bounds in all")
    regions = (_region(shared_box | box, grouped, input_count, name) for box, grouped in groups.values())
    return Query(input_count, output_count, tuple(region for region in regions if region))


def _size(formula: Formula) -> tuple[int, int]:
    """The number of cases in the normal form, and of rows in them all."""
    if isinstance(formula, Row):
        return 1, 1
    sizes = [_size(part) for part in formula.parts if isinstance(part, Junction)]
    rows = len(formula.parts) - len(sizes)
    if not formula.conjunction:
        return rows + sum(count for count, _ in sizes), rows + sum(entries for _, entries in sizes)
    cases = reduce(lambda total, size: min(total * size[0], MAX_CASES + 1), sizes, 1)  # past the limit, stop counting
    return cases, cases * rows + sum(entries * cases // count for count, entries in sizes if count)


def _conjunctions(formula: Formula) -> Iterable[Sequence[Row]]:
    if isinstance(formula, Row):
        return [(formula,)]
    if not formula.conjunction:
        return chain.from_iterable(map(_conjunctions, formula.parts))
    rows = [part for part in formula.parts if isinstance(part, Row)]
    choices = [part for part in formula.parts if isinstance(part, Junction)]
    if any(_size(choice)[0] == 0 for choice in choices):
        return []  # before `product` lists the other choices, whose size the limit did not see
    return (list(chain(rows, *picked)) for picked in product(*map(_conjunctions, choices)))


class _Sorter:
    """Tells the bounds of single inputs from other rows. Equal bounds become one object, so boxes compare by id."""

    def __init__(self, input_count: int) -> None:
        self._input_count = input_count
        self._by_row: dict[int, _Limit | Row] = {}
        self._by_value: dict[tuple[int, int, int, bool], _Limit] = {}

    def split(self, rows: Iterable[Row], outer: _Sides) -> tuple[_Sides, list[Row]]:
        """The bounds that are tighter than those of `outer`, and the other rows."""
        box: _Sides = {}
        others = []
        for row in rows:
            item = self._by_row.get(id(row)) or self._sort(row)
            if isinstance(item, Row):
                others.append(item)
            elif (known := box.get(item.side) or outer.get(item.side)) is None or item.tightens(known):
                box[item.side] = item
        return box, others

    def _sort(self, row: Row) -> _Limit | Row:
        item: _Limit | Row = row
        if len(row.terms) == 1 and row.terms[0][0] < self._input_count:
            item = _limit(*row.terms[0], row.bound, row.strict)
            item = self._by_value.setdefault((item.side, *item.value.as_integer_ratio(), item.strict), item)
        self._by_row[id(row)] = item
        return item


def _limit(variable: int, factor: Fraction, bound: Fraction, strict: bool) -> _Limit:
    ratio = factor.as_integer_ratio()
    value = bound if ratio == (1, 1) else -bound if ratio == (-1, 1) else bound / factor
    return _Limit(2 * variable + (ratio[0] > 0), value, strict)


def _region(box: _Sides, cases: list[Case], input_count: int, name: Callable[[int], str]) -> Region | None:
    """The region of cases that share their rows over inputs alone, or None where it is empty."""
    strict = [limit for limit in box.values() if limit.strict]
    _propagate(box, [row for row in cases[0] if all(variable < input_count for variable, _ in row.terms)])
    lower, upper = ([box.get(side) for side in range(first, 2 * input_count, 2)] for first in (0, 1))
    if any(low and high and _cross(low, high) for low, high in zip(lower, upper, strict=True)):
        return None
    if len(box) < 2 * input_count:
        side = next(side for side in range(2 * input_count) if side not in box)
        raise UnboundedInput(f"input {name(side // 2)} has no {'upper' if side % 2 else 'lower'} bound")
    open_sides = tuple(limit.row() for limit in strict) if len(strict) <= MAX_STRICT_BOUNDS else ()
    return Region(
        tuple([limit.value for limit in lower if limit]),
        tuple([limit.value for limit in upper if limit]),
        tuple(case + open_sides for case in cases),
    )


def _cross(low: _Limit, high: _Limit) -> bool:
    (a, b), (c, d) = low.value.as_integer_ratio(), high.value.as_integer_ratio()
    return a * d >= c * b if low.strict or high.strict else a * d > c * b


def _propagate(box: _Sides, links: list[Row]) -> None:
    """Tighten the box by rows that relate several inputs, for as long as that bounds a new side."""
    known = -1
    while links and known < len(box):
        known = len(box)
        for row in links:
            least = {variable: box.get(2 * variable + (factor < 0)) for variable, factor in row.terms}
            unbounded = [variable for variable, limit in least.items() if limit is None]
            if len(unbounded) > 1:
                continue
            shares = {v: factor * limit.value for v, factor in row.terms if (limit := least[v])}
            room = row.bound - sum(shares.values())
            for variable, factor in row.terms:
                if not unbounded or variable in unbounded:
                    found = _limit(variable, factor, room + shares.get(variable, 0), row.strict)
                    if found.side not in box or found.tightens(box[found.side]):
                        box[found.side] = found
