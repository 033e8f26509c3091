"""Checks a tree of boxes on each of which a compressed model stays near its parent."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from analyses.parallel import core_count, spans
from analyses.proofs.adjoint.bounds import Difference
from analyses.proofs.adjoint.chain import Chain, Interval
from analyses.proofs.reader import require
from analyses.proofs.rules import Rules
from analyses.proofs.taylor.tree import MOST_MOVES, box_leaves
from encoders.network import Arithmetic, Floats, Network

BODY = b"adjoint 1\n"
LEAF = -1
BATCHES_A_ROUND = 8


@dataclass(frozen=True, eq=False)
class Closeness:
    """On the box [low or high, input], no output of the two networks differs by more than its limit, unless one of
    their values overflows."""

    parent: Network
    twin: Network
    box: Floats
    limits: Floats

    def difference(self, arithmetic: Arithmetic, dtype: type[np.floating] = np.float64) -> Difference:
        """Or `NoChain`."""
        with np.errstate(all="ignore"):
            parent, twin = (
                Chain.of(Rules(each, arithmetic), self.box.mean(axis=0)) for each in (self.parent, self.twin)
            )
            return Difference(parent, twin, dtype)


def check_closeness(claim: Closeness, arithmetic: Arithmetic, body: bytes, deadline: float) -> None:
    length, odd = divmod(len(body) - len(BODY), 2)
    require(body.startswith(BODY) and not odd and length <= MOST_MOVES, "it is no tree of boxes for two models")
    moves = np.frombuffer(body, "<i2", offset=len(BODY))
    require(((moves >= LEAF) & (moves < claim.box.shape[1])).all(), "a move names no input")
    difference, leaves = claim.difference(arithmetic), box_leaves(claim.box, moves.tolist())

    def are_closed(boxes: Floats) -> bool:
        with np.errstate(all="ignore"):
            links = difference.links(Interval(boxes[:, 0], boxes[:, 1]))
            return all(
                (difference.largest(links, difference.gradients(links, output), output) <= limit).all()
                for output, limit in enumerate(claim.limits)
            )

    with threadpool_limits(1), ThreadPoolExecutor(core_count()) as pool:
        while len(boxes := np.array([box for box, _ in islice(leaves, difference.batch * BATCHES_A_ROUND)])):
            if time.time() > deadline:
                raise TimeoutError
            closed = pool.map(are_closed, [boxes[part] for part in spans(len(boxes), difference.batch)])
            require(all(closed), "a box is called closed, but the models may differ by more on it")
