"""Branch and bound on neurons over fixed root bounds: a stack of subproblems, bounded a batch at a time."""

from dataclasses import dataclass, fields, replace

import numpy as np

from analyses.formal.kernels import native
from analyses.formal.kernels.layout import (
    CLOSED,
    LANES,
    STUCK,
    Bytes,
    Domain,
    FormsJob,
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
STEPS = 8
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

        return replace(
            self,
            path_pivot=fitted(self.path_pivot),
            path_point=fitted(self.path_point),
            path_multiplier=fitted(self.path_multiplier),
        )


def _joined(parts: list[Subproblems]) -> Subproblems:
    """With room on each path for one more split."""
    width = 1 + max(int(part.depth.max()) for part in parts)
    even = [part.with_path_width(width) for part in parts]
    return Subproblems(
        *(np.concatenate([getattr(part, member.name) for part in even]) for member in fields(Subproblems))
    )


class SplitTree:
    def __init__(self, target: Target, domain: Domain, cases: Ints, certify: bool) -> None:
        graph = target.graph
        self._target = target
        self._slots = new_slots(graph, domain, open_neurons(graph, domain))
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
        blocks = int(np.clip(BATCH_WEIGHTS // (LANES * target.pass_cost), 1, 16))
        self._batch = LANES * blocks * target.crew.repeatable_size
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

    def _job(self, batch: Subproblems, steps: int, thread: int = 0) -> SplitJob:
        return SplitJob(
            work=self._works[thread],
            rows=self._target.rows,
            count=len(batch),
            path_width=batch.path_pivot.shape[1],
            case_width=batch.weights.shape[1],
            steps=steps,
            weight=self._scratch[thread],
            **vars(batch),
            bound=np.zeros(len(batch)),
            move=np.zeros(len(batch), np.int64),
            point=np.zeros(len(batch)),
            worst_input=np.zeros_like(self.worst_input),
        )

    def _bound(self, batch: Subproblems, steps: int) -> tuple[Reals, Ints, Reals]:
        """Each subproblem's bound, move and split point. Its hints are improved in place."""
        crew = self._target.crew
        jobs = [
            self._job(batch[part], steps, thread) for thread, part in enumerate(shares(len(batch), crew.size, LANES))
        ]
        crew.subproblems += len(batch)
        crew.each(native.run, jobs)
        self.worst_input = jobs[0].worst_input
        moves = np.concatenate([job.move for job in jobs])
        for item in np.flatnonzero(moves == STUCK):
            if not self._close_linear(batch[item : item + 1]):
                break
            moves[item] = CLOSED
        return np.concatenate([job.bound for job in jobs]), moves, np.concatenate([job.point for job in jobs])

    def _close_linear(self, leaf: Subproblems) -> bool:
        from analyses.formal.linear_leaf import best_mix

        target, job = self._target, self._job(leaf, 0)
        rows, depth = self._row_counts[leaf.case[0]], leaf.depth[0]
        forms = FormsJob(job, np.zeros((rows + depth, len(target.low))), np.zeros(rows + depth))
        target.crew.each(native.run, [forms])
        answer = best_mix(forms.slopes, forms.least, target.low, target.high) if rows else None
        if answer is None:
            return False
        point, weights = answer
        leaf.weights[0, :rows] = weights[:rows]
        leaf.path_multiplier[0, :depth] = np.where(leaf.path_pivot[0, :depth] & 1, -weights[rows:], weights[rows:])
        target.crew.each(native.run, [job])
        if job.move[0] != CLOSED:
            target.offer(point)
        return bool(job.move[0] == CLOSED)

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
