"""Looks for the scenario of least robustness with few simulations.

A radial-basis model of the robustness so far screens many random steps from the best scenario, and only the most
promising few are simulated (after Regis and Shoemaker's stochastic response surfaces). When the steps have shrunk
without progress, the search starts again from the best scenario that is far from where it has been.
"""

from collections.abc import Callable

import numpy as np

from analyses.binding.time import Floats

CANDIDATES = 300
NEIGHBOURS = 60
LARGEST_STEP, SMALLEST_STEP = 0.25, 0.004
# For each simulation of a batch, the weight of the model against the distance from what has been tried. The size of a
# batch is fixed, so that the result does not depend on the number of cores.
TRUST = (1.0, 0.95, 0.8, 0.5)
SPENT_RADIUS = 0.2


def _distances(points: Floats, others: Floats) -> Floats:
    """Between all pairs. Importing SciPy's `cdist` takes longer than the search."""
    points, others = points - others[0], others - others[0]  # so that close points lose no digits
    squares = (points**2).sum(axis=1)[:, None] + (others**2).sum(axis=1) - 2 * points @ others.T
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def _cubes(points: Floats, others: Floats) -> Floats:
    distances = _distances(points, others)
    return distances * distances * distances


def _predicted(points: Floats, values: Floats, candidates: Floats) -> Floats:
    """A cubic spline with a linear trend. Its ridge lets it bear repeated points and noise."""
    scale = np.abs(points - points[0]).max() or 1.0
    points, candidates = (points - points[0]) / scale, (candidates - points[0]) / scale
    trend = np.column_stack((np.ones(len(points)), points))
    system = np.block([[_cubes(points, points), trend], [trend.T, np.zeros((trend.shape[1],) * 2)]])
    ridge = np.append(np.full(len(points), 1e-8), np.full(trend.shape[1], -1e-8))
    weights = np.linalg.solve(system + np.diag(ridge), np.append(values, np.zeros(trend.shape[1])))
    return np.column_stack((_cubes(candidates, points), np.ones(len(candidates)), candidates)) @ weights


def _spread(values: Floats) -> Floats:
    return (values - values.min()) / (np.ptp(values) or 1.0)


def _directions(better: Floats, rng: np.random.Generator) -> Floats:
    """Half are any; half follow the offsets to the best neighbours, and so run along a narrow valley."""
    dimensions = better.shape[1]
    directions = rng.normal(size=(CANDIDATES, dimensions))
    along = better / (np.sqrt((better**2).sum() / dimensions) or 1.0)
    directions[::2] = rng.normal(size=(CANDIDATES // 2, len(along))) @ along
    return directions


def _proposals(points: Floats, values: Floats, centre: int, step: float, rng: np.random.Generator) -> Floats:
    dimensions = points.shape[1]
    near = np.argsort(np.linalg.norm(points - points[centre], axis=1), kind="stable")[: NEIGHBOURS + 4 * dimensions]
    best = near[np.argsort(values[near], kind="stable")[: 2 * dimensions + 2]]
    lengths = step * 2.0 ** rng.integers(-2, 2, size=(CANDIDATES, 1))
    candidates = np.clip(points[centre] + lengths * _directions(points[best] - points[centre], rng), 0, 1)
    excess = values[near] - values[near].min()
    heights = np.log1p(excess / (np.median(excess) or 1.0))  # a few huge values would make the spline swing
    promise = _spread(_predicted(points[near], heights, candidates))
    distance, chosen = _distances(candidates, points[near]).min(axis=1), []
    for trust in TRUST:
        score = trust * promise + (1 - trust) * _spread(-distance)
        chosen.append(candidates[np.argmin(np.where(distance > step / 50, score, np.inf))])
        distance = np.minimum(distance, np.linalg.norm(candidates - chosen[-1], axis=1))
    return np.array(chosen)


def _tamed(values: Floats) -> Floats:
    """Finite values for the model. A run without a robustness is of no interest."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    return np.nan_to_num(values, nan=finite.max(), posinf=finite.max(), neginf=finite.min())


def minimise(
    simulate: Callable[[Floats], Floats], points: Floats, values: Floats, budget: int, rng: np.random.Generator
) -> None:
    """Spend `budget` simulations, going on from `points` of the unit cube and their robustness `values`."""
    end, dimensions = len(points) + budget, points.shape[1]
    spent = np.zeros(end, bool)  # the points from which a new start would lead nowhere new
    centre, step = -1, LARGEST_STEP  # without a centre, the search starts anew
    while (count := len(points)) < end:
        if centre < 0 and not spent[:count].all():
            centre, step = int(np.argmin(np.where(spent[:count], np.inf, _tamed(values)))), LARGEST_STEP
        if centre < 0:
            proposed = rng.random((len(TRUST) + 2 * dimensions, dimensions))[: end - count]
        else:
            proposed = _proposals(points, _tamed(values), centre, step, rng)[: end - count]
        points, values = np.vstack((points, proposed)), np.append(values, simulate(proposed))
        if centre < 0:
            continue
        spent[count : len(points)] = spent[centre] = True
        tamed = _tamed(values)
        best = count + int(np.argmin(tamed[count:]))
        gain = tamed[centre] - tamed[best]
        step = min(LARGEST_STEP, step * 1.3) if gain > 0.01 * abs(tamed[centre]) else step * 0.6
        centre = best if gain > 0 else centre
        if step < SMALLEST_STEP:
            spent[: len(points)] |= np.abs(points - points[centre]).max(axis=1) < SPENT_RADIUS
            centre = -1
