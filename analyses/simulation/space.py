"""The space of scenarios. Samplers and the search see it as the unit cube."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc, truncnorm

from analyses.simulation.settings import Parameter, Scenario
from analyses.traces.stl.trace import Floats

LEVELS = 4  # the parts into which coverage cuts a range


def held(values: float | list[float], elapsed: Floats) -> Floats:
    """A parameter at these shares of a run's duration, each of its values being held for an equal part."""
    parts = np.array(values, float, ndmin=1)
    return parts[np.minimum((elapsed * len(parts) + 1e-9).astype(int), len(parts) - 1)]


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

    def filling(self, count: int, rng: np.random.Generator) -> Floats:
        return qmc.Sobol(self.dimensions, seed=rng).random_base2(math.ceil(math.log2(max(count, 1))))[:count]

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
        points = rng.random((count, self.dimensions))
        for name, columns in self._columns.items():
            parameter, uniform = self.parameters[name], points[:, columns]
            if parameter.normal and parameter.range:
                mean, std = parameter.normal.mean, parameter.normal.std
                low, high = ((end - mean) / std for end in parameter.range)
                points[:, columns] = (truncnorm.ppf(uniform, low, high) - low) / (high - low)
            elif parameter.weights:
                edges = np.cumsum(parameter.weights) / sum(parameter.weights)
                points[:, columns] = (np.searchsorted(edges, uniform, "right") + 0.5) / len(edges)
        return points

    def coverage(self, points: Floats) -> float:
        """Of all the combinations of two parameters' levels, the share that some point has."""
        levels = np.array([len(self.parameters[name].choices or range(LEVELS)) for name in self.axes])
        taken = np.minimum((points * levels).astype(int), levels - 1) + np.cumsum(levels) - levels
        has = np.zeros((len(points), levels.sum()), np.float32)
        np.put_along_axis(has, taken, 1, axis=1)
        axis = np.repeat(np.arange(self.dimensions), levels)
        together = (has.T @ has)[axis[:, None] < axis] if self.dimensions > 1 else has.sum(axis=0)
        return float(np.mean(together > 0))
