"""A worker process whose crash or end touches no other."""

import os
import signal
import threading
import time

from loky import ProcessPoolExecutor

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def lone_worker(blas_threads: int) -> ProcessPoolExecutor:
    environment = {name: os.environ.get(name, str(blas_threads)) for name in THREAD_VARIABLES}
    return ProcessPoolExecutor(1, initializer=_end_with_parent, initargs=(os.getpid(),), env=environment)


def _end_with_parent(parent: int) -> None:
    """A worker must not search on for minutes after its run was killed. Ctrl-C is the parent's to handle."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
