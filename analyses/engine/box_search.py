"""Input splitting, as in ReluVal (Wang et al., USENIX Security 2018), but with CROWN's bounds on each box."""

import heapq
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.layout import (
    FEEDS_CURVE,
    FEEDS_RELU,
    HINTS,
    STUCK,
    TUNED,
    BoxJob,
    Bytes,
    Ints,
    Reals,
    lane_array,
)
from analyses.engine.lending import LOAN_BYTES, Loan, wait_for_loans
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript, packed_hints
from analyses.engine.workspace import new_domain, new_work

POOL_BYTES = 100 << 20  # past this, the pool is emptied depth-first
DIVE_NEURONS = 1 << 18  # a dive visits about this many neurons, so that Python's share of the time stays small
LONGEST_DIVE = 256
DIVES_A_TURN = 16
DEPTH_PER_INPUT = 64
STUCK_LIMIT = 32  # boxes that can be neither closed nor split, to pass over in the hunt for a violation
WORK_A_CHECK_SHARE = 1 << 29  # a few seconds of the checker's time
BOXES_A_CHECK_SHARE = 4096  # each share repeats the top of the tree

_State = tuple[Reals, Bytes, int, float]  # bounds, open cases, depth, share


@dataclass(eq=False)
class _Box:
    state: _State | None  # None once searched or lent
    moves: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    hints: bytes = b""  # of each TUNED move
    rest: list["_Box"] = field(default_factory=list)  # what its dive left, in the order of a depth-first search

    def walk(self) -> Iterator["_Box"]:
        stack = [self]
        while stack:
            yield (box := stack.pop())
            stack.extend(reversed(box.rest))


@dataclass(frozen=True)
class _Returned:
    """What became of lent boxes. `rows` has, for each, its searched and its open parts in order; None if untouched."""

    rows: list[list[_Box] | None]
    share: float
    stuck: int
    visited: int


_Queue = list[tuple[float, int, _Box]]


