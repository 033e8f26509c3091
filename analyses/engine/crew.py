"""The threads of one decision, and the limits that stop them."""

import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from analyses.parallel import core_count, spans

Item = TypeVar("Item")

MOST_KEPT = 256


class Stopped(Exception):
    """Time or budget ran out, or the user interrupted."""


class Crew:
    """A pool of threads that counts subproblems against a budget, and shares one flag to stop."""

    def __init__(self, threads: int | None = None, budget: int | None = None) -> None:
        self.size = threads or core_count()
        self.budget = budget
        # Work is cut into this many parts. Under a budget that must not depend on the machine.
        self.repeatable_size = self.size if budget is None else 2
        self.subproblems = 0
        self.stop = np.zeros(1, np.int64)  # the kernels poll it
        self._kept: dict[Hashable, Any] = {}
        self._pool = ThreadPoolExecutor(self.size)

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop[0] = 1
        self._pool.shutdown()

    def check(self) -> None:
        """What a kernel returns after a stop is incomplete: call this before using it."""
        if self.stop[0] or (self.budget is not None and self.subproblems > self.budget):
            raise Stopped

    def kept(self, key: Hashable, make: Callable[[], Item]) -> Item:
        """What `make` returns, made once. With thousands of regions, set-up would otherwise take most time."""
        if key not in self._kept:
            if len(self._kept) >= MOST_KEPT:
                self._kept.clear()
            self._kept[key] = make()
        return self._kept[key]

    def spans(self, count: int, block: int) -> list[slice]:
        """At most one slice of `range(count)` for each thread, in whole blocks."""
        return spans(count, block * math.ceil(count / (block * self.size)))

    def each(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Call a function on each item, side by side."""
        others = [self._pool.submit(function, item) for item in items[1:]]
        for item in items[:1]:
            function(item)
        for other in others:
            other.result()
        self.check()
