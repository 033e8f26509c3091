"""Branch and bound on neurons: tune one subproblem in each lane, and choose where to split those left open.

A subproblem is closed once `sum(weight * row) + sum(multiplier * (pivot - its bound)) > 0` on the box, as in
beta-CROWN.
"""

import math
from typing import Any

import numpy as np

from analyses.engine.kernels.compiler import (
    Lanes,
    inline,
    kernel,
    larger,
    nearest,
    single,
    smaller,
    some,
    spread,
    where,
)
from analyses.engine.kernels.layout import (
    CHOICE_STEPS,
    CLOSED,
    FEEDS_CURVE,
    FEEDS_RELU,
    FEEDS_STAIRCASE,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    STATE,
    STUCK,
    TINY,
    FormsJob,
    SplitJob,
    Work,
)
from analyses.engine.kernels.passes import (
    add_in_lane,
    add_row,
    backward,
    begin,
    forward,
    is_reached,
    row_value,
    slot_line,
)
from analyses.engine.kernels.staircases import staircase_value
from analyses.engine.kernels.tuning import (
    add_splits,
    ascend,
    keep_best,
    reset_bounds,
    reset_choices,
    restart,
    restore_best,
    slot_range,
    step_choices,
    step_multipliers,
    update_curves,
)

CHOICE_RATE, WEIGHT_RATE = 0.4, 0.3
LEAST_STEP_SCORE = 1e-3  # the rows of `action == 1` cancel, and leave no coefficient to go by
HINT = 1e-6


@kernel
def _cut(work: Work, code: int, lane: int, point: float, multiplier: float) -> None:
    tuning, pivot, upper, point_is_upper = work.tuning, code >> 2, code & 1, code >> 1 & 1
    tuning.is_open[2 * pivot + 1 - upper, lane] = 1.0 if upper != point_is_upper else 0.0
    (tuning.low if upper else tuning.high)[pivot, lane] = point
    tuning.multiplier[STATE * pivot, lane] = multiplier
    tuning.is_split[pivot] = 1
    if tuning.slots.pivot_role[pivot] >= FEEDS_CURVE:
        update_curves(work, lane, pivot)


@kernel
def _gate_of(work: Work, slot: int) -> int:
    """For a product whose first factor is a staircase from 0 to 1, the slot of that factor; otherwise -1."""
    slots, factor = work.tuning.slots, work.packed.first[work.tuning.slots.neuron[slot]]
    gate = slots.of_neuron[factor]
    if slots.kind[slot] != PRODUCT or gate < 0 or slots.kind[gate] < STAIRCASE:
        return -1
    return gate if work.domain.low[factor] == 0.0 and work.domain.high[factor] == 1.0 else -1


@kernel
def _load(job: SplitJob, first: int, count: int) -> None:
    work, tuning, slot_count = job.work, job.work.tuning, job.work.tuning.slots.count
    reset_bounds(work)
    reset_choices(work)
    for row in range(job.case_width):
        restart(job.weight, row, spread(0.0))
    for lane in range(count):
        item = first + lane
        for step in range(item * job.path_width, item * job.path_width + job.depth[item]):
            _cut(work, job.path_pivot[step], lane, job.path_point[step], job.path_multiplier[step])
        for row in range(job.case_width):
            job.weight[STATE * row, lane] = job.weights[item * job.case_width + row]
        if job.depth[item]:
            for slot in range(slot_count):
                tuning.choice[STATE * slot, lane] = job.choices[item * slot_count + slot] * (1.0 / CHOICE_STEPS)
    for slot in range(slot_count):
        gate = _gate_of(work, slot)
        if gate >= 0:
            for lane in range(count):
                least, most = slot_range(work, gate, lane)
                if least == most:  # the plane at this end of the step is exact
                    tuning.choice[STATE * slot, lane] = least


@kernel
def _store(job: SplitJob, first: int, count: int) -> None:
    tuning, slot_count = job.work.tuning, job.work.tuning.slots.count
    for lane in range(count):
        item = first + lane
        for step in range(item * job.path_width, item * job.path_width + job.depth[item]):
            job.path_multiplier[step] = tuning.multiplier[STATE * (job.path_pivot[step] >> 2), lane]
        for row in range(job.case_width):
            job.weights[item * job.case_width + row] = job.weight[STATE * row, lane]
        for slot in range(slot_count):
            job.choices[item * slot_count + slot] = nearest(tuning.choice[STATE * slot, lane] * CHOICE_STEPS)


@kernel
def _bound(job: SplitJob, first: int, count: int) -> Lanes:
    work, rows = job.work, job.rows
    begin(work)
    for lane in range(count):
        case = job.case[first + lane]
        for row in range(rows.case_start[case], rows.case_start[case + 1]):
            add_row(work, rows, row, lane, job.weight[STATE * (row - rows.case_start[case]), lane])
    add_splits(work)
    return backward(work, work.packed.layer_count - 1)


