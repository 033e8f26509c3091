"""Judges a candidate counterexample on the runtime and the original formula."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.evidence import Counterexample
from encoders.network import Floats, round_to
from specs.formula import Formula, is_met
from specs.query import Query, Region

# The values of the query's output variables at one input, from onnxruntime.
Run = Callable[[Floats], Floats | Sequence[float | Fraction]]


class Replay:
    """A `Confirm`. `found` is the last input that it accepted, with the runtime's outputs."""

    def __init__(self, run: Run, violation: Formula, query: Query, element_type: type[np.floating]) -> None:
        self._run, self._violation, self._query, self._element_type = run, violation, query, element_type
        self.found: Counterexample | None = None

    def __call__(self, point: Floats) -> bool:
        rounded = round_to(point, self._element_type)
        if not np.isfinite(rounded).all():
            return False
        values = self._run(rounded)
        inputs, outputs = rounded.tolist(), values.tolist() if isinstance(values, np.ndarray) else list(values)
        if not (is_met(self._violation, inputs + outputs) or self._stands_for_a_real_input(rounded, outputs)):
            return False
        self.found = Counterexample(inputs, [float(value) for value in outputs], "tensor")
        return True

    def _stands_for_a_real_input(self, rounded: Floats, outputs: list[float | Fraction]) -> bool:
        """Whether it is a violating real input, rounded. No float32 is 0.1, yet a spec may fix an input there."""
        lower, upper = self._rounded_boxes
        inputs = rounded.tolist()
        for index in np.flatnonzero(((lower <= rounded) & (rounded <= upper)).all(axis=1)):
            region = self._query.regions[index]
            if any(all(is_met(row, inputs + outputs) for row in case) for case in region.cases):
                real = [min(max(x, low), high) for x, low, high in zip(inputs, region.lower, region.upper, strict=True)]
                if is_met(self._violation, real + outputs):
                    return True
        return False

    @cached_property
    def _rounded_boxes(self) -> Floats:
        boxes = np.array([(region.lower, region.upper) for region in self._query.regions], np.float64)
        return round_to(boxes, self._element_type).reshape(-1, 2, self._query.input_count).swapaxes(0, 1)


def representable_box(region: Region, element_type: type[np.floating]) -> tuple[Floats, Floats]:
    """The least and the greatest input [inputs] of the element type in the box; its rounded ends if there is none."""
    with np.errstate(over="ignore"):
        lower, upper = np.nan_to_num(np.array([region.lower, region.upper], np.float64).astype(element_type))
    below = [value < bound for value, bound in zip(lower.tolist(), region.lower, strict=True)]
    above = [value > bound for value, bound in zip(upper.tolist(), region.upper, strict=True)]
    with np.errstate(over="ignore"):
        low = np.where(below, np.nextafter(lower, np.inf), lower)
        high = np.where(above, np.nextafter(upper, -np.inf), upper)
    return np.where(low <= high, low, lower).astype(np.float64), np.where(low <= high, high, upper).astype(np.float64)
