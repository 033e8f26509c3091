"""Runs the user's simulator in worker processes, so that a crash or a hang costs one run.

Quick runs go to a worker many at a time. It writes each trial to a log as it ends, so after a crash the finished runs
are kept and the one that crashed is known. No run is made twice, since a second try could hide a failure.
"""

import math
import multiprocessing
import os
import pickle
import queue
import random
import tempfile
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from analyses.processes import lone_worker
from analyses.simulation.signals import Scenario, TraceReader
from analyses.simulation.simulators import Simulator
from analyses.simulation.trials import Trial, TrialJudge
from specs.errors import InputError
from specs.tables.read import read_table

START_SECONDS = 300
BATCH_SECONDS = 0.05  # a worker hands back the rest of a batch that has taken twice this
MAX_MESSAGE = 300

_installed: list[tuple[Simulator, TraceReader, TrialJudge]] = []  # in a worker: what it runs


def _message(error: BaseException) -> str:
    return (str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")[:MAX_MESSAGE]


def _install(simulator: Simulator, read: TraceReader, judge: TrialJudge, folder: Path | None) -> str | None:
    os.dup2(2, 1)  # what a simulator prints must not mix with the results
    if folder:
        os.chdir(folder)
    _installed.append((simulator, read, judge))
    try:
        simulator.prepare()
    except (Exception, SystemExit) as error:
        return _message(error)
    return None


def _run(scenario: Scenario) -> Trial:
    simulator, read, judge = _installed[0]
    random.seed(scenario["seed"])
    np.random.seed(scenario["seed"])
    try:
        simulated = simulator(scenario)
        trace = read(read_table(simulated.table, "the simulator's table"))
    except (Exception, SystemExit) as error:
        return Trial(crash=_message(error))
    trial = judge(scenario, trace, simulated.cut)
    trial.unread = simulated.unread
    return trial


def _run_batch(scenarios: list[Scenario], log: Path) -> None:
    end = time.monotonic() + 2 * BATCH_SECONDS
    with log.open("wb") as file:
        for scenario in scenarios:
            started = time.monotonic()
            trial = _run(scenario)
            trial.seconds = time.monotonic() - started
            pickle.dump(trial, file)
            file.flush()
            if time.monotonic() > end:
                break


def _logged(log: Path) -> list[Trial]:
    """The log is cut short where its writer was killed."""
    trials = []
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), log.open("rb") as file:
        while True:
            trials.append(pickle.load(file))
    log.unlink(missing_ok=True)
    return trials


class Workers:
    def __init__(
        self,
        simulator: Simulator,
        read: TraceReader,
        judge: TrialJudge,
        folder: Path | None,
        count: int,
        timeout: float,
    ) -> None:
        self._installation, self._count, self._timeout = (simulator, read, judge, folder), count, timeout
        self._threads, self._idle = ThreadPoolExecutor(count), queue.LifoQueue[Any]()
        self._logs, self._lock = tempfile.TemporaryDirectory(), threading.Lock()
        self._started: set[Any] = set()
        self._runs, self._seconds, self._closed = 0, 0.0, False

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> list[Trial | None]:
        deadline, waiting = time.monotonic() + seconds, deque(range(len(scenarios)))
        trials: list[Trial | None] = [None] * len(scenarios)

        def take() -> list[int]:
            with self._lock:
                return [waiting.popleft() for _ in range(min(self._batch, len(waiting)))]

        def work(_: int) -> None:
            while not self._closed and (taken := take()):
                done = self._simulate([scenarios[at] for at in taken])
                for at, trial in zip(taken, done, strict=False):
                    trials[at] = trial
                waiting.extend(taken[len(done) :])
                if time.monotonic() > deadline:
                    break

        count = min(self._count, math.ceil(len(scenarios) / self._batch))
        list((self._threads.map if count > 1 else map)(work, range(count)))
        return trials

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._started):
            worker.shutdown(kill_workers=True)
        self._threads.shutdown()
        self._logs.cleanup()

    @property
    def _batch(self) -> int:
        return max(1, int(BATCH_SECONDS * self._runs / self._seconds)) if self._seconds else 1

    def _start(self) -> Any:
        # Dask's workers are daemons, which may have no children lest these be orphaned. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        worker = lone_worker(blas_threads=1)
        self._started.add(worker)
        try:
            problem = (
                "it was stopped" if self._closed else worker.submit(_install, *self._installation).result(START_SECONDS)
            )
        except Exception as error:
            problem = _message(error)
        if problem:
            raise InputError(f"the simulator cannot start: {problem}")
        return worker

    def _simulate(self, scenarios: list[Scenario]) -> list[Trial]:
        """The trials of the first scenarios, and of at least one."""
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            worker = self._start()
        log, started = Path(self._logs.name, str(threading.get_ident())), time.monotonic()
        try:
            worker.submit(_run_batch, scenarios, log).result(self._timeout + 2 * BATCH_SECONDS)
        except (TimeoutError, BrokenExecutor) as error:
            worker.shutdown(kill_workers=True)
            self._started.discard(worker)
            hung = isinstance(error, TimeoutError)
            cause = f"it had not ended after {self._timeout:g} s" if hung else "the simulator's process died"
            return [*_logged(log), Trial(crash=cause, seconds=time.monotonic() - started)]
        self._idle.put(worker)
        trials = _logged(log)
        with self._lock:
            self._runs += len(trials)
            self._seconds += time.monotonic() - started
        return trials