@kernel
def _step_weights(job: SplitJob, first: int, count: int, bound: Lanes, rate: Lanes) -> None:
    """Move weight to the rows that are furthest from being met. Weights stay on the simplex."""
    work, rows, weight = job.work, job.rows, job.weight
    total = spread(0.0)
    for index in range(job.case_width):
        work.sums[2] = spread(0.0)
        for lane in range(count):
            case = job.case[first + lane]
            row = rows.case_start[case] + index
            if row < rows.case_start[case + 1]:
                work.sums[2, lane] = row_value(work, rows, row)[lane] - bound[lane]
        weight[STATE * index] = larger(ascend(weight, index, work.sums[2], rate), 0.0)
        total += weight[STATE * index]
    for index in range(job.case_width):
        weight[STATE * index] = where(rate > 0.0, single(weight[STATE * index] / (total + TINY)), weight[STATE * index])


@kernel
def _tune(job: SplitJob, first: int, count: int) -> Lanes:
    """Leave each lane at its best variables, and return their bound. A lane stops moving once it is closed."""
    work, tuning, slots = job.work, job.work.tuning, job.work.tuning.slots
    work.sums[2] = spread(0.0)
    for lane in range(count):
        work.sums[2, lane] = job.pace[first + lane]
    pace, best = work.sums[2], spread(-math.inf)
    start = bound = _bound(job, first, count)
    for step in range(job.steps + 1):
        keep_best(tuning.choice, slots.count, bound - best)
        keep_best(tuning.multiplier, slots.pivot_count, bound - best)
        keep_best(job.weight, job.case_width, bound - best)
        best = larger(bound, best)
        rate = where(bound > 0.0, 0.0, pace * (job.steps - step) / max(job.steps, 1))
        if not some(rate > 0.0) or work.stop[0]:
            break
        forward(work, work.packed.layer_count - 1, True)
        step_multipliers(work, rate, step_choices(work, CHOICE_RATE * rate))
        if job.case_width > 1:
            _step_weights(job, first, count, bound, WEIGHT_RATE / job.case_width * rate)
        bound = _bound(job, first, count)
    for lane in range(count):
        job.pace[first + lane] = min(pace[lane] * (1.3 if best[lane] > start[lane] else 0.6), 1.0)
    if not some(bound < best):
        return bound
    restore_best(tuning.choice, slots.count)
    restore_best(tuning.multiplier, slots.pivot_count)
    restore_best(job.weight, job.case_width)
    return _bound(job, first, count)


@inline
def _is_flat(work: Work, slot: int) -> Any:
    """The lanes in which a staircase has no jump left: even its steepest line is level."""
    return work.tuning.curves[work.tuning.slots.curve_start[slot] + 4] <= 0.0


@kernel
def _score(work: Work) -> None:
    """Score each pivot by how much of the bound is lost to the relaxations over it.

    For a ReLU that is the intercept term of BaBSR (Bunel et al., JMLR 2020).
    """
    tuning, slots = work.tuning, work.tuning.slots
    for pivot in range(slots.pivot_count):
        tuning.score[pivot] = spread(0.0)
    for slot in range(slots.count):
        neuron, pivot, other = slots.neuron[slot], slots.first_pivot[slot], slots.second_pivot[slot]
        if not is_reached(work, neuron):
            continue
        amount, low, high = work.coefficient[neuron], tuning.low[pivot], tuning.high[pivot]
        if slots.kind[slot] == RELU:
            # Only the chord loses anything once the slopes are tuned. Near the inputs, where bounds are exact, a
            # lopsided split pays as well as an even one, since it cuts the input box.
            gap = 0.25 * (high - low) if slots.pivot_neuron[pivot] < slots.neuron[0] else -low * high / (high - low)
            tuning.score[pivot] += where((low < 0.0) & (high > 0.0), larger(-amount, 0.0) * gap + TINY, 0.0)
        elif slots.kind[slot] == PRODUCT:
            gap = 0.25 * abs(amount) * (high - low) * (tuning.high[other] - tuning.low[other])
            gate = _gate_of(work, slot)
            if gate >= 0:
                tuning.score[slots.first_pivot[gate]] += where(_is_flat(work, gate), 0.0, 2.0 * gap)
            else:
                tuning.score[pivot] += gap
                tuning.score[other] += gap
        elif slots.kind[slot] >= STAIRCASE:
            least = LEAST_STEP_SCORE if slots.kind[slot] <= STAIRCASE + 1 else TINY
            tuning.score[pivot] += where(_is_flat(work, slot), 0.0, 0.5 * abs(amount) + least)
        else:
            below = slot_line(tuning, slot, spread(0.5), spread(0.0) >= 0.0)
            above = slot_line(tuning, slot, spread(0.5), spread(0.0) > 0.0)
            middle = 0.5 * (low + high)
            gap = above[2] - below[2] + (above[0] - below[0]) * middle
            tuning.score[pivot] += where((low < middle) & (middle < high), abs(amount) * gap, 0.0)


