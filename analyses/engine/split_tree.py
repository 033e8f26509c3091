"""Branch and bound on neurons over fixed root bounds: a stack of subproblems, bounded a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.layout import CLOSED, LANES, STUCK, Domain, FormsJob, Ints
from analyses.engine.lending import LOAN_BYTES, Loan, wait_for_loans
from analyses.engine.subproblems import Splitter, Subproblems, joined
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import open_neurons

ROOT_STEPS = 50
DEPTH_LIMIT = 2048
BATCH_CYCLES = 1 << 23  # one pass over a thread's share of a batch takes about this long


@dataclass(eq=False)
class _Segment:
    """A part of the stack that can be lent. The certificate lists the segments from the top down, whoever ran them."""

    transcript: Transcript | None
    stack: list[Subproblems] = field(default_factory=list)
    is_lent: bool = False


@dataclass(frozen=True)
class _Returned:
    body: bytes
    stack: list[Subproblems]
    closed_share: float
    stuck: bool
    visited: int


class SplitTree:
    """Closes cases by beta-CROWN. `stuck` says that a subproblem could be neither closed nor split."""

    def __init__(self, target: Target, domain: Domain, cases: Ints, certify: bool) -> None:
        self.splitter = Splitter(target, domain, target.rows, open_neurons(target.packed, domain))
        self.open_cases = cases
        self.worst_bound = 0.0  # of the roots
        self.closed_share = 0.0  # in cases
        self.stuck, self.visited = False, 0
        self._target, self._domain, self._certify = target, domain, certify
        self._segments = [self._new_segment()]  # from the top of the stack down
        blocks = int(np.clip(BATCH_CYCLES // (LANES * target.pass_cost), 1, 16))
        self._batch = LANES * blocks * target.crew.repeatable_size

    @property
    def finished(self) -> bool:
        return self.stuck or not any(segment.stack for segment in self._segments)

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
        """Bound one batch from the top of the stack, and split what stays open."""
        if not (segments := self._searchable()):
            wait_for_loans(self._target.crew)
            return
        parts, room, stack = [], self._batch, segments[0].stack
        while stack and room:
            top = stack.pop()
            if len(top) > room:
                stack.append(top[:-room])
                top = top[-room:]
            parts.append(top)
            room -= len(top)
        batch = joined(parts[::-1])
        self._bound(batch, self.splitter.steps)
        self._settle(batch, segments[0])

    def body(self) -> bytes:
        return b"".join(segment.transcript.take() for segment in self._segments if segment.transcript)

    def lend(self, share: float) -> Loan | None:
        """Lend the lowest segment. If there is only one, lend its bottom, where the subproblems are largest."""
        segments = self._searchable()
        if not segments or not (segment := segments[-1] if segments[1:] else self._cut_off(segments[0], share)):
            return None
        segment.is_lent = True
        work = partial(SplitTree._borrow, self._domain, segment.stack, self._certify)
        return Loan(work, partial(self._take_back, segment))

    def _searchable(self) -> list[_Segment]:
        return [segment for segment in self._segments if segment.stack and not segment.is_lent]

    def _new_segment(self) -> _Segment:
        return _Segment(Transcript() if self._certify else None)

    def _cut_off(self, segment: _Segment, share: float) -> _Segment | None:
        """The entries at the bottom that make up this share of the segment's part of the tree."""
        whole = joined(segment.stack)
        sizes = np.ldexp(1.0, whole.depth.min() - whole.depth).cumsum()
        most = min(len(whole) - 1, max(1, LOAN_BYTES // (whole.choices[0].nbytes + whole.path_point[0].nbytes)))
        if not (count := min(1 + int(sizes.searchsorted(share * sizes[-1])), most)):
            return None
        bottom = self._new_segment()
        bottom.stack, segment.stack = [whole[:count]], [whole[count:]]
        self._segments.insert(self._segments.index(segment) + 1, bottom)
        return bottom

    @staticmethod
    def _borrow(
        domain: Domain, stack: list[Subproblems], certify: bool, target: Target, is_over: Callable[[], bool]
    ) -> _Returned:
        tree = SplitTree(target, domain, np.zeros(0, np.int64), certify)
        tree._segments[0].stack = stack
        while not (tree.finished or is_over()):
            tree.advance()
        return _Returned(tree.body(), stack, tree.closed_share, tree.stuck, tree.visited)

    def _take_back(self, segment: _Segment, returned: _Returned | None) -> None:
        segment.is_lent = False
        if returned:
            if segment.transcript:
                segment.transcript.extend(returned.body)
            segment.stack = returned.stack
            self.closed_share += returned.closed_share
            self.stuck |= returned.stuck
            self.visited += returned.visited

    def _begin(self, roots: Subproblems) -> None:
        if len(roots):
            if transcript := self._segments[0].transcript:
                transcript.begin_splits(roots.case, self.splitter.slots.neuron)
            self._settle(roots, self._segments[0])

    def _bound(self, batch: Subproblems, steps: int) -> None:
        self.splitter.bound(batch, steps)
        for item in np.flatnonzero(batch.move == STUCK):
            if not self._close_linear(batch[item : item + 1]):
                break

    def _close_linear(self, leaf: Subproblems) -> bool:
        """Close a leaf that has no unstable neuron with an LP's duals, or else replay the LP's minimiser."""
        from analyses.engine.linear_leaf import best_mix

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

    def _settle(self, batch: Subproblems, segment: _Segment) -> None:
        """Record the closed subproblems, and put both parts of the others on the stack."""
        self.closed_share += float(np.ldexp(1.0, -batch.depth[batch.move == CLOSED]).sum())
        self.stuck |= bool((batch.move == STUCK).any() or batch.depth.max() >= DEPTH_LIMIT)
        self.visited += len(batch)
        if segment.transcript:
            self.splitter.write(batch, segment.transcript)
        if len(split := np.flatnonzero(batch.move >= 0)):
            segment.stack.append(batch.children(split))
