"""Branch and bound on neurons over fixed root bounds: a stack of subproblems, bounded a batch at a time."""

import os
from dataclasses import dataclass, fields

import numpy as np

from analyses.formal.kernels import native
from analyses.formal.kernels.layout import (
    CLOSED,
    LANES,
    STUCK,
    Bytes,
    Domain,
    Ints,
    Reals,
    Singles,
    SplitJob,
    lane_array,
)
from analyses.formal.root import shares
from analyses.formal.target import Target
from analyses.formal.transcript import Transcript
from analyses.formal.workspace import new_slots, new_work, open_neurons

ROOT_STEPS = 50
STEPS = int(os.environ.get("STEPS", 10))
TRIALS = int(os.environ.get("TRIALS", 3))
KNOB = np.array(eval(os.environ.get("KNOB", "[0.3,0.3,0.0,1,1,0.1]")), float)
DEPTH_LIMIT = 2048
BATCH_WEIGHTS = 1 << 23  # a batch is about this many weights times subproblems: a few milliseconds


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

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, which: slice | Ints) -> "Subproblems":
        return Subproblems(*(getattr(self, member.name)[which] for member in fields(self)))

    def with_path_width(self, width: int) -> "Subproblems":
        def fitted(path: np.ndarray) -> np.ndarray:
            wider = np.zeros((len(path), width), path.dtype)
            wider[:, : path.shape[1]] = path[:, :width]
            return wider

        paths = map(fitted, (self.path_pivot, self.path_point, self.path_multiplier))
        return Subproblems(self.case, self.depth, *paths, self.choices, self.weights)


def _joined(parts: list[Subproblems]) -> Subproblems:
    """With room on each path for one more split."""
    width = 1 + max(int(part.depth.max()) for part in parts)
    even = [part.with_path_width(width) for part in parts]
    return Subproblems(*(np.concatenate([getattr(part, member.name) for part in even]) for member in fields(Subproblems)))


class SplitTree:
    def __init__(self, target: Target, domain: Domain, cases: Ints, certify: bool) -> None:
        graph = target.graph
        self._target = target
        self._slots = new_slots(graph, open_neurons(graph, domain))
        self._works = [new_work(graph, domain, target.crew.stop, self._slots) for _ in range(target.crew.size)]
        self._row_counts = np.diff(target.rows.case_start)
        counts = self._row_counts[cases, None]
        weights = (np.arange(max(counts.max(), 1)) < counts) / np.maximum(counts, 1)
        self._scratch = [lane_array(3 * weights.shape[1]) for _ in self._works]
        empty = np.zeros((len(cases), 1))
        choices = np.zeros((len(cases), self._slots.count), np.uint8)
        paths = empty.astype(np.int64), empty, empty.astype(np.float32)
        self._roots = Subproblems(cases, np.zeros_like(cases), *paths, choices, weights.astype(np.float32))
        self._stack: list[Subproblems] = []
        self._transcript = Transcript() if certify else None
        blocks = int(np.clip(BATCH_WEIGHTS // (LANES * pass_cost(target)), 1, 16))
        self._batch = LANES * blocks * (2 if target.crew.budget is not None else target.crew.size)
        self.open_cases = cases
        self.bounds = np.zeros(0)
        self.closed_share = 0.0  # in cases
        self.stuck = False
        self.worst_input = np.zeros(graph.input_count)

    @property
    def finished(self) -> bool:
        return self.stuck or not self._stack

    def bound_roots(self) -> bytes:
        """Close the cases that need no split, and return the transcript of that."""
        roots = self._roots
        bounds, moves, points = self._bound(roots, ROOT_STEPS)
        closed = np.flatnonzero(moves == CLOSED)
        if self._transcript and len(closed):
            self._transcript.begin_splits(roots.case[closed], self._slots.neuron)
            self._settle(roots[closed], moves[closed], points[closed])
        body = self.body()
        left = np.flatnonzero(moves != CLOSED)
        left = left[np.argsort(-bounds[left], kind="stable")]  # the case furthest from a proof is searched first
        self.open_cases, self.bounds, self.closed_share = roots.case[left], bounds[left], 0.0
        if len(left):
            if self._transcript:
                self._transcript.begin_splits(self.open_cases, self._slots.neuron)
            self._settle(roots[left], moves[left], points[left])
        return body

    def advance(self) -> None:
        parts, room = [], self._batch
        while self._stack and room:
            top = self._stack.pop()
            if len(top) > room:
                self._stack.append(top[:-room])
                top = top[-room:]
            parts.append(top)
            room -= len(top)
        batch = _joined(parts[::-1])
        _, moves, points = self._bound(batch, STEPS)
        self._settle(batch, moves, points)

    def body(self) -> bytes:
        return self._transcript.take() if self._transcript else b""

    def _bound(self, batch: Subproblems, steps: int) -> tuple[Reals, Ints, Reals]:
        target, count = self._target, len(batch)
        bounds, moves, points = np.zeros(count), np.zeros(count, np.int64), np.zeros(count)
        jobs = []
        for work, scratch, part in zip(self._works, self._scratch, shares(count, len(self._works), LANES), strict=False):
            own = batch[part]
            jobs.append(
                SplitJob(
                    work=work,
                    rows=target.rows,
                    count=len(own),
                    path_width=own.path_pivot.shape[1],
                    case_width=own.weights.shape[1],
                    steps=steps,
                    trials=TRIALS,
                    weight=scratch,
                    **vars(own),
                    bound=bounds[part],
                    move=moves[part],
                    point=points[part],
                    knob=KNOB,
                    worst_input=np.zeros_like(self.worst_input),
                )
            )
        target.crew.subproblems += count
        target.crew.each(native.run, jobs)
        self.worst_input = jobs[-1].worst_input
        return bounds, moves, points

    def _settle(self, batch: Subproblems, moves: Ints, points: Reals) -> None:
        """Record the closed subproblems, and put both parts of the others on the stack."""
        closed, split = moves == CLOSED, np.flatnonzero(moves >= 0)
        self.closed_share += float(np.ldexp(1.0, -batch.depth[closed]).sum())
        self.stuck |= bool((moves == STUCK).any() or batch.depth.max() >= DEPTH_LIMIT)
        if self._transcript:
            leaves, neurons = batch[np.flatnonzero(closed)], moves.copy()
            neurons[split] = self._slots.pivot_neuron[moves[split]]
            self._transcript.splits(
                neurons,
                points[split],
                leaves.weights[np.arange(leaves.weights.shape[1]) < self._row_counts[leaves.case, None]],
                leaves.path_multiplier[np.arange(leaves.path_pivot.shape[1]) < leaves.depth[:, None]],
                leaves.choices,
            )
        if len(split):
            parents = np.repeat(split, 2)
            children = batch[parents]
            ends = np.arange(len(children)), children.depth
            children.path_pivot[ends] = 2 * moves[parents] + ends[0] % 2
            children.path_point[ends] = points[parents]
            children.depth += 1
            self._stack.append(children)


def pass_cost(target: Target) -> int:
    """About how many cycles one pass over the whole network takes."""
    graph = target.graph
    return int(np.diff(graph.start) @ graph.width) + 16 * graph.size
