"""Zonotopes, which are vectors of affine forms over shared symbols, for a batch of parts at once.

Every float64 result is widened by `ROUNDOFF` times the sizes of its terms. A sum of up to `MOST_TERMS` products loses
a quarter of that at most, in any order; the rest covers the few operations around it, and libm. What has no
enclosure is NaN, and no comparison that accepts is true of a NaN.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from analyses.proofs.lines import TINY
from encoders.network import Floats

ROUNDOFF, MOST_TERMS = 2.0**-38, 2**13
LARGEST = 1e50  # so that TINY covers an underflow, even once that is multiplied

Rows = slice | NDArray[np.bool_] | NDArray[np.intp]


def up(radius: Floats, size: Floats | float = 0.0) -> Floats:
    """A computed radius, with room for its own rounding and for that of a value whose terms add up to `size`."""
    return radius + ROUNDOFF * (radius + size) + TINY


def times(matrices: Floats, vectors: Floats) -> Floats:
    """[parts, k, n] times [parts, n]."""
    return (matrices @ vectors[..., None])[..., 0]


def total(generators: Floats) -> Floats:
    """The sum of the sizes along the last axis."""
    return abs(generators) @ np.ones(generators.shape[-1])


def diagonal(radius: Floats) -> Floats:
    return radius[..., None] * np.eye(radius.shape[-1])


@dataclass(frozen=True)
class Zonotope:
    """The points `centre + generators @ e`, for every e with entries in [-1, 1]."""

    centre: Floats  # [parts, rows]
    generators: Floats  # [parts, rows, symbols]

    @staticmethod
    def box(low: Floats, high: Floats) -> "Zonotope":
        return Zonotope((low + high) / 2, diagonal(up((high - low) / 2, abs(low) + abs(high))))

    @cached_property
    def radius(self) -> Floats:
        return up(total(self.generators))

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        radius = up(self.radius, abs(self.centre))
        return self.centre - radius, self.centre + radius

    def parts(self, chosen: Rows) -> "Zonotope":
        return Zonotope(self.centre[chosen], self.generators[chosen])

    def rows(self, chosen: Rows) -> "Zonotope":
        return Zonotope(self.centre[:, chosen], self.generators[:, chosen])

    def plus(self, *generators: Floats) -> "Zonotope":
        """With new symbols."""
        return Zonotope(self.centre, np.concatenate([self.generators, *generators], axis=2))

    def above(self, other: "Zonotope", *, shared: bool) -> "Zonotope":
        """The rows of both. The other's symbols are all new or, if `shared`, start with this one's."""
        (parts, rows, symbols), first = self.generators.shape, 0 if shared else self.generators.shape[2]
        generators = np.zeros((parts, rows + other.centre.shape[1], first + other.generators.shape[2]))
        generators[:, :rows, :symbols], generators[:, rows:, first:] = self.generators, other.generators
        return Zonotope(np.hstack([self.centre, other.centre]), generators)

    def reduced(self, first: int, most: int) -> "Zonotope":
        """Girard's (2005) order reduction: the `first` symbols and the `most` largest others stay as they are."""
        fixed, others = self.generators[..., :first], self.generators[..., first:]
        if others.shape[2] <= most + 2 * others.shape[1]:
            return self
        scale = self.radius + 1e-3 * self.radius.max(axis=1, keepdims=True)
        order = np.argsort(-times(abs(others).swapaxes(1, 2), 1 / scale), axis=1, kind="stable")
        others = np.take_along_axis(others, order[:, None], axis=2)
        return Zonotope(self.centre, fixed).plus(others[..., :most], boxed(others[..., most:]))


def boxed(generators: Floats) -> Floats:
    """Two generators a row that enclose them all: a box along their principal axes (Kopetzki et al., 2017).

    `G = axes @ along + rest` holds for any axes, so nothing rests on their being orthogonal.
    """
    spread = generators @ generators.swapaxes(1, 2)
    axes = np.linalg.eigh(np.where(abs(spread) < LARGEST**2, spread, 0.0)).eigenvectors
    along = axes.swapaxes(1, 2) @ generators
    sides = up(total(along))
    rest = up(total(generators - axes @ along), 2 * times(abs(axes), sides))
    return np.concatenate([axes * sides[:, None], diagonal(rest)], axis=2)
