"""The violation that the engine looks for, free of any surface syntax.

Variables are numbered: the network's inputs first, then its outputs. All constants are exact.
"""

from collections.abc import Container
from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Row:
    """`sum(coefficient * variable) <= bound`, or `<` when strict."""

    terms: tuple[tuple[int, Fraction], ...]
    bound: Fraction
    strict: bool = False


# The rows of a case all hold at once. A case without rows is met everywhere in its region.
Case = tuple[Row, ...]


@dataclass(frozen=True)
class Region:
    """A closed, non-empty box of inputs, violated wherever any of its cases is met."""

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    cases: tuple[Case, ...]

    def without(self, numbers: Container[int]) -> "Region":
        """The same box with the other cases."""
        return Region(self.lower, self.upper, tuple(case for at, case in enumerate(self.cases) if at not in numbers))


@dataclass(frozen=True)
class Query:
    """The property holds when no region has a violation. Without regions it is vacuous."""

    input_count: int
    output_count: int
    regions: tuple[Region, ...]
    whole: frozenset[int] = frozenset()  # the inputs that take only whole numbers: other points are no violations
    # Some inputs, each with the closed ranges that hold all its values: points between those are no violations either.
    pieces: tuple[tuple[int, tuple[tuple[Fraction, Fraction], ...]], ...] = ()

    def hull(self) -> tuple[list[Fraction], list[Fraction]]:
        """The corners of the least box that holds every region."""
        return (
            [min(bounds) for bounds in zip(*(region.lower for region in self.regions), strict=True)],
            [max(bounds) for bounds in zip(*(region.upper for region in self.regions), strict=True)],
        )

    def free_inputs(self) -> set[int]:
        """Those that the regions do not fix at one value."""
        sides = zip(*(corner for region in self.regions for corner in (region.lower, region.upper)), strict=True)
        return {index for index, ends in enumerate(sides) if ends.count(ends[0]) < len(ends)}
