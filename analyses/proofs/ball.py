"""Checks a claim about a Euclidean ball by one pass of CROWN, whose lines are bounded on the ball and not on its box.

On the ball, `a . (x - centre) >= -|a * radii|` by Cauchy and Schwarz. There is nothing to search for, so no hints.
"""

from dataclasses import dataclass

import numpy as np

from analyses.parallel import spans
from analyses.proofs.backward import Objectives, wanted_neurons
from analyses.proofs.cases import Cases, free_inputs, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from analyses.proofs.rules import Rules
from encoders.network import Floats
from specs.query import Region

BODY = b"ball 1\n"


@dataclass(frozen=True)
class Ball:
    """The points `centre + radii * e` with `|e| <= 1`."""

    centre: Floats
    radii: Floats


def is_ruled_out(rules: Rules, region: Region, ball: Ball) -> bool:
    """Whether each case has a row that no point of both the region and the ball meets."""
    with np.errstate(all="ignore"):
        known, roles = Enclosure(rules, *starting_bounds(rules, [region])), rules.roles(free_inputs(region))
        for index in range(len(rules.steps)):
            known.enclose(index)
            boxes, neurons = wanted_neurons(known, roles, index)
            for part in spans(len(neurons), rules.lanes // 2):
                objectives = Objectives(known, boxes[part].repeat(2))
                objectives.add(neurons[part], np.kron(np.eye(len(neurons[part])), [[1], [-1]]).astype(float))
                bound = _least(known, objectives, ball)
                known.narrow((boxes[part], neurons[part]), bound[::2], -bound[1::2])
        cases = Cases.of(rules, region.cases)
        rows, is_above = np.arange(len(cases.constant)), np.zeros(len(cases.constant), bool)
        for part in spans(len(rows), rules.lanes):
            is_above[part] = _least(known, row_objectives(known, cases, rows[part]), ball) > 0
    return all(is_above[start:end].any() for start, end in zip(cases.row_start, cases.row_start[1:], strict=False))


def row_objectives(known: Enclosure, cases: Cases, rows: np.ndarray) -> Objectives:
    """One in each lane, on the enclosure's first box."""
    objectives = Objectives(known, boxes := np.zeros(len(rows), int))
    cases.add_rows(objectives, known, boxes, np.arange(len(rows)), rows, np.ones(len(rows)))
    return objectives


def _least(known: Enclosure, objectives: Objectives, ball: Ball) -> Floats:
    """The line is `bound + slopes . (r - corner)`, and the input neurons r are x to within the input layer's error."""
    bound, (inputs, slopes) = objectives.least()
    low, high, centre = known.low[0, inputs], known.high[0, inputs], ball.centre[inputs - 1]
    rises = np.maximum(slopes, 0) @ (centre - low) + np.minimum(slopes, 0) @ (centre - high)
    reach = np.maximum(np.maximum(-low, high), abs(centre))
    falls = np.linalg.norm(slopes * ball.radii[inputs - 1], axis=1) + abs(slopes) @ known.rules.input_layer.error.at(
        reach, 0
    )
    roundoff = 4 * known.rules.roundoff * (abs(bound) + abs(slopes) @ reach + falls) + 2 * TINY
    return np.fmax(bound, bound + rises - falls - roundoff)
