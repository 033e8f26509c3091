"""One forest's branch and bound, as the kernel runs it a few subproblems at a time."""

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.trees import layout
from analyses.engine.kernels.trees.layout import ForestJob, Live, PackedForest
from analyses.engine.transcript import Transcript
from analyses.proofs.trees.checker import roundoff
from analyses.proofs.trees.forest import Forest

ROUNDOFFS = 3  # the kernel's own, the checker's, and as much to spare
MOVES_AT_ONCE = 1024
ENTRIES_AT_ONCE = 1 << 18
SAVED_BOXES = 16  # room for the multipliers of so many whole forests


def _pack(forest: Forest) -> PackedForest:
    leaf = np.full(len(forest.parent), -1)
    leaf[forest.leaves] = np.arange(len(forest.leaves))
    firsts = np.flatnonzero(np.diff(forest.tree[forest.leaves], prepend=-1))
    spread = (np.maximum.reduceat(forest.values, firsts) - np.minimum.reduceat(forest.values, firsts)).sum(axis=0)
    on_multipliers, on_values = roundoff(forest)
    return PackedForest(
        size=len(leaf),
        rows=len(forest.level),
        features=len(forest.cells.first),
        **{name: getattr(forest, name).astype(np.int32) for name in ("parent", "feature", "low", "high")},
        leaf=leaf.astype(np.int32),
        owner=forest.cells.owner.astype(np.int32),
        **{name: getattr(forest.links, name).astype(np.int32) for name in ("partner", "near", "far")},
        values=np.ascontiguousarray(forest.values),
        level=forest.level,
        spread=np.clip(np.maximum(spread, 1e-6 * forest.magnitude), 1e-30, 1e30),
        value_roundoff=ROUNDOFFS * on_values * forest.magnitude,
        multiplier_roundoff=ROUNDOFFS * on_multipliers,
    )


def _new_job(forest: Forest) -> ForestJob:
    packed, cells = _pack(forest), forest.cells
    size, rows, depth, shifted = packed.size, packed.rows, len(cells.top) + 1, len(cells.top) + packed.features + 1
    saved, entries = min(SAVED_BOXES * size, size + (1 << 22)), size + ENTRIES_AT_ONCE

    def indices(count: int) -> np.ndarray:
        return np.zeros(count, np.int32)

    def singles(count: int) -> np.ndarray:
        return np.zeros(count, np.float32)

    live = Live(
        **{name: indices(size) for name in ("slot", "node", "parent", "feature", "low", "high", "leaf")},
        best_child=indices(size),
        state=indices(size),
        best=np.zeros(size),
        worth=np.zeros(size),
        multiplier=singles(size),
        direction=np.zeros(size),
        kept=singles(size),
        earned=np.zeros(shifted),
        blame=np.zeros(shifted),
        lean=np.zeros(shifted),
        is_open=indices(packed.features),
        sums=np.zeros(3 * rows),
    )
    return ForestJob(
        packed,
        live,
        counts=np.zeros(layout.OPENED + 1, np.int64),
        figures=np.zeros(3),
        cut_low=cells.first.astype(np.int32),
        cut_high=cells.last.astype(np.int32),
        lowest=indices(packed.features),
        highest=indices(packed.features),
        pick=((cells.first + cells.last) // 2).astype(np.int32),
        multiplier=singles(size),
        weights=(1 / packed.spread / rows).astype(np.float32),
        move=indices(depth),
        replaced=indices(depth),
        is_second=indices(depth),
        saved_end=np.zeros(depth + 1, np.int64),
        saved_weights=singles(depth * rows),
        saved_room=saved,
        saved_nodes=indices(saved),
        saved_multipliers=singles(saved),
        move_room=MOVES_AT_ONCE,
        entry_room=entries,
        moves=indices(MOVES_AT_ONCE),
        box_weights=singles(MOVES_AT_ONCE * rows),
        box_counts=indices(MOVES_AT_ONCE),
        entry_nodes=indices(entries),
        entry_multipliers=singles(entries),
    )


class ForestSearch:
    def __init__(self, forest: Forest, transcript: Transcript | None) -> None:
        self._job, self._transcript = _new_job(forest), transcript

    @property
    def share(self) -> float:
        return float(self._job.figures[layout.SHARE])

    @property
    def candidate(self) -> np.ndarray:
        """After `FOUND`, a cell for each feature."""
        return self._job.pick

    def advance(self, subproblems: int) -> tuple[int, int]:
        """Why the kernel returned, and how many subproblems it bounded."""
        job = self._job
        job.counts[[layout.SUBPROBLEMS, layout.ALLOWED]] = 0, subproblems
        status = native.run(job)
        moves, boxes, entries = job.counts[[layout.MOVES, layout.BOXES, layout.ENTRIES]]
        if self._transcript and moves:
            weights, counts = job.box_weights[: boxes * job.forest.rows], job.box_counts[:boxes]
            sparse = job.entry_nodes[:entries], job.entry_multipliers[:entries]
            self._transcript.cells(job.moves[:moves], weights, counts, *sparse)
        job.counts[[layout.MOVES, layout.BOXES, layout.ENTRIES]] = 0
        return status, int(job.counts[layout.SUBPROBLEMS])

    def ask_for_more(self) -> None:
        """Pass over the candidate and all that are hardly better. What the search then closes proves nothing."""
        figures, self._transcript = self._job.figures, None
        figures[layout.ENOUGH] = 1.5 * max(figures[layout.MARGIN], figures[layout.ENOUGH]) + 1e-9
