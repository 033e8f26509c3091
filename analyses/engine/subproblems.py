"""Subproblems of neuron splitting: a case, a path of splits, and the hints that bound it best so far."""

from dataclasses import dataclass, fields, replace

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.layout import (
    CLOSED,
    LANES,
    STATE,
    Bytes,
    Domain,
    Ints,
    Reals,
    Rows,
    Singles,
    SplitJob,
    lane_array,
)
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_slots, new_work

STEPS = 8  # a child starts from its parent's hints, so it needs few
# Past this cost of a pass, a ReLU network's trees hardly grow with fewer steps still, and each takes half the time.
COSTLY_PASS, COSTLY_STEPS = 1 << 17, 3


@dataclass
class Subproblems:
    """Each field has one row a subproblem. A path is padded past its depth."""

    case: Ints
    depth: Ints
    path_pivot: Ints
    path_point: Reals
    path_multiplier: Singles
    choices: Bytes
    weights: Singles
    pace: Reals
    # Once bounded:
    bound: Reals
    move: Ints
    point: Reals

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, which: slice | Ints) -> "Subproblems":
        return Subproblems(*(getattr(self, member.name)[which] for member in fields(self)))

    def __setitem__(self, which: Ints, others: "Subproblems") -> None:
        for member in fields(self):
            getattr(self, member.name)[which] = getattr(others, member.name)

    def with_path_width(self, width: int) -> "Subproblems":
        def fitted(path: np.ndarray) -> np.ndarray:
            wider = np.zeros((len(path), width), path.dtype)
            wider[:, : path.shape[1]] = path[:, :width]
            return wider

        return replace(
            self,
            path_pivot=fitted(self.path_pivot),
            path_point=fitted(self.path_point),
            path_multiplier=fitted(self.path_multiplier),
        )

    def children(self, parents: Ints) -> "Subproblems":
        """The lower and the upper part of each parent's chosen split."""
        parts = self[np.repeat(parents, 2)]
        ends = np.arange(len(parts)), parts.depth
        parts.path_pivot[ends] = 2 * parts.move + ends[0] % 2
        parts.path_point[ends] = parts.point
        parts.depth += 1
        return parts


def joined(parts: list[Subproblems]) -> Subproblems:
    """With room on each path for one more split."""
    width = 1 + max(int(part.depth.max()) for part in parts)
    even = [part.with_path_width(width) for part in parts]
    return Subproblems(
        *(np.concatenate([getattr(part, member.name) for part in even]) for member in fields(Subproblems))
    )


class Splitter:
    """Bounds subproblems over one domain, tuning and splitting the given nonlinear neurons."""

    def __init__(self, target: Target, domain: Domain, rows: Rows, neurons: Ints) -> None:
        self.slots = new_slots(target.packed, domain, neurons)
        self.row_counts = np.diff(rows.case_start)
        self.worst_input = np.zeros(target.packed.input_count)
        self.steps = COSTLY_STEPS if target.pass_cost > COSTLY_PASS and target.network.piecewise_linear else STEPS
        self._crew, self._rows = target.crew, rows
        self._case_width = max(int(self.row_counts.max()), 1)
        self._works = [new_work(target.packed, domain, target.crew.stop, self.slots) for _ in range(target.crew.size)]
        self._scratch = [lane_array(STATE * self._case_width) for _ in self._works]

    def roots(self, cases: Ints, path_width: int = 1) -> Subproblems:
        count, rows = len(cases), self.row_counts[cases, None]
        return Subproblems(
            case=cases,
            depth=np.zeros(count, np.int64),
            path_pivot=np.zeros((count, path_width), np.int64),
            path_point=np.zeros((count, path_width)),
            path_multiplier=np.zeros((count, path_width), np.float32),
            choices=np.zeros((count, self.slots.count), np.uint8),
            weights=((np.arange(self._case_width) < rows) / np.maximum(rows, 1)).astype(np.float32),
            pace=np.ones(count),
            bound=np.zeros(count),
            move=np.zeros(count, np.int64),
            point=np.zeros(count),
        )

    def job(self, batch: Subproblems, steps: int, thread: int = 0) -> SplitJob:
        return SplitJob(
            work=self._works[thread],
            rows=self._rows,
            count=len(batch),
            path_width=batch.path_pivot.shape[1],
            case_width=self._case_width,
            steps=steps,
            weight=self._scratch[thread],
            worst_input=np.zeros_like(self.worst_input),
            **vars(batch),
        )

    def bound(self, batch: Subproblems, steps: int) -> None:
        """Improve the hints in place, and fill in each subproblem's bound, move and split point."""
        parts = self._crew.spans(len(batch), LANES)
        jobs = [self.job(batch[part], steps, thread) for thread, part in enumerate(parts)]
        self._crew.subproblems += len(batch)
        self._crew.each(native.run, jobs)
        self.worst_input = jobs[0].worst_input

    def write(self, batch: Subproblems, transcript: Transcript) -> None:
        split, leaves, moves = batch.move >= 0, batch[np.flatnonzero(batch.move == CLOSED)], batch.move.copy()
        pivots, point_is_upper = np.divmod(moves[split], 2)
        moves[split] = self.slots.pivot_neuron[pivots] + point_is_upper * len(self.slots.of_neuron)
        transcript.splits(
            moves,
            batch.point[split],
            leaves.weights[np.arange(self._case_width) < self.row_counts[leaves.case, None]],
            leaves.path_multiplier[np.arange(leaves.path_pivot.shape[1]) < leaves.depth[:, None]],
            leaves.choices,
        )
