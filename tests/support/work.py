"""Tasks for the tests of executors. Worker processes import them from here."""

import os
import signal
import time
from pathlib import Path


def square_or_die(number, place):
    if number < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return number**2


def slow_square(number):
    time.sleep(0.05)
    return number**2, os.getpid()


def read_and_spread(name, place):
    return (place.root / name).read_text(), str(place.root), list(place.map(slow_square, range(8)))


def announce_and_wait(path, place):
    Path(f"{path}.part").write_text(str(os.getpid()))
    Path(f"{path}.part").rename(path)
    time.sleep(600)


def divide_every_proof():
    """Makes every proof that can be divided ask for help at once, however quick it would be."""
    from analyses.formal import engine, parts
    from workbench.executors import cluster

    decide, count_idle, parts.ALONE_SECONDS = engine.decide, cluster._idle_workers, 0

    def look_out_first(network, query, confirm, options):
        if options.progress:
            options.progress(0.0)
        return decide(network, query, confirm, options)

    engine.decide, cluster._idle_workers = look_out_first, lambda: 1 + count_idle()