@kernel
def _hint_at_cut_steps(job: SplitJob, first: int, count: int) -> None:
    """Behind settled steps the objective is a constant. Small multipliers show what could refute their cuts."""
    tuning, domain, hinted = job.work.tuning, job.work.domain, False
    for lane in range(count):
        item = first + lane
        for step in range(item * job.path_width, item * job.path_width + job.depth[item]):
            pivot = job.path_pivot[step] >> 2
            if tuning.slots.pivot_role[pivot] & FEEDS_STAIRCASE:
                neuron, hinted = tuning.slots.pivot_neuron[pivot], True
                size = HINT / (domain.high[neuron] - domain.low[neuron] + 1e-30)
                tuning.multiplier[STATE * pivot, lane] += -size if job.path_pivot[step] & 1 else size
    if hinted:
        _bound(job, first, count)


@kernel
def _best_pivots(work: Work) -> Lanes:
    """-1 in a lane that has nothing left to split."""
    _score(work)
    best, most = spread(-1.0), spread(0.0)
    for pivot in range(work.tuning.slots.pivot_count):
        best = where(work.tuning.score[pivot] > most, pivot, best)
        most = larger(work.tuning.score[pivot], most)
    return best


@kernel
def _split_point(work: Work, pivot: int, lane: int) -> tuple[float, int]:
    """The jump nearest to the middle, or else a kink, or else the middle; and 1 if it belongs to the upper part."""
    slots, low, high = work.tuning.slots, work.tuning.low[pivot, lane], work.tuning.high[pivot, lane]
    middle, distance, point_is_upper = 0.5 * (low + high), math.inf, 0
    point = 0.0 if slots.pivot_role[pivot] & FEEDS_RELU and low < 0.0 < high else middle
    for slot in range(slots.count if slots.pivot_role[pivot] & FEEDS_STAIRCASE else 0):
        if slots.first_pivot[slot] == pivot and slots.kind[slot] >= STAIRCASE:
            least, most = slot_range(work, slot, lane)
            threshold = work.packed.bias[slots.neuron[slot]]
            level = smaller(larger(np.rint(middle - threshold), least), most - 1.0)
            if least < most and abs(threshold + level - middle) < distance:
                point, distance = threshold + level, abs(threshold + level - middle)
                point_is_upper = 1 if staircase_value(slots.kind[slot], point, threshold) > level else 0
    return point, point_is_upper


@kernel
def splits_entry(job: SplitJob) -> int:
    work = job.work
    for first in range(0, job.count, LANES):
        if work.stop[0]:
            return 0
        count = min(LANES, job.count - first)
        _load(job, first, count)
        bound = _tune(job, first, count)
        _store(job, first, count)
        if first == 0:
            for neuron in range(1, work.packed.input_count + 1):
                reached = is_reached(work, neuron)
                job.worst_input[neuron - 1] = work.value[neuron, 0] if reached else work.domain.low[neuron]
        _hint_at_cut_steps(job, first, count)
        pivots = _best_pivots(work)
        for lane in range(count):
            item, pivot = first + lane, int(pivots[lane])
            job.bound[item] = bound[lane]
            job.move[item] = CLOSED if bound[lane] > 0.0 else STUCK
            if pivot >= 0 and job.move[item] == STUCK:
                job.point[item], point_is_upper = _split_point(work, pivot, lane)
                job.move[item] = 2 * pivot + point_is_upper
    return 1


@kernel
def forms_entry(job: FormsJob) -> int:
    leaf, work = job.subproblem, job.subproblem.work
    inputs, first_row = work.packed.input_count, leaf.rows.case_start[leaf.case[0]]
    row_count = leaf.rows.case_start[leaf.case[0] + 1] - first_row
    _load(leaf, 0, 1)
    for form in range(row_count + leaf.depth[0]):
        begin(work)
        if form < row_count:
            add_row(work, leaf.rows, first_row + form, 0, 1.0)
        else:
            code = leaf.path_pivot[form - row_count]
            sign = -1.0 if code & 1 else 1.0
            add_in_lane(work, work.tuning.slots.pivot_neuron[code >> 2], 0, sign)
            work.sums[0, 0] -= sign * leaf.path_point[form - row_count]
        job.least[form] = backward(work, work.packed.layer_count - 1)[0]
        for index in range(inputs):
            job.slopes[form * inputs + index] = work.coefficient[1 + index, 0] if is_reached(work, 1 + index) else 0.0
    return 1
