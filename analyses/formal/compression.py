"""Searches that serve the comparison of a compressed model with its parent. What they find is proved elsewhere."""

from collections.abc import Callable, Iterator
from fractions import Fraction

import numpy as np

from analyses.claims.argument import AnyClaim
from analyses.claims.pairs import Pair
from analyses.claims.parent import Match, can_match
from analyses.claims.subject import Subject
from analyses.claims.terms import Box
from analyses.evidence import Cell, Table
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.outward import bound_text
from encoders.evaluate import neuron_values
from encoders.network import Network
from encoders.operators.pair_sums import PAIR_RANGE
from encoders.operators.quantised import ABOVE_RANGE, BELOW_RANGE

SAMPLED_NEURONS = 1 << 21
WORST_MISFIT = 0.25  # of a match, as a share of the operands' size
NEAR_ONE = 0.02
TRY_SECONDS = 2.0
MOST_TRIES = 12
NEAR_ENOUGH = 1.2  # the ratio of a proved bound to one that was not


def find_matches(pair: Pair, seed: int) -> list[Match]:
    """For each activation of the parent in turn, the next layer of the twin whose operands fit by least squares."""
    twin, parent = pair.networks
    points = samples(pair.box, int(np.clip(SAMPLED_NEURONS // max(twin.size, parent.size), 8, 256)), seed)
    theirs, ours = neuron_values(twin, points), neuron_values(parent, pair.second_points(points))
    matches: list[Match] = []
    for index, layer in enumerate(parent.layers):
        fits = []
        for later in range(matches[-1].twin + 1 if matches else 0, len(twin.layers)):
            if can_match(layer, twin.layers[later], 1.0):
                x, y = ours[:, layer.operands].ravel(), theirs[:, twin.layers[later].operands].ravel()
                with np.errstate(all="ignore"):
                    factor = float(x @ y / (x @ x))
                    factor = 1.0 if abs(factor - 1) < NEAR_ONE else factor
                    misfit = np.linalg.norm(y - factor * x) / np.linalg.norm(y)
                if misfit < WORST_MISFIT and can_match(layer, twin.layers[later], factor):
                    fits.append(Match(index, later, factor))
        matches += fits[:1]
    return matches


def least_bound(claim_for: Callable[[Fraction], AnyClaim], seen: float, prover: Prover, budget: int) -> str | None:
    """A short decimal for which a brief search proves the claim, by bisection upward from the largest value `seen`."""
    failed, proved, text = max(seen, 1e-12), np.inf, None
    for _ in range(MOST_TRIES):
        if proved < NEAR_ENOUGH * failed or prover.seconds <= 0:
            break
        trial = bound_text(min(4 * failed, (failed * proved) ** 0.5), ".3g", "upper")
        claim, seconds = claim_for(Fraction(trial)), prover.time_for(TRY_SECONDS)
        if prover.explore(claim, seconds=seconds, budget=prover.budget_within(budget), falsify=False).status == "holds":
            proved, text = float(trial), trial
        else:
            failed = float(trial)
    return text


def saturation(subject: Subject, box: Box, seed: int) -> list[list[Cell]]:
    """For each end of a quantised range that bounds cannot rule out: node, end, and the share of samples beyond it."""
    from analyses.engine.bounds import neuron_bounds

    network, (lower, upper) = subject.network, zip(*box, strict=True)
    if not (ends := list(_range_ends(network))):
        return []
    least, most = neuron_bounds(network, lower, upper, subject.arithmetic, optimise=False)
    values = neuron_values(network, samples(box, int(np.clip(SAMPLED_NEURONS // network.size, 8, 2000)), seed))
    rows: list[list[Cell]] = []
    for name, end, sign, operands in ends:
        if (sign * (most if sign > 0 else least)[operands]).max() >= 1:  # the operands are whole numbers of steps
            beyond = (sign * values[:, operands]).max(axis=1)
            rows.append([name, end, float((beyond >= 0.5).mean()), int(max(beyond.max().round(), 0))])
    return rows


def _range_ends(network: Network) -> Iterator[tuple[str, str, int, np.ndarray]]:
    for layer in network.layers:
        for mark, end, sign in ((BELOW_RANGE, "lower", -1), (ABOVE_RANGE, "upper", 1), (PAIR_RANGE, "pair sums", 1)):
            if layer.name.endswith(mark):
                yield layer.name.removesuffix(mark), end, sign, layer.operands


def saturation_table(name: str, rows: list[list[Cell]]) -> Table:
    note = "A range that samples never pass is listed if bounds cannot rule that out. Any other is never passed."
    return Table(f"Saturation of '{name}'", ["Node", "End", "Share of samples beyond", "Most steps beyond"], rows, note)
