"""Halves boxes until the bound on a compressed model's difference from its parent is within the limits on each."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from analyses.engine.decision import Decision, Options
from analyses.parallel import core_count, spans
from analyses.proofs.adjoint.chain import Interval
from analyses.proofs.adjoint.tree import BODY, LEAF, Closeness
from analyses.proofs.taylor.tree import MOST_MOVES
from encoders.network import Arithmetic, Floats

METHOD = "input splitting with bounds on the gradient"
BATCHES_A_ROUND = 4
FAR = 1.15  # times the limit: neither half of such a box is likely to close, so it is quartered at once
ROOM = 1 - 2.0**-9  # so that the check closes too, which computes in float64
DEEPEST = 200


class AdjointSearch:
    """It keeps its tree from one turn to the next, and takes the deepest boxes first."""

    def __init__(self, claim: Closeness, arithmetic: Arithmetic, will_be_checked: bool = False) -> None:
        """Bounds in float32 are faster but may be too low, so only a tree that the checker goes over may use them.

        Over the reals the model has no errors of that size to dwarf them, and the check would often fail.
        """
        dtype = np.float32 if will_be_checked and arithmetic == "model" else np.float64
        self._claim, self._difference = claim, claim.difference(arithmetic, dtype)
        self._splits: dict[int, int] = {}  # by node. The root is 1, and the halves of n are 2 n and 2 n + 1
        self._waiting = [(1, claim.box)]
        self._share, self._bounded, self._is_stuck = 0.0, 0, False

    def decide(self, options: Options) -> Decision:
        deadline, batch = time.monotonic() + options.timeout, self._difference.batch
        with threadpool_limits(1), ThreadPoolExecutor(options.threads or core_count()) as pool:
            while self._waiting and not self._is_stuck:
                if time.monotonic() > deadline or (options.budget is not None and self._bounded >= options.budget):
                    return Decision("timeout", METHOD, None, self._share, self._bounded)
                taken = self._waiting[-batch * BATCHES_A_ROUND :]
                boxes = np.array([box for _, box in taken])
                results = pool.map(self._bound, [boxes[part] for part in spans(len(boxes), batch)])
                self._advance(taken, *map(np.concatenate, zip(*results, strict=True)))
        if self._is_stuck:
            return Decision("undecided", METHOD, None, self._share, self._bounded)
        return Decision("holds", METHOD, None, 1.0, self._bounded, self._body() if options.certify else None)

    def _advance(self, taken: list[tuple[int, Floats]], ratios: Floats, scores: Floats) -> None:
        del self._waiting[-len(taken) :]
        self._bounded += len(taken)
        for index in np.argsort(ratios):
            node, box = taken[index]
            if ratios[index] <= ROOM:
                self._share += 2.0 ** (1 - node.bit_length())
            else:
                self._split(node, box, scores[index], 1 if ratios[index] < FAR else 2)
        if self._waiting:  # no split helps where the noise at one point is too much
            node, box = self._waiting[-1]
            is_lost = node.bit_length() > DEEPEST or 2 * len(self._splits) >= MOST_MOVES
            self._is_stuck = is_lost or not self._bound(np.tile(box.mean(axis=0), (1, 2, 1)))[0][0] <= ROOM

    def _split(self, node: int, box: Floats, scores: Floats, times: int) -> None:
        if not times:
            self._waiting.append((node, box))
            return
        side = self._splits[node] = int(scores.argmax())
        lower, upper, scores = box.copy(), box.copy(), scores.copy()
        lower[1, side] = upper[0, side] = 0.5 * (box[0, side] + box[1, side])
        scores[side] /= 2
        self._split(2 * node, lower, scores, times - 1)
        self._split(2 * node + 1, upper, scores, times - 1)

    def _bound(self, boxes: Floats) -> tuple[Floats, Floats]:
        """Each box's bound as a multiple of the limit, and each input's part in the ReLUs that may switch on it."""
        difference, box = self._difference, Interval(boxes[:, 0], boxes[:, 1])
        with np.errstate(all="ignore"):
            links, ratios, scores = difference.links(box), np.zeros(len(boxes)), np.zeros(box.low.shape)
            for output, limit in enumerate(self._claim.limits):
                gradients = difference.gradients(links, output)
                ratios = np.maximum(ratios, ratio := difference.largest(links, gradients, output) / limit)
                for link, g in zip(links, gradients[1:], strict=False):
                    weights = (link.secant.radius + 1e-3) * g.reach / link.z.radius * (ratio[:, None] > ROOM)
                    scores += (weights[:, None] @ link.slopes)[:, 0] / limit
            return ratios, np.nan_to_num(scores + 1e-100, nan=1.0) * box.radius

    def _body(self) -> bytes:
        moves, nodes = [], [1]
        while nodes:
            moves.append(self._splits.get(node := nodes.pop(), LEAF))
            nodes += [] if moves[-1] == LEAF else [2 * node + 1, 2 * node]
        return BODY + np.array(moves, "<i2").tobytes()
