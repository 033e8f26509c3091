"""Branch and bound on neurons over fixed root bounds: a stack of subproblems, bounded a batch at a time."""

import numpy as np

from analyses.formal.kernels import native
from analyses.formal.kernels.layout import CLOSED, LANES, STUCK, Domain, FormsJob, Ints
from analyses.formal.subproblems import STEPS, Splitter, Subproblems, joined
from analyses.formal.target import Target
from analyses.formal.transcript import Transcript
from analyses.formal.workspace import open_neurons

ROOT_STEPS = 50
DEPTH_LIMIT = 2048
BATCH_CYCLES = 1 << 23  # one pass over a thread's share of a batch takes about this long


class SplitTree:
    def __init__(self, target: Target, domain: Domain, cases: Ints, certify: bool) -> None:
        self.splitter = Splitter(target, domain, target.rows, open_neurons(target.graph, domain))
        self.open_cases = cases
        self.worst_bound = 0.0  # of the roots
        self.closed_share = 0.0  # in cases
        self.stuck = False
        self._target = target
        self._stack: list[Subproblems] = []
        self._transcript = Transcript() if certify else None
        blocks = int(np.clip(BATCH_CYCLES // (LANES * target.pass_cost), 1, 16))
        self._batch = LANES * blocks * target.crew.repeatable_size

    @property
    def finished(self) -> bool:
        return self.stuck or not self._stack

    def bound_roots(self) -> bytes:
        """Close the cases that need no split, and return the transcript of that."""
        roots = self.splitter.roots(self.open_cases)
        self._bound(roots, ROOT_STEPS)
        self._begin(roots[np.flatnonzero(roots.move == CLOSED)])
        body = self.body()
        left = np.flatnonzero(roots.move != CLOSED)
        roots = roots[left[np.argsort(-roots.bound[left], kind="stable")]]  # the worst case is searched first
        self.open_cases, self.worst_bound, self.closed_share = roots.case, roots.bound.min(initial=0.0), 0.0
        self._begin(roots)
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
        batch = joined(parts[::-1])
        self._bound(batch, STEPS)
        self._settle(batch)

    def body(self) -> bytes:
        return self._transcript.take() if self._transcript else b""

    def _begin(self, roots: Subproblems) -> None:
        if len(roots):
            if self._transcript:
                self._transcript.begin_splits(roots.case, self.splitter.slots.neuron)
            self._settle(roots)

    def _bound(self, batch: Subproblems, steps: int) -> None:
        self.splitter.bound(batch, steps)
        for item in np.flatnonzero(batch.move == STUCK):
            if not self._close_linear(batch[item : item + 1]):
                break

    def _close_linear(self, leaf: Subproblems) -> bool:
        from analyses.formal.linear_leaf import best_mix

        target, job = self._target, self.splitter.job(leaf, 0)
        rows, depth = self.splitter.row_counts[leaf.case[0]], leaf.depth[0]
        forms = FormsJob(job, np.zeros((rows + depth, len(target.low))), np.zeros(rows + depth))
        target.crew.each(native.run, [forms])
        answer = best_mix(forms.slopes, forms.least, target.low, target.high) if rows else None
        if answer is None:
            return False
        point, weights = answer
        leaf.weights[0, :rows] = weights[:rows]
        leaf.path_multiplier[0, :depth] = np.where(leaf.path_pivot[0, :depth] & 1, -weights[rows:], weights[rows:])
        target.crew.each(native.run, [job])
        if leaf.move[0] != CLOSED:
            target.offer(point)
        return bool(leaf.move[0] == CLOSED)

    def _settle(self, batch: Subproblems) -> None:
        """Record the closed subproblems, and put both parts of the others on the stack."""
        self.closed_share += float(np.ldexp(1.0, -batch.depth[batch.move == CLOSED]).sum())
        self.stuck |= bool((batch.move == STUCK).any() or batch.depth.max() >= DEPTH_LIMIT)
        if self._transcript:
            self.splitter.write(batch, self._transcript)
        if len(split := np.flatnonzero(batch.move >= 0)):
            self._stack.append(batch.children(split))
