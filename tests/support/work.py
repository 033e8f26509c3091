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


def lend_at_once():
    """Makes a worker lend from the start of a proof, and wait until each loan is back or overdue."""
    from analyses.engine import lending
    from analyses.engine.kernels import native

    collect, lending.ALONE_SECONDS, lending.LOOK_SECONDS = lending.Lender.collect, 0, 0

    def collect_all(lender):
        while lender._outstanding:
            time.sleep(0.01)
            collect(lender)

    lending.Lender.collect = collect_all
    native.load()


def die_when_borrowing():
    from analyses.engine import lending

    lending._network = lambda _: os.kill(os.getpid(), signal.SIGKILL)
