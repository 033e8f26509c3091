"""Runs the user's simulator in worker processes, so that a crash or a hang costs one run."""

import os
import queue
import random
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from analyses.processes import lone_worker
from specs.errors import InputError
from specs.tables.read import TableSource, read_table

Simulator = Callable[[dict[str, Any]], TableSource]

START_SECONDS = 300
MAX_MESSAGE = 300

_installed: list[Callable[[dict[str, Any]], Any]] = []  # in a worker: what it runs


def _message(error: BaseException) -> str:
    return (str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")[:MAX_MESSAGE]


def _install(simulator: Simulator, read: Callable[[Any], Any], folder: Path | None) -> str | None:
    os.dup2(2, 1)  # what a simulator prints must not mix with the results
    if folder:
        os.chdir(folder)
    _installed.append(lambda scenario: read(read_table(simulator(scenario), "the simulator's table")))
    try:
        getattr(simulator, "prepare", lambda: None)()
    except (Exception, SystemExit) as error:
        return _message(error)
    return None


def _run(scenario: dict[str, Any]) -> Any:
    random.seed(scenario["seed"])
    np.random.seed(scenario["seed"])
    try:
        return _installed[0](scenario)
    except (Exception, SystemExit) as error:
        return _message(error)


class Workers:
    """`read` turns the simulator's table into the result of a run. A run without one gives the reason as text."""

    def __init__(
        self, simulator: Simulator, read: Callable[[Any], Any], folder: Path | None, count: int, timeout: float
    ) -> None:
        self._installation, self._timeout = (simulator, read, folder), timeout
        self._threads, self._idle = ThreadPoolExecutor(count), queue.SimpleQueue[Any]()
        self._started: set[Any] = set()
        self._closed = False

    def __call__(self, scenarios: Sequence[dict[str, Any]]) -> list[Any]:
        return list(self._threads.map(self._simulate, scenarios))

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._started):
            worker.shutdown(kill_workers=True)
        self._threads.shutdown()

    def _start(self) -> Any:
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

    def _simulate(self, scenario: dict[str, Any]) -> Any:
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            worker = self._start()
        try:
            result = worker.submit(_run, scenario).result(self._timeout)
        except (TimeoutError, BrokenExecutor) as error:
            worker.shutdown(kill_workers=True)
            self._started.discard(worker)
            hung = isinstance(error, TimeoutError)
            return f"it had not ended after {self._timeout:g} s" if hung else "the simulator's process died"
        self._idle.put(worker)
        return result
