"""Gradient ascent on the dual variables of each lane. Every value of them gives a sound bound.

The choices of lines are those of alpha-CROWN (Xu et al., ICLR 2021), and the Lagrange multipliers of the splits those
of beta-CROWN (Wang et al., NeurIPS 2021).
"""

from analyses.engine.kernels.compiler import Lanes, inline, kernel, larger, root, single, smaller, spread, where
from analyses.engine.kernels.layout import (
    CURVE_TERMS,
    FEEDS_CURVE,
    FEEDS_STAIRCASE,
    RELU,
    STAIRCASE,
    STATE,
    TINY,
    LaneArray,
    Work,
)
from analyses.engine.kernels.passes import add, is_reached, operand_value, slot_line
from analyses.engine.kernels.relaxations import curve_lines, relu_choice
from analyses.engine.kernels.staircases import staircase_lines, staircase_range

FIRST_DECAY, SECOND_DECAY = 0.7, 0.95
GROWTH = 0.5  # of the multiplier of a staircase's operand, in one step


@inline
def ascend(variable: LaneArray, index: int, gradient: Lanes, rate: Lanes) -> Lanes:
    """Where a step of Adam (Kingma and Ba, ICLR 2015), without bias correction, would take a variable."""
    mean = FIRST_DECAY * variable[STATE * index + 1] + (1.0 - FIRST_DECAY) * gradient
    square = SECOND_DECAY * variable[STATE * index + 2] + (1.0 - SECOND_DECAY) * gradient * gradient
    variable[STATE * index + 1], variable[STATE * index + 2] = mean, square
    return variable[STATE * index] + rate * mean / root(square + TINY)


@inline
def restart(variable: LaneArray, index: int, value: Lanes) -> None:
    variable[STATE * index] = variable[STATE * index + 3] = value
    variable[STATE * index + 1] = variable[STATE * index + 2] = spread(0.0)


@kernel
def keep_best(variable: LaneArray, count: int, gain: Lanes) -> None:
    """Remember the variables of the lanes that gained."""
    for index in range(count):
        variable[STATE * index + 3] = where(gain > 0.0, variable[STATE * index], variable[STATE * index + 3])


@kernel
def restore_best(variable: LaneArray, count: int) -> None:
    for index in range(count):
        variable[STATE * index] = variable[STATE * index + 3]


@kernel
def reset_choices(work: Work) -> None:
    tuning, slots = work.tuning, work.tuning.slots
    for slot in range(slots.count):
        pivot = slots.first_pivot[slot]
        default = relu_choice(tuning.low[pivot], tuning.high[pivot])
        restart(tuning.choice, slot, where(slots.kind[slot] == RELU, default, 0.5))


@kernel
def slot_range(work: Work, slot: int, lane: int) -> tuple[float, float]:
    """The least and the greatest value that a staircase has left in a lane."""
    tuning, slots = work.tuning, work.tuning.slots
    pivot, threshold = slots.first_pivot[slot], work.packed.bias[slots.neuron[slot]]
    low_is_open, high_is_open = tuning.is_open[2 * pivot, lane] > 0.0, tuning.is_open[2 * pivot + 1, lane] > 0.0
    low, high = tuning.low[pivot, lane], tuning.high[pivot, lane]
    return staircase_range(slots.kind[slot], threshold, low, high, low_is_open, high_is_open)


@kernel
def update_curves(work: Work, lane: int, pivot: int) -> None:
    """Recompute the lines over a pivot (all pivots if negative) in a lane (all lanes, from lane 0, if negative)."""
    tuning, slots = work.tuning, work.tuning.slots
    for slot in range(slots.count):
        operand = slots.first_pivot[slot]
        if slots.kind[slot] <= RELU or 0 <= pivot != operand:
            continue
        low, high = tuning.low[operand, max(lane, 0)], tuning.high[operand, max(lane, 0)]
        if slots.kind[slot] >= STAIRCASE:
            least, most = slot_range(work, slot, max(lane, 0))
            threshold = work.packed.bias[slots.neuron[slot]]
            staircase_lines(threshold, low, high, least, most, work.packed.roundoff, work.scratch)
        else:
            curve_lines(slots.kind[slot], low, high, work.packed.roundoff, work.scratch)
        for term in range(CURVE_TERMS):
            if lane < 0:
                tuning.curves[slots.curve_start[slot] + term] = spread(work.scratch[term])
            else:
                tuning.curves[slots.curve_start[slot] + term, lane] = work.scratch[term]


