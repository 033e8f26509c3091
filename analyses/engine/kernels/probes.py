"""Evaluates the network at points, in the hunt for a violation. A case is met where its margin is 0 or less."""

import math

from analyses.engine.kernels.compiler import Lanes, inline, kernel, larger, smaller, spread, where
from analyses.engine.kernels.layout import (
    AFFINE,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    STRETCH_BITS,
    TINY,
    ClimbJob,
    Ints,
    Reals,
    Rows,
    Work,
)
from analyses.engine.kernels.passes import (
    add,
    add_row,
    backward_affine,
    begin,
    forward,
    is_reached,
    next_reached,
    row_value,
)
from analyses.engine.kernels.relaxations import climbing_slope

MOMENTUM = 0.7
BLUR = 0.3  # the width of a step's stand-in slope, as a share of its layer's mean distance from the jumps
FIRST_STEP, LAST_STEP = 0.4, 0.003  # as shares of the box


@kernel
def scatter(work: Work, random: Ints, low: float, high: float) -> Lanes:
    """Random values in a range, a quarter of them at each end."""
    for lane in range(LANES):
        random[0] = random[0] * 6364136223846793005 + 1442695040888963407
        work.sums[2, lane] = 0.5 + (random[0] >> 32) * 2.0**-31
    return smaller(larger(low + (high - low) * work.sums[2], low), high)


@kernel
def case_margin(work: Work, rows: Rows, case: int) -> tuple[Lanes, Lanes]:
    """After a forward pass: the margin, `max(a.v - b)` over the case's rows, and the row that sets it."""
    margin, worst = spread(-math.inf), spread(-1.0)
    for row in range(rows.case_start[case], rows.case_start[case + 1]):
        value = row_value(work, rows, row)
        worst, margin = where(value <= margin, worst, row), larger(margin, value)
    return margin, worst


@kernel
def keep_least(work: Work, margins: Lanes, margin: Reals, point: Reals) -> int:
    """Note the inputs of the best lane if they beat `margin[0]`, and return that lane."""
    best = 0
    for lane in range(LANES):
        if margins[lane] < margins[best]:
            best = lane
    if margins[best] < margin[0]:
        margin[0] = margins[best]
        for index in range(work.packed.input_count):
            point[index] = work.value[1 + index, best]
    return best


@kernel
def _evaluate(job: ClimbJob) -> tuple[Lanes, Lanes]:
    """The margin of the case that each lane aims at, and the row that sets it."""
    work = job.work
    begin(work)
    for neuron in range(work.packed.size):
        work.stamp[neuron] = work.stretch_stamp[neuron >> STRETCH_BITS] = work.epoch[0]
    forward(work, work.packed.layer_count - 1, False)
    least, aimed, aimed_row = spread(math.inf), spread(math.inf), spread(-1.0)
    for case in range(job.rows.case_count):
        margin, row = case_margin(work, job.rows, case)
        chosen = abs(job.case[0] - case) < 0.5
        least, aimed, aimed_row = smaller(margin, least), where(chosen, margin, aimed), where(chosen, row, aimed_row)
        for lane in range(LANES):
            job.case_margin[case] = smaller(margin[lane], job.case_margin[case])
    keep_least(work, least, job.margin, job.point)
    return aimed, aimed_row


@kernel
def _blur(work: Work, layer: int) -> Lanes:
    packed, distance = work.packed, spread(0.0)
    for neuron in range(packed.start[layer], packed.start[layer + 1]):
        distance += abs(work.value[packed.first[neuron]] - packed.bias[neuron])
    return BLUR * distance / (packed.start[layer + 1] - packed.start[layer]) + 1e-30


@kernel
def _pull_back(work: Work, layer: int) -> None:
    """A rounding passes its gradient straight through (Bengio et al., 2013), and a step has that of a softsign."""
    packed, kind = work.packed, work.packed.kind[layer]
    is_step = STAIRCASE <= kind <= STAIRCASE + 1
    blur = _blur(work, layer) if is_step else spread(0.0)
    end = packed.start[layer + 1]
    neuron = next_reached(work, packed.start[layer], end)
    while neuron < end:
        amount, first, second = work.coefficient[neuron], packed.first[neuron], packed.second[neuron]
        if kind == RELU:
            slope = where(work.value[first] > 0.0, 1.0, 0.0)
        elif kind == PRODUCT:
            slope = work.value[second]
            add(work, second, amount * work.value[first])
        elif is_step:
            distance = blur + abs(work.value[first] - packed.bias[neuron])
            slope = 0.5 * blur / (distance * distance)
        elif kind >= STAIRCASE:
            slope = spread(1.0)
        else:
            for lane in range(LANES):
                work.sums[2, lane] = climbing_slope(kind, work.value[first, lane])
            slope = work.sums[2]
        add(work, first, amount * slope)
        neuron = next_reached(work, neuron + 1, end)


@kernel
def _step(job: ClimbJob, rows: Lanes, size: float) -> None:
    """One step of PGD (Madry et al., ICLR 2018) with momentum: `x = clip(x - size * width * sign(drift))`."""
    work, packed = job.work, job.work.packed
    begin(work)
    for lane in range(LANES):
        if rows[lane] >= 0.0:
            add_row(work, job.rows, int(rows[lane]), lane, 1.0)
    for layer in range(packed.layer_count - 1, -1, -1):
        if packed.kind[layer] == AFFINE:
            backward_affine(work, layer)
        else:
            _pull_back(work, layer)
    norm = spread(TINY)
    for index in range(packed.input_count):
        slope = where(is_reached(work, 1 + index), work.coefficient[1 + index], 0.0)
        work.coefficient[1 + index] = where(abs(slope) < 1e100, slope, 0.0) * (job.high[index] - job.low[index])
        norm += abs(work.coefficient[1 + index])
    for index in range(packed.input_count):
        job.drift[index] = drift = MOMENTUM * job.drift[index] + work.coefficient[1 + index] / norm
        reach = size * (job.high[index] - job.low[index])
        moved = work.value[1 + index] - where(drift > 0.0, reach, where(drift < 0.0, -reach, 0.0))
        work.value[1 + index] = smaller(larger(moved, job.low[index]), job.high[index])


@inline
def _is_over(job: ClimbJob) -> bool:
    return job.margin[0] <= job.margin[1] or job.work.stop[0] != 0


@kernel
def climb_entry(job: ClimbJob) -> int:
    work, inputs = job.work, job.work.packed.input_count
    best = spread(math.inf)
    for block in range(job.effort[0]):
        for index in range(inputs):
            work.value[1 + index] = scatter(work, job.random, job.low[index], job.high[index])
            if block == 0:
                work.value[1 + index, 0] = job.points[index, 0]
        margin = _evaluate(job)[0]
        for index in range(inputs):
            job.points[index] = where(margin >= best, job.points[index], work.value[1 + index])
        best = smaller(margin, best)
        if _is_over(job):
            return 0
    for index in range(inputs):
        work.value[1 + index], job.drift[index] = job.points[index], spread(0.0)
    for step in range(job.effort[1]):
        rows = _evaluate(job)[1]
        if _is_over(job):
            return 0
        _step(job, rows, FIRST_STEP * math.exp(math.log(LAST_STEP / FIRST_STEP) * step / job.effort[1]))
    return 1
