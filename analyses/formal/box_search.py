"""Input splitting. Threads take the most promising boxes from a shared pool and search each depth-first."""

import heapq
import itertools
import threading
from dataclasses import dataclass, field

import numpy as np

from analyses.formal.kernels import native
from analyses.formal.kernels.layout import STUCK, BoxJob, Bytes, Ints, Reals
from analyses.formal.target import Target
from analyses.formal.transcript import Transcript
from analyses.formal.workspace import new_domain, new_work

POOL_BYTES = 100 << 20  # past this, the pool is emptied depth-first
DIVE_NEURONS = 1 << 18  # a dive visits about this many neurons, so that Python's share of the time stays small
LONGEST_DIVE = 256
DIVES_A_TURN = 16
DEPTH_PER_INPUT = 64
STUCK_LIMIT = 32  # boxes that can be neither closed nor split, to pass over in the hunt for a violation


@dataclass(eq=False)
class _Box:
    state: tuple[Reals, Bytes, int, float] | None  # bounds, open cases, depth, share; None once searched
    moves: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rest: list["_Box"] = field(default_factory=list)  # what its dive left, in the order of a depth-first search


_Queue = list[tuple[float, int, _Box]]


class BoxSearch:
    method = "input splitting"

    def __init__(self, target: Target, certify: bool, seed: int) -> None:
        self.share, self.proved, self.stuck = 0.0, False, 0
        self._target, self._certify, self._seed = target, certify, seed
        self._dive = int(np.clip(DIVE_NEURONS // target.graph.size, 2, LONGEST_DIVE))
        domain = new_domain(target.graph, target.role, target.low, target.high)
        self._root = _Box((np.stack([domain.low, domain.high]), np.ones(target.rows.case_count, np.uint8), 0, 1.0))
        self._order = itertools.count()
        self._queues: tuple[_Queue, _Queue] = [], []  # most promising first, and largest first
        self._dives = 0
        self._latest = [self._root]
        self._waiting = 1
        self._jobs = [self._new_job(0)]
        self._lock = threading.Lock()

    @property
    def finished(self) -> bool:
        return not self._waiting or self.stuck >= STUCK_LIMIT

    def bound_once(self) -> None:
        self._search(self._jobs[0], 1, 1)

    def advance(self) -> None:
        crew = self._target.crew
        if crew.budget is not None or self._waiting < 2:  # a budget must end at the same box on every machine
            self._search(self._jobs[0], 1, self._dive)
            return
        while len(self._jobs) < crew.size:
            self._jobs.append(self._new_job(len(self._jobs)))
        crew.each(lambda job: self._search(job, DIVES_A_TURN, self._dive), self._jobs)

    def write(self, transcript: Transcript) -> None:
        parts, stack = [], [self._root]
        while stack:
            box = stack.pop()
            parts.append(box.moves)
            stack.extend(reversed(box.rest))
        transcript.boxes(np.concatenate(parts), self._target.graph.size)

    def _new_job(self, thread: int) -> BoxJob:
        target = self._target
        graph, rows, free, entries = target.graph, target.rows, len(target.free), self._dive + 2
        work, bounds = target.crew.kept(
            (graph, thread),
            lambda: (
                new_work(graph, new_domain(graph, target.role.copy()), target.crew.stop),
                np.empty((entries, 2, graph.size)),
            ),
        )
        return BoxJob(
            work=work,
            rows=rows,
            free_count=free,
            depth_limit=DEPTH_PER_INPUT * (free + 1),
            free=target.free + 1,
            budget=np.zeros(1, np.int64),
            height=np.zeros(1, np.int64),
            bounds=bounds,
            is_open=np.zeros((entries, rows.case_count), np.uint8),
            depth=np.zeros(entries, np.int64),
            share=np.zeros(entries),
            promise=np.zeros(entries),
            moves=np.zeros(entries, np.int64),
            closed_share=np.zeros(1),
            margin=np.zeros(2),
            point=np.zeros(graph.input_count),
            influence=np.zeros((graph.size, free)),
            row_bound=np.zeros(rows.row_count),
            row_charge=np.zeros(rows.row_count),
            row_slopes=np.zeros((rows.row_count, free)),
            box=np.zeros((4, free)),
            score=np.zeros(free),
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
        crowded = self._waiting * job.bounds[0].nbytes > POOL_BYTES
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
            for queue, key in zip(self._queues, (job.promise[entry], -job.share[entry]), strict=True):
                heapq.heappush(queue, (float(key), -next(self._order), rest[-1]))
        self._latest += rest
        self._waiting += len(rest) - 1
        if len(self._latest) + sum(map(len, self._queues)) > 8 * self._waiting + 1024:
            self._latest = [waiting for waiting in self._latest if waiting.state is not None]
            for queue in self._queues:
                queue[:] = sorted(entry for entry in queue if entry[2].state is not None)
        if self._certify:
            box.moves, box.rest = job.moves[:count].copy(), rest[::-1]
        self._target.crew.subproblems += count
        self.share += job.closed_share[0]
        self.proved = not self._waiting and not self.stuck
