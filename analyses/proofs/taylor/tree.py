"""Checks a tree of boxes whose leaves are closed by Taylor models."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from analyses.proofs.reader import Reader, require
from analyses.proofs.rules import Rules, Share
from analyses.proofs.taylor.models import TaylorModels
from encoders.network import Floats
from specs.query import Region

MOST_MOVES, MOST_WAITING, MOST_ROWS = 1 << 22, 1 << 10, 16


def check_taylor_trees(rules: Rules, region: Region, reader: Reader, share: Share) -> None:
    """Each case of the region has a tree of its own."""
    models = TaylorModels(rules, region)
    for number, case in enumerate(region.cases):
        moves = reader.integers("moves", -min(len(case), MOST_ROWS), len(models.free), MOST_MOVES)
        leaves = box_leaves(models.whole_box, moves.tolist())
        for turn in count():
            if not (batch := list(islice(leaves, models.batch))):
                break
            if share.takes(turn):
                boxes, rows = map(np.array, zip(*batch, strict=True))
                models.enclose(boxes)
                for row in set(rows.tolist()):
                    is_closed = models.least(case[row])[0][: len(rows)][rows == row] > 0
                    require(is_closed.all(), f"a box is called closed, but its Taylor model leaves case {number} open")


def box_leaves(whole: Floats, moves: list[int]) -> Iterator[tuple[Floats, int]]:
    """Each leaf's box [low or high, free input] and row."""
    waiting = [whole]
    for move in moves:
        require(0 < len(waiting) <= MOST_WAITING, "a tree of boxes goes on after its end, or is too deep")
        box = waiting.pop()
        if move < 0:
            yield box, -1 - move
        else:
            lower, upper = box.copy(), box.copy()
            lower[1, move] = upper[0, move] = 0.5 * (box[0, move] + box[1, move])
            waiting += [upper, lower]
    require(not waiting, "a tree of boxes ends before all are closed")
