"""The data that Python shares with the kernel. `analyses.proofs.trees.forest.Forest` explains the terms."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from analyses.engine.kernels.layout import Ints, Reals, Shared, Singles

Indices = Annotated[NDArray[np.int32], np.int32]

# Why the kernel returned.
PAUSED, FINISHED, FOUND = range(3)
# Places in `ForestJob.counts`.
DEPTH, MOVES, BOXES, ENTRIES, SUBPROBLEMS, ALLOWED, OPENED = range(7)
# Places in `ForestJob.figures`: the margin that a candidate must reach, the last one's, and the share that is closed.
ENOUGH, MARGIN, SHARE = range(3)


@dataclass(frozen=True, eq=False)
class PackedForest(Shared):
    size: int
    rows: int
    features: int
    parent: Indices
    feature: Indices
    low: Indices
    high: Indices
    leaf: Indices  # each node's position in `values`, or -1
    owner: Indices  # each cell's feature
    partner: Indices
    near: Indices
    far: Indices
    values: Reals
    level: Reals
    spread: Reals  # of each row's sum, roughly
    value_roundoff: Reals  # for each row
    multiplier_roundoff: float


@dataclass(frozen=True, eq=False)
class Live(Shared):
    """The roots, and the nodes whose test the present box leaves open. Cells are shifted by their feature's number."""

    slot: Indices  # for each node of the forest, the live node that it is or follows from; -1 if it is ruled out
    node: Indices
    parent: Indices
    feature: Indices
    low: Indices
    high: Indices
    leaf: Indices
    best_child: Indices
    state: Indices
    best: Reals
    worth: Reals  # of its leaf, under the rows' weights
    multiplier: Singles
    direction: Reals
    kept: Singles  # the multipliers of the lowest bound so far
    earned: Reals  # for each cell
    blame: Reals  # for each cell: how much a cut above it would settle
    lean: Reals  # for each cell: how often it was picked
    is_open: Indices  # for each feature
    sums: Reals  # for each row: at the best leaves, then at the picked cells, then its kept weight


@dataclass(frozen=True, eq=False)
class ForestJob(Shared):
    forest: PackedForest
    live: Live
    counts: Ints
    figures: Reals
    cut_low: Indices  # the present box, as its cuts leave it
    cut_high: Indices
    lowest: Indices  # and as links narrow it further
    highest: Indices
    pick: Indices  # a cell for each feature
    multiplier: Singles  # for each node
    weights: Singles  # for each row
    # For each depth: the move, the end of the range that it replaced, whether its second half has begun, and where
    # its multipliers lie among the saved ones.
    move: Indices
    replaced: Indices
    is_second: Indices
    saved_end: Ints
    saved_weights: Singles
    saved_room: int
    saved_nodes: Indices
    saved_multipliers: Singles
    # For the certificate, since Python last took it.
    move_room: int
    entry_room: int
    moves: Indices
    box_weights: Singles
    box_counts: Indices
    entry_nodes: Indices
    entry_multipliers: Singles
