"""Notices inputs that break a query only where sums do not saturate, and so do not replay on this processor."""

import numpy as np

from analyses.engine.decision import Confirm
from analyses.engine.replay import representable_box
from encoders.evaluate import output_values
from encoders.network import Floats, Network
from encoders.operators.pair_sums import PAIR_RANGE
from specs.formula import is_met
from specs.query import Query


class WatchedReplay:
    """A `Confirm`. Once it has `seen` such an input there can be no proof, though another input may still replay."""

    def __init__(self, network: Network, query: Query, confirm: Confirm) -> None:
        self._network, self._query, self._confirm = network, query, confirm
        self._may_saturate, self.seen = any(layer.name.endswith(PAIR_RANGE) for layer in network.layers), False

    def __call__(self, point: Floats) -> bool:
        if self._confirm(point):
            return True
        self.seen = self.seen or (self._may_saturate and self._breaks_as_defined(point))
        return False

    def _breaks_as_defined(self, point: Floats) -> bool:
        values = np.append(point, output_values(self._network, point[None])).tolist()
        for region in self._query.regions:
            low, high = representable_box(region, self._network.element_type)
            is_inside = ((low <= point) & (point <= high)).all()
            if is_inside and any(all(is_met(row, values) for row in case) for case in region.cases):
                return True
        return False