@kernel
def reset_bounds(work: Work) -> None:
    """Give every lane the bounds of the whole domain."""
    tuning, slots = work.tuning, work.tuning.slots
    for pivot in range(slots.pivot_count):
        neuron = slots.pivot_neuron[pivot]
        tuning.low[pivot], tuning.high[pivot] = spread(work.domain.low[neuron]), spread(work.domain.high[neuron])
        tuning.is_split[pivot], tuning.score[pivot] = 0, spread(0.0)
        tuning.is_open[2 * pivot] = tuning.is_open[2 * pivot + 1] = spread(0.0)
        restart(tuning.multiplier, pivot, spread(0.0))
    update_curves(work, -1, -1)


@kernel
def add_splits(work: Work) -> None:
    """Add `multiplier * (pivot - bound)` to the objective: it is never positive within the bounds."""
    tuning, slots = work.tuning, work.tuning.slots
    for pivot in range(slots.pivot_count):
        if tuning.is_split[pivot]:
            multiplier, low, high = tuning.multiplier[STATE * pivot], tuning.low[pivot], tuning.high[pivot]
            neuron = slots.pivot_neuron[pivot]
            add(work, neuron, multiplier)
            reach = larger(abs(work.domain.low[neuron]), abs(work.domain.high[neuron]))
            work.sums[0] -= multiplier * where(multiplier > 0.0, high, low)
            work.sums[1] += abs(multiplier) * (2.0 * work.packed.roundoff * reach)


@kernel
def step_choices(work: Work, rate: Lanes) -> Lanes:
    """Ascend on the choices, after a relaxed forward pass.

    Returns the mean size of the slots' coefficients, and leaves each in `score`.
    """
    packed, tuning, slots = work.packed, work.tuning, work.tuning.slots
    total = spread(0.0)
    for slot in range(slots.count):
        neuron = slots.neuron[slot]
        if not is_reached(work, neuron):
            continue
        amount, choice = work.coefficient[neuron], tuning.choice[STATE * slot]
        total += abs(amount)
        tuning.score[slots.first_pivot[slot]] = abs(amount)
        # The line is linear in the choice on each half of its range.
        start = where(choice < 0.5, 0.0, 0.5)
        before = slot_line(tuning, slot, start, amount >= 0.0)
        after = slot_line(tuning, slot, start + 0.5, amount >= 0.0)
        change = after[2] - before[2] + (after[0] - before[0]) * operand_value(work, packed.first[neuron])
        change += (after[1] - before[1]) * operand_value(work, packed.second[neuron])
        tuning.choice[STATE * slot] = smaller(larger(ascend(tuning.choice, slot, amount * change, rate), 0.0), 1.0)
    return total / max(slots.count, 1)


@kernel
def step_multipliers(work: Work, rate: Lanes, scale: Lanes) -> None:
    """Ascend on the multipliers, after `step_choices`. Each is about as large as the coefficient that it offsets."""
    tuning, slots = work.tuning, work.tuning.slots
    for pivot in range(slots.pivot_count):
        if not tuning.is_split[pivot]:
            continue
        neuron = slots.pivot_neuron[pivot]
        value, low, high = work.value[neuron], tuning.low[pivot], tuning.high[pivot]
        has_floor, has_ceiling = low > work.domain.low[neuron], high < work.domain.high[neuron]
        prefers_ceiling = (value > 0.5 * (low + high)) | (low <= work.domain.low[neuron])
        if slots.pivot_role[pivot] >= FEEDS_CURVE:
            # Lines can be looser than intervals, as for a sum of exponentials, so even the end that was not cut helps.
            has_floor = has_ceiling = has_floor | has_ceiling
            prefers_ceiling = value > 0.5 * (low + high)
        multiplier = tuning.multiplier[STATE * pivot]
        nearer_ceiling = has_ceiling & prefers_ceiling
        at_ceiling = (multiplier > 0.0) | ((multiplier >= 0.0) & nearer_ceiling)
        size = rate * (0.3 * scale + 0.5 * tuning.score[pivot])
        if slots.pivot_role[pivot] & FEEDS_STAIRCASE:
            # A jump is as high over a narrow range as over a wide one, and refuting a part takes a multiplier to match.
            width = smaller(work.domain.high[neuron] - work.domain.low[neuron], 1.0)
            size = size / larger(width, 1e-6) + rate * GROWTH * abs(multiplier)
        moved = single(ascend(tuning.multiplier, pivot, value - where(at_ceiling, high, low), size))
        moved = where(at_ceiling, larger(moved, 0.0), where(has_floor, smaller(moved, 0.0), 0.0))
        tuning.multiplier[STATE * pivot] = moved
