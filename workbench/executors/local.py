"""Runs tasks on this machine's cores. Each worker is a pool of its own, so a crash loses one task and no other."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loky import ProcessPoolExecutor

from analyses.processes import lone_worker
from workbench.executors.base import Task, WorkerLost, Workplace

WORKER_START_SECONDS = 1.5
_LOST = "the process that ran it died, perhaps for lack of memory; try --jobs 1"


@dataclass(frozen=True)
class LocalExecutor:
    cores: int

    def __call__(
        self, function: Callable[[Any, Workplace], Any], tasks: Sequence[Task], root: Path
    ) -> Iterator[tuple[int, Any]]:
        workers = min(self.cores, len(tasks))
        # Twice a worker's share, so that the last long tasks can use the cores that the others have left.
        threads = min(self.cores, 2 * self.cores // max(workers, 1))
        place = Workplace(root.resolve(), threads, SpreadMap(threads))
        if workers <= 1:
            return ((index, function(task.item, place)) for index, task in enumerate(tasks))
        return _spread(function, [(task.item, place) for task in tasks], workers, self.cores // workers)


@dataclass(frozen=True)
class SpreadMap:
    """Starts processes only once the items done so far show that the rest will repay it."""

    workers: int

    def __call__(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        waiting, results, ends = list(items), list[Any](), [time.perf_counter()]
        while len(results) < len(waiting):
            results.append(function(waiting[len(results)]))
            ends.append(time.perf_counter())
            left = len(waiting) - len(results)
            # The first item also pays for imports, as a new worker would.
            each = (ends[-1] - ends[1]) / (len(ends) - 2) if len(ends) > 2 else ends[1] - ends[0] - WORKER_START_SECONDS
            workers, seconds_left = min(self.workers, left), left * each
            if workers > 1 and seconds_left * (1 - 1 / workers) > WORKER_START_SECONDS:
                rest = dict(_spread(function, [(item,) for item in waiting[len(results) :]], workers, 1))
                if lost := [result for result in rest.values() if isinstance(result, WorkerLost)]:
                    raise lost[0]
                results += [rest[index] for index in range(left)]
        return results


def _spread(
    function: Callable[..., Any], calls: Sequence[tuple[Any, ...]], workers: int, blas_threads: int
) -> Iterator[tuple[int, Any]]:
    idle = [lone_worker(blas_threads) for _ in range(workers)]
    waiting = list(enumerate(calls))[::-1]
    running: dict[Future[Any], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                index, arguments = waiting.pop()
                future = idle[-1].submit(function, *arguments)
                running[future] = index, idle.pop()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, pool = running.pop(future)
                crashed = isinstance(future.exception(), BrokenExecutor)
                idle.append(lone_worker(blas_threads) if crashed else pool)
                yield index, WorkerLost(_LOST) if crashed else future.result()
    finally:
        for pool in [*idle, *(pool for _, pool in running.values())]:
            pool.shutdown(kill_workers=True)
