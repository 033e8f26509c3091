"""Waits for work that cannot be trusted to stop in time, such as a solver's native code."""

import atexit
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def before(deadline: float, work: Callable[[], T], cancel: Callable[[], object] = lambda: None) -> T:
    """The result of `work`, or `TimeoutError` once `time.monotonic()` passes the deadline.

    The work runs on its own thread, so Ctrl-C is also heard at once. Either way out calls `cancel` and does not wait.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    threading.Thread(target=run, name=__name__, daemon=True).start()
    try:
        return future.result(min(seconds, threading.TIMEOUT_MAX))
    finally:
        if not future.done():
            cancel()


@atexit.register
def _wait_for_abandoned_work() -> None:
    """Native code that returns while Python shuts down aborts the process."""
    for thread in threading.enumerate():
        if thread.name == __name__:
            thread.join()
