"""Settles a subproblem that has no neuron left to split. It is linear, so one small LP does."""

import highspy
import numpy as np

from encoders.network import Floats


def best_mix(slopes: Floats, least: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats] | None:
    """The x of a box that minimises the largest of some lines, and the LP's dual weights [lines].

    A line is given by its `slopes` [lines, inputs] and its `least` value on the box. The weights are only hints: a
    backward pass checks that the weighted sum stays above 0.
    """
    count, inputs = slopes.shape
    swings = slopes * (high - low)
    scale = np.abs(swings).sum(axis=1) + np.abs(least) + 1e-300
    if not np.isfinite(scale).all():
        return None
    matrix = np.column_stack([swings / scale[:, None], -np.ones(count)])
    at_low = (least - np.minimum(swings, 0).sum(axis=1)) / scale
    solver = highspy.Highs()
    solver.silent()
    solver.addVars(inputs + 1, np.append(np.zeros(inputs), -np.inf), np.append(np.ones(inputs), np.inf))
    solver.changeColCost(inputs, 1.0)
    starts, columns = np.arange(count) * (inputs + 1), np.tile(np.arange(inputs + 1), count)
    solver.addRows(count, np.full(count, -np.inf), -at_low, matrix.size, starts, columns, matrix.ravel())
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = solver.getSolution()
    weights = np.maximum(-np.array(solution.row_dual), 0.0) / scale
    return low + (high - low) * np.array(solution.col_value[:inputs]), weights / weights.sum()
