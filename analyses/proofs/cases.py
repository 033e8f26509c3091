"""A query's boxes and rows in float64, with what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from analyses.proofs.backward import Objectives
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from analyses.proofs.rules import CASE_ROWS, Rules
from encoders.network import Floats, Neurons
from specs.query import Case, Region


def free_inputs(region: Region) -> np.ndarray:
    return np.array([low != high for low, high in zip(region.lower, region.upper, strict=True)], bool)


def starting_bounds(rules: Rules, regions: Sequence[Region]) -> tuple[Floats, Floats]:
    """Lower and upper bounds [region, neuron], with only the input layer bounded."""
    low, high = np.full((2, len(regions), rules.network.size), [[[-np.inf]], [[np.inf]]])
    low[:, 0] = high[:, 0] = 0.0
    inputs = rules.network.inputs
    low[:, inputs] = [[rounded(end, -1) for end in region.lower] for region in regions]
    high[:, inputs] = [[rounded(end, 1) for end in region.upper] for region in regions]
    low[:, inputs], high[:, inputs] = rules.input_layer.bounds(low[:, inputs], high[:, inputs])
    return low, high


def rounded(value: Fraction, direction: int) -> float:
    """The nearest float64 that is not above the value (direction -1), or not below it (1)."""
    near = value.numerator / value.denominator
    top, bottom = near.as_integer_ratio()
    is_short = direction * (top * value.denominator - value.numerator * bottom) < 0
    return float(np.nextafter(near, direction * np.inf)) if is_short else near


def runs(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All of `range(starts[i], starts[i + 1])` for each chosen `i`: which choice each comes from, and the numbers."""
    counts = starts[chosen + 1] - starts[chosen]
    owner = np.arange(len(chosen)).repeat(counts)
    return owner, np.arange(len(owner)) + (starts[chosen] - counts.cumsum() + counts)[owner]


@dataclass(frozen=True)
class Cases:
    """Row `r` is met where its terms and `constant[r]` add up to 0 or less."""

    row_start: np.ndarray  # of each case
    term_start: np.ndarray  # of each row
    neuron: Neurons
    coefficient: Floats
    constant: Floats

    @staticmethod
    def of(rules: Rules, cases: Sequence[Case]) -> "Cases":
        rows = [row for case in cases for row in case[:CASE_ROWS]]
        return Cases(
            np.cumsum([0, *(min(len(case), CASE_ROWS) for case in cases)]),
            np.cumsum([0, *(len(row.terms) for row in rows)]),
            rules.variables[[variable for row in rows for variable, _ in row.terms]],
            np.array([float(coefficient) for row in rows for _, coefficient in row.terms]),
            np.array([-float(row.bound) for row in rows]),
        )

    def add_rows(
        self,
        objectives: Objectives,
        known: Enclosure,
        boxes: np.ndarray,
        lanes: np.ndarray,
        rows: np.ndarray,
        weights: Floats,
    ) -> None:
        """Add `weight * (a.v - b)` of each row to its lane, less the roundoff and the input layer's error.

        `boxes` has each lane's box. `lanes`, `rows` and `weights` have one entry for each row added.
        """
        rules, count = known.rules, len(boxes)
        owner, terms = runs(self.term_start, rows)
        lane, neuron, amount = lanes[owner], self.neuron[terms], weights[owner] * self.coefficient[terms]
        reach = np.maximum(-known.low[boxes[lane], neuron], known.high[boxes[lane], neuron])
        is_input, rounding = (neuron > 0) & (neuron < rules.starts[0]), rules.input_layer.error
        error = rules.roundoff * reach + is_input * (rounding.relative * reach + rounding.absolute)
        constant = self.constant[rows]
        objectives.constant += np.bincount(lanes, weights * (constant - rules.roundoff * abs(constant) - TINY), count)
        objectives.constant -= np.bincount(lane, abs(amount) * error, count)
        distinct, column = np.unique(neuron, return_inverse=True)
        sums = np.bincount(lane * len(distinct) + column, amount, count * len(distinct)).astype(float, copy=False)
        objectives.add(distinct, sums.reshape(count, len(distinct)))
