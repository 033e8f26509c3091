"""Sizes for many neighbourhoods at once. On a small network, setting a proof up costs far more than its bounds.

One pass of linear bounds (CROWN) gives a size for each point. Only the engine's proof of those sizes is evidence.
"""

import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from analyses.claims.builder import rows_network
from analyses.claims.neighbourhood import Brightness, Neighbourhood
from analyses.formal.prover import Prover
from encoders.network import Floats

POINTS_IN_A_CLAIM = 128
LARGEST_NETWORK = 2000  # neurons
SMALLEST_SHARE = 2.0**-10  # of the limit
BISECTIONS = 10  # which narrow that span to 0.7%

Piece = Sequence[Neighbourhood]


def suits_bulk(around: Neighbourhood) -> bool:
    """Under a change of brightness, each point has a network of its own."""
    subject = around.goal.analysed
    return not (isinstance(around, Brightness) or subject.opaque) and subject.network.size <= LARGEST_NETWORK


def short_size(size: float) -> float:
    return float(f"{size:.6g}")


def sizes_by_bounds(limit: float, prover: Prover, piece: Piece) -> list[float]:
    """For each point, a size up to `limit` at which the bounds close, or 0."""
    start, sizes, alike = time.monotonic(), np.zeros(len(piece)), defaultdict(list)
    for index, each in enumerate(piece if prover.seconds > 0 else ()):
        alike[tuple(row.terms for (row,) in each.goal.cases)].append(index)
    for members in alike.values():
        sizes[members] = _bisect([piece[index] for index in members], limit)
    prover.spend(time.monotonic() - start)
    return [size if size == limit else short_size(size) for size in sizes.tolist()]


def _bisect(alike: Piece, limit: float) -> Floats:
    """For points whose rows differ in their bounds at most."""
    from analyses.engine.bounds import Bounder

    subject, rows = alike[0].goal.analysed, [row for (row,) in alike[0].goal.cases]
    bounder = Bounder(rows_network(subject.network, rows), subject.arithmetic)
    bounds = np.array([[float(row.bound) for (row,) in each.goal.cases] for each in alike])
    needed = bounds - bounds[0]
    centre, reach, low, high = np.array([(each.centre, each.reach, *each.limits) for each in alike]).swapaxes(0, 1)

    def closes(which: np.ndarray, sizes: Floats) -> np.ndarray:
        moves = reach[which] * sizes[:, None]
        least, _ = bounder.outputs(
            *(np.clip(centre[which] + sign * moves, low[which], high[which]) for sign in (-1, 1))
        )
        return np.asarray((least[:, : len(rows)] > needed[which]).all(axis=1))

    sizes = np.full(len(alike), limit)
    rest = np.flatnonzero(~closes(np.arange(len(alike)), sizes))
    sizes[rest] = 0.0
    rest = rest[closes(rest, np.full(len(rest), limit * SMALLEST_SHARE))]
    sizes[rest] = limit * SMALLEST_SHARE
    for step in range(1, BISECTIONS + 1):
        tried = sizes[rest] / SMALLEST_SHARE ** (0.5**step)
        sizes[rest] = np.where(closes(rest, tried), tried, sizes[rest])
    return sizes
