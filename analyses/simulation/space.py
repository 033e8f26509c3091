"""The space of scenarios. Samplers and the search see it as the unit cube."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from analyses.binding.time import Floats
from analyses.simulation.settings import Parameter
from analyses.simulation.signals import Scenario

LEVELS = 4  # the parts into which coverage cuts a range


def halton(count: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """A Halton sequence with its digits permuted at random. Importing SciPy's takes longer than most campaigns."""
    primes = (n for n in itertools.count(2) if all(n % factor for factor in range(2, math.isqrt(n) + 1)))
    points = np.zeros((count, dimensions))
    for column, base in zip(points.T, primes, strict=False):
        cells = 1
        while cells < count:
            column += rng.permutation(base)[np.arange(count) // cells % base] / (cells := cells * base)
        column += rng.random(count) / cells
    return points


def truncated_normal(shares: Floats, low: float, high: float) -> Floats:
    """Quantiles of the standard normal distribution between two ends. Logarithms keep them exact far in a tail."""
    from scipy.special import log_ndtr, ndtri_exp

    if low > 0:
        return -truncated_normal(1 - shares, -high, -low)
    with np.errstate(divide="ignore"):
        below = np.logaddexp(log_ndtr(low) + np.log1p(-shares), log_ndtr(high) + np.log(shares))
    return np.clip(ndtri_exp(below), low, high)


class Space:
    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = dict(parameters)
        varied = {name: parameter for name, parameter in parameters.items() if not parameter.is_fixed}
        self.axes = [name for name, parameter in varied.items() for _ in range(parameter.points or 1)]
        self._columns = {name: np.flatnonzero(np.array(self.axes) == name) for name in varied}
        self.dimensions = len(self.axes)

    def scenario(self, point: Floats) -> Scenario:
        scenario: Scenario = {}
        for name, parameter in self.parameters.items():
            shares = point[self._columns[name]].tolist() if name in self._columns else [0.0] * (parameter.points or 1)
            values = [parameter.value(share) for share in shares]
            scenario[name] = values if parameter.points else values[0]
        return scenario

    def point(self, scenario: Scenario) -> Floats:
        """Raises ValueError, KeyError or TypeError for a scenario that is not of this space."""
        point = np.empty(self.dimensions)
        for name, columns in self._columns.items():
            point[columns] = [self.parameters[name].share(value) for value in np.array(scenario[name], object).flat]
        return point

    def snapped(self, points: Floats) -> Floats:
        """The points that `point` gives for these points' scenarios: each choice is at the middle of its part."""
        points = points.copy()
        for name, columns in self._columns.items():
            if count := len(self.parameters[name].choices or ()):
                points[:, columns] = (np.minimum(np.floor(points[:, columns] * count), count - 1) + 0.5) / count
        return points

    def filling(self, count: int, rng: np.random.Generator) -> Floats:
        return halton(count, self.dimensions, rng)

    def boundary(self, count: int, rng: np.random.Generator) -> Floats:
        """Corners, all of them if half the count allows, and then points on the faces."""
        if 2**self.dimensions <= count // 2:
            corners = np.array(list(itertools.product((0.0, 1.0), repeat=self.dimensions)))
        else:
            corners = np.unique(rng.integers(2, size=(count // 2, self.dimensions)), axis=0).astype(float)
        faces = self.filling(count - len(corners), rng)
        turn = np.arange(len(faces))
        faces[turn, turn // 2 % self.dimensions] = turn % 2
        return np.vstack((corners, faces))

    def drawn(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent draws from the parameters' distributions."""
        return self.quantiles(rng.random((count, self.dimensions)))

    def quantiles(self, shares: Floats) -> Floats:
        """The points below which these shares of each parameter's distribution lie."""
        points = shares.copy()
        for name, columns in self._columns.items():
            parameter, uniform = self.parameters[name], points[:, columns]
            if parameter.normal and parameter.range:
                mean, std = parameter.normal.mean, parameter.normal.std
                low, high = ((end - mean) / std for end in parameter.range)
                points[:, columns] = (truncated_normal(uniform, low, high) - low) / (high - low)
            elif parameter.weights:
                edges = np.cumsum(parameter.weights) / sum(parameter.weights)
                points[:, columns] = (np.searchsorted(edges[:-1], uniform, "right") + 0.5) / len(edges)
        return points

    def shares(self, points: Floats) -> Floats:
        """The inverse of `quantiles`, by bisection. A choice gets the share at which it begins."""
        low, high = np.zeros(points.shape), np.ones(points.shape)
        for _ in range(40):
            below = self.snapped(self.quantiles(middle := (low + high) / 2)) < points
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high

    def coverage(self, points: Floats) -> float:
        """Of all the combinations of two parameters' levels, the share that some point has."""
        levels = np.array([len(self.parameters[name].choices or range(LEVELS)) for name in self.axes])
        taken = np.minimum((points * levels).astype(int), levels - 1) + np.cumsum(levels) - levels
        has = np.zeros((len(points), levels.sum()), np.float32)
        np.put_along_axis(has, taken, 1, axis=1)
        axis = np.repeat(np.arange(self.dimensions), levels)
        together = (has.T @ has)[axis[:, None] < axis] if self.dimensions > 1 else has.sum(axis=0)
        return float(np.mean(together > 0))
