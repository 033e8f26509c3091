"""Proves many neighbourhoods in one claim. On a small network, setting a proof up costs far more than its bounds.

One pass of linear bounds proposes a size for each point. Only the engine's proof of those sizes is evidence.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from analyses.formal.checks.claim import Claim
from analyses.formal.checks.graph import rows_network
from analyses.formal.checks.neighbourhood import Brightness, Neighbourhood, exact_size, short_size
from analyses.formal.checks.prover import UNDECIDED, Answer, Prover
from analyses.formal.checks.subject import Subject
from analyses.parallel import Map
from encoders.network import Floats
from specs.query import Query

POINTS_IN_A_CLAIM = 128
LARGEST_NETWORK = 2000  # neurons
SMALLEST_SHARE = 2.0**-10  # of the limit
BISECTIONS = 10  # which narrow that span to 0.7%

Piece = Sequence[Neighbourhood]


def suits_bulk(around: Neighbourhood) -> bool:
    """Under a change of brightness, each point has a network of its own."""
    subject = around.goal.analysed
    return not (isinstance(around, Brightness) or subject.opaque) and subject.network.size <= LARGEST_NETWORK


def joint_name(what: str, piece: Piece) -> str:
    return f"{what} from {piece[0].name} to {piece[-1].name}"


def joint_claim(piece: Piece, sizes: Sequence[float]) -> Claim:
    """Each neighbourhood is safe at its size, where that is above 0."""
    subject = piece[0].goal.analysed
    regions = tuple(each.region(exact_size(size)) for each, size in zip(piece, sizes, strict=True) if size > 0)
    return Claim(subject.network, Query(len(subject.inputs), len(subject.outputs), regions))


def prove_in_bulk(prover: Prover, around: Piece, limit: float, mapper: Map) -> list[tuple[float, Answer]]:
    """For each point, a size up to `limit` that is proved, perhaps 0, and the answer that proves it."""
    pieces = [around[first : first + POINTS_IN_A_CLAIM] for first in range(0, len(around), POINTS_IN_A_CLAIM)]
    chosen = pieces if suits_bulk(around[0]) and prover.method == "auto" else []
    if prover.rechecking:
        chosen = [piece for piece in chosen if _name(piece) in prover.notes]
    if chosen:
        prover.spread(mapper, partial(_prove_piece, limit), chosen, prover.seconds / 2 / len(chosen))
    found = []
    for piece in pieces:
        answer = prover.answer(_name(piece))
        sizes = prover.notes[_name(piece)] if answer.status == "holds" else [0.0] * len(piece)
        found += [(size, answer) if size > 0 else (0.0, UNDECIDED) for size in sizes]
    return found


def _name(piece: Piece) -> str:
    return joint_name("sizes by bounds", piece)


def _prove_piece(limit: float, prover: Prover, piece: Piece) -> None:
    if prover.seconds <= 0 and not prover.rechecking:
        return
    start, subject = time.monotonic(), piece[0].goal.analysed
    sizes = prover.note(_name(piece), lambda: _proposed_sizes(subject, piece, limit))
    prover.spend(time.monotonic() - start)
    if any(sizes):
        prover.prove(
            _name(piece), joint_claim(piece, sizes), budget=prover.budget_for(len(piece)), falsify=False, cluster=None
        )


def _proposed_sizes(subject: Subject, piece: Piece, limit: float) -> list[float]:
    alike = defaultdict(list)
    for index, each in enumerate(piece):
        alike[tuple(row.terms for row in each.goal.rows)].append(index)
    sizes = np.zeros(len(piece))
    for members in alike.values():
        sizes[members] = _bisect(subject, [piece[index] for index in members], limit)
    return [size if size == limit else short_size(size) for size in sizes.tolist()]


def _bisect(subject: Subject, alike: Piece, limit: float) -> Floats:
    """For points whose rows differ in their bounds at most."""
    from analyses.engine.bounds import Bounder

    rows = alike[0].goal.rows
    bounder = Bounder(rows_network(subject.network, rows), subject.arithmetic)
    needed = np.array([[float(row.bound) for row in each.goal.rows] for each in alike]) - [float(r.bound) for r in rows]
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
