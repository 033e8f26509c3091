"""One region of a query, as every search strategy sees it."""

import threading
from functools import cached_property

import numpy as np

from analyses.formal.crew import Crew
from analyses.formal.decision import Confirm
from analyses.formal.packing import directed, pack_cases, packed, with_rounded_inputs
from encoders.network import Arithmetic, Floats, Network
from specs.query import Region


class Violation(Exception):
    """Ends the search with an input that replayed."""

    def __init__(self, point: Floats) -> None:
        self.point = point


class Target:
    def __init__(self, network: Network, region: Region, arithmetic: Arithmetic, confirm: Confirm, crew: Crew) -> None:
        self.network, self.region, self.crew = network, region, crew
        self.graph = packed(network, arithmetic)
        self.rows = pack_cases(network, region.cases)
        self.low, self.high = with_rounded_inputs(
            network, arithmetic, directed(region.lower, -np.inf), directed(region.upper, np.inf)
        )
        self.free = np.flatnonzero([low != high for low, high in zip(region.lower, region.upper, strict=True)])
        self._confirm, self._confirming = confirm, threading.Lock()

    @cached_property
    def runnable_box(self) -> tuple[Floats, Floats]:
        """The least and greatest inputs in the region that the model's type holds, or else the nearest one."""
        kind = self.network.element_type
        low, high = directed(self.region.lower, np.inf), directed(self.region.upper, -np.inf)
        with np.errstate(over="ignore"):
            least, most, middle = low.astype(kind), high.astype(kind), (0.5 * (low + high)).astype(kind)
        least = np.where(least < low, np.nextafter(least, kind(np.inf)), least)
        most = np.where(most > high, np.nextafter(most, kind(-np.inf)), most)
        holds_one = least <= most
        return np.where(holds_one, least, middle).astype(float), np.where(holds_one, most, middle).astype(float)

    def offer(self, point: Floats) -> None:
        """Replay a candidate, and end the search if it is a violation."""
        runnable = np.clip(point, *self.runnable_box).astype(self.network.element_type).astype(float)
        with self._confirming:
            self.crew.check()
            if np.isfinite(runnable).all() and self._confirm(runnable):
                raise Violation(runnable)
