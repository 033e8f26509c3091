"""One region of a query, as every search strategy sees it."""

import threading
from functools import cached_property

import numpy as np

from analyses.engine.crew import Crew
from analyses.engine.decision import Confirm
from analyses.engine.packing import pack_cases, pack_network, roles
from analyses.engine.replay import representable_box
from encoders.directed import outward
from encoders.network import Arithmetic, Floats, Network, round_to
from specs.query import Region


class Violation(Exception):
    """Ends the search with an input that replayed."""

    def __init__(self, point: Floats) -> None:
        self.point = point


class Target:
    """`low` and `high` [inputs] bound the input neurons, and `free` lists the inputs that are not fixed."""

    def __init__(
        self,
        network: Network,
        region: Region,
        arithmetic: Arithmetic,
        confirm: Confirm,
        crew: Crew,
        whole: frozenset[int] = frozenset(),
    ) -> None:
        self.whole = whole  # the inputs that take only whole numbers
        self.network, self.region, self.arithmetic, self.crew = network, region, arithmetic, crew
        self.packed = pack_network(network, arithmetic)
        self.rows = pack_cases(network, region.cases)
        self.low, self.high = network.input_layer(arithmetic).bounds(*outward(region.lower, region.upper))
        ends = zip(region.lower, region.upper, strict=True)
        self.free = np.flatnonzero([low.as_integer_ratio() != high.as_integer_ratio() for low, high in ends])
        self.role = crew.kept(("roles", self.free.tobytes()), lambda: roles(network, self.free))
        self._confirm, self._confirming = confirm, threading.Lock()

    @cached_property
    def runnable_box(self) -> tuple[Floats, Floats]:
        return representable_box(self.region, self.network.element_type)

    @cached_property
    def pass_cost(self) -> int:
        """About how many cycles one pass over the whole network takes."""
        return int(np.diff(self.packed.start) @ self.packed.width) + 16 * self.packed.size

    def offer_if_met(self, margin: Floats, point: Floats) -> None:
        """Replay `point` if `margin[0] <= margin[1]`. If it is no violation, the next must be twice as deep."""
        if margin[0] <= margin[1]:
            self.offer(point)
            margin[:] = np.inf, max(2 * margin[0] - 1e-12, -1e300)

    def offer(self, point: Floats) -> None:
        """Replay a candidate, and end the search if it is a violation."""
        runnable = round_to(np.clip(point, *self.runnable_box), self.network.element_type)
        with self._confirming:
            self.crew.check()
            if np.isfinite(runnable).all() and self._confirm(runnable):
                raise Violation(runnable)
