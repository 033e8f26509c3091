"""A set of windows of a log, as a box of variables that are added to one fixed window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.claims.subject import Values
from encoders.network import Floats

Cell = tuple[int, int]  # a sample and a column


@dataclass(frozen=True)
class Freedom:
    """A variable that is added to some cells of a window."""

    name: str
    low: Fraction
    high: Fraction
    cells: tuple[Cell, ...]
    usual: Fraction = Fraction(0)


@dataclass(frozen=True)
class WindowSet:
    """The windows that are `fixed` plus their freedoms."""

    name: str
    columns: tuple[str, ...]
    fixed: Floats  # [samples, columns]
    freedoms: tuple[Freedom, ...] = ()

    def freed(self, ranges: Mapping[Cell, tuple[Fraction, Fraction]]) -> "WindowSet":
        """Each of these cells takes any value in its range."""
        fixed, freedoms = self.fixed.copy(), list(self.freedoms)
        for cell, (low, high) in ranges.items():
            fixed[cell] = 0
            freedoms.append(Freedom(self.label(cell), low, high, (cell,), (low + high) / 2))
        return replace(self, fixed=fixed, freedoms=tuple(freedoms))

    def noisy(self, radii: Mapping[int, Fraction]) -> "WindowSet":
        """Each sample of these columns moves on its own."""
        cells = ((sample, column) for sample in range(len(self.fixed)) for column in radii if radii[column])
        values = {cell: Fraction(self.fixed[cell]) for cell in cells}
        return self.freed({cell: (value - radii[cell[1]], value + radii[cell[1]]) for cell, value in values.items()})

    def shifted(self, reaches: Mapping[int, Fraction], samples: int) -> "WindowSet":
        """The newest samples of each of these columns move together. These freedoms come first."""
        newest = range(len(self.fixed) - samples, len(self.fixed))
        shifts = [
            Freedom(f"fault of {self.columns[column]}", -reach, reach, tuple((sample, column) for sample in newest))
            for column, reach in reaches.items()
        ]
        return replace(self, freedoms=(*shifts, *self.freedoms))

    def label(self, cell: Cell) -> str:
        age = len(self.fixed) - 1 - cell[0]
        return self.columns[cell[1]] + (f"[-{age}]" if age else "")

    @property
    def box(self) -> list[tuple[Fraction, Fraction]]:
        return [(each.low, each.high) for each in self.freedoms]

    @cached_property
    def centre(self) -> Floats:
        return np.array([each.usual for each in self.freedoms], dtype=float)

    def windows(self, points: Sequence[Values] | Floats) -> Floats:
        """[points, samples, columns]"""
        windows = np.repeat(self.fixed[None], len(points), axis=0)
        for freedom, values in zip(self.freedoms, np.array(points, dtype=float).T, strict=True):
            for sample, column in freedom.cells:
                windows[:, sample, column] += values
        return windows

    def at(self, point: Values) -> Floats:
        """[samples, columns]"""
        return np.asarray(self.windows([point])[0])
