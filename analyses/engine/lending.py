"""Lends open subproblems of one hard proof to a cluster's idle workers, for a short while each.

A worker hands back what it proved and what it left open, so no work is done twice and the certificate is the one
tree that a single machine would write. The owner searches on meanwhile, and takes back a loan that is overdue.
"""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

from analyses.engine.crew import Crew
from analyses.engine.target import Target
from analyses.parallel import Cluster, Pending
from encoders.network import Floats, Network

ALONE_SECONDS = 2.0  # most proofs end sooner than they could be spread
SHORTEST_LOAN, LONGEST_LOAN, LOAN_SHARE = 0.5, 30.0, 0.05  # a loan lasts this share of the search so far
GRACE_SECONDS = 3.0
LOOK_SECONDS = 0.25
WAIT_SECONDS = 0.01
LOAN_BYTES = 1 << 24
MOST_CANDIDATES = 16


@dataclass(frozen=True)
class Loan:
    work: Callable[[Target, Callable[[], bool]], Any]  # on the borrower, until the function says that time is up
    settle: Callable[[Any], None]  # on the owner, with what `work` returned, or with None if it never came back


class Lends(Protocol):
    def lend(self, share: float) -> Loan | None:
        """About this share of what is open, if any can be spared."""


@dataclass(frozen=True)
class _Outstanding:
    loan: Loan
    target: Target
    pending: Pending
    due: float


class Lender:
    """Sends loans to idle workers, and settles each when it returns or is overdue."""

    def __init__(self, cluster: Cluster, network: Network) -> None:
        self._cluster, self._network, self._pickled = cluster, network, b""
        self._start = time.monotonic()
        self._next_look = self._start + ALONE_SECONDS
        self._outstanding: dict[str, _Outstanding] = {}  # by worker
        self.helpers: set[str] = set()

    def close(self) -> None:
        for outstanding in self._outstanding.values():
            outstanding.pending.cancel()

    def collect(self) -> None:
        for worker, outstanding in list(self._outstanding.items()):
            returned = outstanding.pending.poll()
            if returned is not None or time.monotonic() > outstanding.due:
                del self._outstanding[worker]
                outstanding.pending.cancel()
                self._next_look = 0.0
                self._settle(worker, outstanding, returned)

    def lend(self, search: Lends, target: Target) -> None:
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + LOOK_SECONDS
        idle = [worker for worker in self._cluster.idle_workers() if worker not in self._outstanding]
        seconds = min(max(LOAN_SHARE * (now - self._start), SHORTEST_LOAN), LONGEST_LOAN)
        while idle and (loan := search.lend(1 / (1 + len(idle)))):
            self._pickled = self._pickled or pickle.dumps(self._network)
            task = pickle.dumps((loan.work, target.region, target.whole, target.arithmetic, seconds))
            pending = self._cluster.start(idle[-1], _borrow, self._pickled, task)
            self._outstanding[idle.pop()] = _Outstanding(loan, target, pending, now + 2 * seconds + GRACE_SECONDS)

    def _settle(self, worker: str, outstanding: _Outstanding, returned: bytes | None) -> None:
        result, subproblems, candidates = (None, 0, []) if returned is None else pickle.loads(returned)
        outstanding.loan.settle(result)
        outstanding.target.crew.subproblems += subproblems
        if subproblems:
            self.helpers.add(worker)
        for point in candidates:
            outstanding.target.offer(point)


def wait_for_loans(crew: Crew) -> None:
    """The turn of a search that has lent all that is open."""
    time.sleep(WAIT_SECONDS)
    crew.check()


@lru_cache(maxsize=1)  # so that a worker lays the network out once for all its loans
def _network(pickled: bytes) -> Network:
    network: Network = pickle.loads(pickled)
    return network


def _borrow(pickled_network: bytes, task: bytes, threads: int) -> bytes:
    """A borrower has no runtime, so it only collects the points that the owner should replay."""
    work, region, whole, arithmetic, seconds = pickle.loads(task)
    candidates: list[Floats] = []

    def note(point: Floats) -> bool:
        candidates.append(point)
        return False

    with Crew(threads) as crew:
        target = Target(_network(pickled_network), region, arithmetic, note, crew, whole)
        end = time.monotonic() + seconds
        result = work(target, lambda: time.monotonic() > end or len(candidates) >= MOST_CANDIDATES)
    return pickle.dumps((result, crew.subproblems, candidates))
