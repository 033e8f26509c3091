"""Bounds of neurons by backward passes: with the default lines (CROWN), or lines tuned for each (alpha-CROWN)."""

import math

from analyses.engine.kernels.compiler import Lanes, inline, kernel, larger, nearest, spread
from analyses.engine.kernels.intervals import enclose, narrow
from analyses.engine.kernels.layout import (
    AFFINE,
    CHOICE_STEPS,
    PAIRS,
    STATE,
    Ints,
    RangeJob,
    Reals,
    TightenJob,
    Work,
    is_worth_tightening,
)
from analyses.engine.kernels.passes import add_in_lane, backward, begin, forward, is_reached
from analyses.engine.kernels.tuning import keep_best, reset_bounds, reset_choices, restore_best, step_choices

_is_worth_tightening = inline(is_worth_tightening)  # compiled here, since layout.py loads without numba


@kernel
def _bound_block(work: Work, layer: int, count: int) -> Lanes:
    """Narrow the neurons in `work.block`."""
    begin(work)
    for pair in range(count):
        add_in_lane(work, work.block[pair], 2 * pair, 1.0)
        add_in_lane(work, work.block[pair], 2 * pair + 1, -1.0)
    bound = backward(work, layer)
    for pair in range(count):
        narrow(work.domain, work.block[pair], bound[2 * pair], -bound[2 * pair + 1])
    return bound


@kernel
def refresh(work: Work, free: Ints, free_count: int, influence: Reals) -> bool:
    """Narrow all bounds to the current box, and note how much each `free` input moves each neuron bounded again."""
    packed, domain = work.packed, work.domain
    for layer in range(-1, packed.layer_count):
        if not enclose(work, layer):
            return False
        if layer < 0 or packed.kind[layer] != AFFINE:
            continue
        neuron, end = packed.start[layer], packed.start[layer + 1]
        while neuron < end:
            count = 0
            while neuron < end and count < PAIRS:
                work.block[count] = neuron
                count += _is_worth_tightening(domain.role[neuron], domain.low[neuron], domain.high[neuron])
                neuron += 1
            if work.stop[0]:
                return False
            if count:
                _bound_block(work, layer, count)
            for index in range(free_count):
                source = free[index]
                for pair in range(count):
                    size = abs(work.coefficient[source, 2 * pair]) + abs(work.coefficient[source, 2 * pair + 1])
                    influence[work.block[pair] * free_count + index] = size if is_reached(work, source) else 0.0
    return True


@kernel
def _tune_block(job: TightenJob, first: int, count: int) -> None:
    work, slot_count = job.work, job.work.tuning.slots.count
    choice = work.tuning.choice
    reset_choices(work)
    best = spread(-math.inf)
    for step in range(job.steps + 1):
        bound = _bound_block(work, job.layer, count)
        keep_best(choice, slot_count, bound - best)
        best = larger(bound, best)
        if step == job.steps or work.stop[0]:
            break
        forward(work, job.layer - 1, True)
        step_choices(work, spread(0.5 * (1.0 - step / (job.steps + 1.0))))
    restore_best(choice, slot_count)
    for lane in range(2 * count):
        for slot in range(slot_count):
            job.choices[(2 * first + lane) * slot_count + slot] = nearest(choice[STATE * slot, lane] * CHOICE_STEPS)


@kernel
def tighten_entry(job: TightenJob) -> int:
    reset_bounds(job.work)
    for first in range(0, job.count, PAIRS):
        if job.work.stop[0]:
            return 0
        count = min(PAIRS, job.count - first)
        for pair in range(count):
            job.work.block[pair] = job.neurons[first + pair]
        _tune_block(job, first, count)
    return 1


@kernel
def ranges_entry(job: RangeJob) -> int:
    work, packed, domain = job.work, job.work.packed, job.work.domain
    inputs, outputs = packed.input_count, job.output_count
    for box in range(job.count):
        for index in range(inputs):
            domain.low[1 + index] = job.boxes[2 * box * inputs + index]
            domain.high[1 + index] = job.boxes[(2 * box + 1) * inputs + index]
        for neuron in range(1 + inputs, packed.size):
            domain.low[neuron], domain.high[neuron] = -math.inf, math.inf
        if not refresh(work, job.outputs, 0, job.ranges):
            continue
        for first in range(0, outputs, PAIRS):
            count = min(PAIRS, outputs - first)
            for pair in range(count):
                work.block[pair] = job.outputs[first + pair]
            _bound_block(work, packed.layer_count - 1, count)
        for index in range(outputs):
            job.ranges[2 * box * outputs + index] = domain.low[job.outputs[index]]
            job.ranges[(2 * box + 1) * outputs + index] = domain.high[job.outputs[index]]
    return 1