class BoxSearch:
    """Threads take boxes from a shared pool, and search each depth-first for a short *dive*.

    `share` is the volume proved. `stuck` counts the boxes that can be neither closed nor split.
    """

    method = "input splitting"

    def __init__(self, target: Target, certify: bool, seed: int, borrowed: list[_State] | None = None) -> None:
        self.share, self.stuck, self._visited = 0.0, 0, 0
        self._target, self._certify, self._seed = target, certify, seed
        self._dive = int(np.clip(DIVE_NEURONS // target.packed.size, 2, LONGEST_DIVE))
        domain = new_domain(target.packed, target.role, target.low, target.high)
        whole = np.stack([domain.low, domain.high]), np.ones(target.rows.case_count, np.uint8), 0, 1.0
        self._roots = [_Box(state) for state in borrowed or [whole]]
        self._pool_bytes = 0 if borrowed else POOL_BYTES  # depth-first, a borrower has few open boxes to send back
        self._order = itertools.count()
        self._queues: tuple[_Queue, _Queue] = [], []  # most promising first, and largest first
        self._dives = 0
        self._latest = self._roots[::-1]
        self._waiting, self._lent = len(self._roots), 0
        self._jobs = [self._new_job(0)]
        self._lock = threading.Lock()

    @property
    def finished(self) -> bool:
        return not (self._waiting or self._lent) or self.stuck >= STUCK_LIMIT

    @property
    def proved(self) -> bool:
        return not (self._waiting or self._lent or self.stuck)

    @property
    def check_shares(self) -> int:
        """How many cores the check would keep busy. A box takes a pass for each curve's operand, and each 8 ReLUs."""
        role = self._target.role
        passes = 1 + np.count_nonzero(role >= FEEDS_CURVE) + np.count_nonzero(role == FEEDS_RELU) // 8
        return min(self._visited * int(passes) * len(role) // WORK_A_CHECK_SHARE, self._visited // BOXES_A_CHECK_SHARE)

    def bound_once(self) -> None:
        self._search(self._jobs[0], 1, 1)

    def advance(self) -> None:
        crew = self._target.crew
        if not self._waiting:
            wait_for_loans(crew)
            return
        if crew.budget is not None or self._waiting < 2:  # a budget must end at the same box on every machine
            self._search(self._jobs[0], 1, self._dive)
            return
        while len(self._jobs) < crew.size:
            self._jobs.append(self._new_job(len(self._jobs)))
        crew.each(lambda job: self._search(job, DIVES_A_TURN, self._dive), self._jobs)

    def write(self, transcript: Transcript) -> None:
        whole = _joined(list(self._roots[0].walk()))
        transcript.boxes(whole.moves, whole.hints, self._target.packed.size)

    def lend(self, share: float) -> Loan | None:
        """The largest boxes, since they hold most work for their bytes."""
        count = min(int(share * self._waiting), max(1, LOAN_BYTES // self._jobs[0].bounds[0].nbytes))
        boxes, states, largest = list[_Box](), list[_State](), self._queues[1]
        while largest and len(boxes) < count:
            if (box := heapq.heappop(largest)[2]).state is not None:
                boxes.append(box)
                states.append(box.state)
                box.state = None
        self._waiting, self._lent = self._waiting - len(boxes), self._lent + len(boxes)
        work = partial(BoxSearch._borrow, states, self._certify, self._seed)
        return Loan(work, partial(self._take_back, boxes, states)) if boxes else None

    @staticmethod
    def _borrow(
        states: list[_State], certify: bool, seed: int, target: Target, is_over: Callable[[], bool]
    ) -> _Returned:
        search = BoxSearch(target, True, seed, states)  # the tree also says whose descendants the open boxes are
        while not (search.finished or is_over()):
            search.advance()
        rows = [None if root.state else _flattened(root, certify) for root in search._roots]
        return _Returned(rows, search.share, search.stuck, search._visited)

    def _take_back(self, boxes: list[_Box], states: list[_State], returned: _Returned | None) -> None:
        returned = returned or _Returned([None] * len(boxes), 0.0, 0, 0)
        for box, state, row in zip(boxes, states, returned.rows, strict=True):
            row = [_Box(state)] if row is None else row
            box.rest = row if self._certify else []
            for each in row:
                if each.state is not None:
                    self._enqueue(each, np.inf, each.state[3])
        self._lent -= len(boxes)
        self.share += returned.share
        self.stuck += returned.stuck
        self._visited += returned.visited

    def _enqueue(self, box: _Box, promise: float, share: float) -> None:
        for queue, key in zip(self._queues, (promise, -share), strict=True):
            heapq.heappush(queue, (float(key), -next(self._order), box))
        self._latest.append(box)
        self._waiting += 1

    def _new_job(self, thread: int) -> BoxJob:
        target = self._target
        packed, rows, free, entries = target.packed, target.rows, len(target.free), self._dive + 2
        work, bounds = target.crew.kept(
            (packed, thread),
            lambda: (
                new_work(packed, new_domain(packed, target.role.copy()), target.crew.stop),
                np.empty((entries, 2, packed.size)),
            ),
        )
        return BoxJob(
            work=work,
            rows=rows,
            free_count=free,
            depth_limit=DEPTH_PER_INPUT * (free + 1),
            free=target.free + 1,
            is_whole=np.array([index in target.whole for index in target.free.tolist()], np.uint8),
            budget=np.zeros(1, np.int64),
            height=np.zeros(1, np.int64),
            bounds=bounds,
            is_open=np.zeros((entries, rows.case_count), np.uint8),
            depth=np.zeros(entries, np.int64),
            share=np.zeros(entries),
            promise=np.zeros(entries),
            moves=np.zeros(entries, np.int64),
            hints=np.zeros((entries, 3, HINTS), np.int64),
            closed_share=np.zeros(1),
            margin=np.zeros(2),
            point=np.zeros(packed.input_count),
            influence=np.zeros((packed.size, free)),
            row_bound=np.zeros(rows.row_count),
            row_slopes=np.zeros((rows.row_count, free)),
            box=np.zeros((4, free)),
            score=np.zeros(free),
            weight=lane_array(HINTS),
            tuned=np.zeros(HINTS, np.int64),
            random=np.array([self._seed % 2**31 + 1]),
        )

    def _search(self, job: BoxJob, dives: int, length: int) -> None:
        target = self._target
        job.work.domain.role[:] = target.role
        for _ in range(dives):
            with self._lock:
                box = self._take(job)
            if box is None:
                return
            job.budget[0], job.height[0], job.closed_share[0], job.margin[0] = length, 1, 0.0, np.inf
            job.point[:] = job.bounds[0, :, 1 : 1 + len(job.point)].mean(axis=0)
            count = native.run(job)
            target.crew.check()
            stuck = job.moves[count - 1] == STUCK
            if stuck:
                target.offer(job.point)
            else:
                target.offer_if_met(job.margin, job.point)
            with self._lock:
                self.stuck += int(stuck)
                self._give_back(job, box, count)

    def _take(self, job: BoxJob) -> _Box | None:
        """The queues take turns, since a wide plateau that nearly violates can hide a small violation elsewhere.

        Each box is in both and in the stack; whichever reaches it later finds it spent.
        """
        self._dives += 1
        queue = self._queues[self._dives % 2]
        crowded = self._waiting * job.bounds[0].nbytes > self._pool_bytes
        while self._latest and self.stuck < STUCK_LIMIT:
            box = self._latest.pop() if crowded or not queue else heapq.heappop(queue)[2]
            if box.state is not None:
                job.bounds[0], job.is_open[0], job.depth[0], job.share[0] = box.state
                box.state = None
                return box
        return None

    def _give_back(self, job: BoxJob, box: _Box, count: int) -> None:
        rest = []
        for entry in range(job.height[0]):
            rest.append(_Box((job.bounds[entry].copy(), job.is_open[entry].copy(), job.depth[entry], job.share[entry])))
            self._enqueue(rest[-1], job.promise[entry], job.share[entry])
        self._waiting -= 1
        if len(self._latest) + sum(map(len, self._queues)) > 8 * self._waiting + 1024:
            self._latest = [waiting for waiting in self._latest if waiting.state is not None]
            for queue in self._queues:
                queue[:] = sorted(entry for entry in queue if entry[2].state is not None)
        if self._certify:
            box.moves, box.rest = job.moves[:count].copy(), rest[::-1]
            box.hints = packed_hints(job.hints[:count][box.moves == TUNED])
        self._target.crew.subproblems += count
        self._visited += count
        self.share += job.closed_share[0]


def _joined(boxes: list[_Box]) -> _Box:
    return _Box(None, np.concatenate([box.moves for box in boxes]), b"".join(box.hints for box in boxes))


def _flattened(root: _Box, with_moves: bool) -> list[_Box]:
    """The same walk without nesting, which pickle could not follow to any depth."""
    row: list[_Box] = []
    for is_open, boxes in itertools.groupby(root.walk(), lambda box: box.state is not None):
        if is_open:
            row += boxes
        elif with_moves:
            row.append(_joined(list(boxes)))
    return row
