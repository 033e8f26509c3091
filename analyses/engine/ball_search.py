"""Decides a claim about a Euclidean ball: projected gradient steps (PGD), then the checker's own bounds."""

import time

import numpy as np

from analyses.engine.decision import Confirm, Decision, Options
from analyses.proofs.ball import BODY, Ball, is_ruled_out, row_objectives
from analyses.proofs.cases import Cases, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.rules import Rules
from encoders.network import Floats, Network
from specs.query import Region

METHOD = "linear bounds on a ball"
STEPS = 20
INSIDE = 1 - 2.0**-20
SPECK = 2.0**-30  # of the radii: on so small a box, a row's lower line is its tangent


def decide_ball(network: Network, region: Region, ball: Ball, confirm: Confirm, options: Options) -> Decision:
    deadline = time.time() + options.timeout
    try:
        if options.falsify and (point := _attack(Rules(network, "real", deadline), region, ball, confirm)) is not None:
            return Decision("violated", "gradient attack", point)
        if is_ruled_out(Rules(network, options.arithmetic, deadline), region, ball):
            return Decision("holds", METHOD, subproblems=1, certificate=BODY if options.certify else None)
    except TimeoutError:
        return Decision("timeout", METHOD)
    return Decision("undecided", METHOD, note="a ball in many inputs is bounded once, and never split")


def _attack(rules: Rules, region: Region, ball: Ball, confirm: Confirm) -> Floats | None:
    """Each step is down the row whose zero is nearest, as in DeepFool."""
    cases, inputs, offset = Cases.of(rules, region.cases), rules.network.inputs, np.zeros(len(ball.centre))
    low, high = starting_bounds(rules, [region])
    rows, point = np.arange(len(cases.constant)), ball.centre
    with np.errstate(all="ignore"):
        for step in range(STEPS + 1):
            known_low, known_high = low.copy(), high.copy()
            known_low[0, inputs], known_high[0, inputs] = point - SPECK * ball.radii, point + SPECK * ball.radii
            known = Enclosure(rules, known_low, known_high)
            for index in range(len(rules.steps)):
                known.enclose(index)
            if step == 0 and len(rows) > rules.lanes:
                rows = np.argsort(_row_values(known, cases))[: rules.lanes]
            values, (named, slopes) = row_objectives(known, cases, rows).least()
            if values.min() <= 0 and confirm(point):
                return point
            slopes = slopes * ball.radii[named - 1]
            lengths = np.linalg.norm(slopes, axis=1)
            if not lengths.any():
                return None
            nearest = np.where(lengths > 0, values / lengths, np.inf).argmin()
            offset[named - 1] -= slopes[nearest] / lengths[nearest] / (1 + step / 4)
            offset *= INSIDE / max(float(np.linalg.norm(offset)), 1.0)
            point = np.clip(ball.centre + ball.radii * offset, low[0, inputs], high[0, inputs])
            offset = np.nan_to_num((point - ball.centre) / ball.radii)
    return None


def _row_values(known: Enclosure, cases: Cases) -> Floats:
    row = np.arange(len(cases.constant)).repeat(np.diff(cases.term_start))
    return np.asarray(
        cases.constant + np.bincount(row, cases.coefficient * known.low[0, cases.neuron], len(cases.constant))
    )
