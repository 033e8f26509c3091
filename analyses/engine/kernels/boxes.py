"""Branch and bound on the inputs: bound a box, shrink it with the lines just found, probe it, and halve it."""

import math

import numpy as np

from analyses.engine.kernels.box_tuning import only_open_case, tune_case, write_hints
from analyses.engine.kernels.compiler import inline, kernel, larger, smaller, spread
from analyses.engine.kernels.layout import AFFINE, CLOSED, HINTS, LANES, RELU, SHRUNK, STUCK, TINY, TUNED, BoxJob
from analyses.engine.kernels.passes import add_row, backward, begin, forward, is_reached
from analyses.engine.kernels.probes import case_margin, keep_least, scatter
from analyses.engine.kernels.tightening import refresh

OUTWARD = 2.0**-30  # far more than the rounding of the few operations that shrink a box
ULPS = 2.0**-50
SWEEPS = 2
WORTH_REPEATING = 0.4  # a box that shrank to this share of its volume is bounded again before it is split
WORTH_TUNING = 8.0  # how far the bound may fall short, in multiples of the least margin that a probe found


@inline
def _slope(job: BoxJob, index: int, lane: int) -> float:
    """Of a lane's lower line, along a free input."""
    return job.work.coefficient[job.free[index], lane] if is_reached(job.work, job.free[index]) else 0.0


@kernel
def _bound_block(job: BoxJob, count: int) -> None:
    """Bound the rows in `work.block`."""
    work = job.work
    begin(work)
    for lane in range(count):
        add_row(work, job.rows, work.block[lane], lane, 1.0)
    bound = backward(work, work.packed.layer_count - 1)
    for lane in range(count):
        row = work.block[lane]
        job.row_bound[row] = bound[lane]
        for index in range(job.free_count):
            job.row_slopes[row * job.free_count + index] = _slope(job, index, lane)


@kernel
def _bound_rows(job: BoxJob, cases: int) -> int:
    """Bound every row of the open cases, and return how many there are."""
    total = 0
    for case in range(job.rows.case_count):
        if job.is_open[cases + case]:
            for row in range(job.rows.case_start[case], job.rows.case_start[case + 1]):
                job.work.block[total % LANES] = row
                total += 1
                if total % LANES == 0:
                    _bound_block(job, LANES)
    if total % LANES or not total:
        _bound_block(job, total % LANES)
    return total


@kernel
def _shrink_case(job: BoxJob, case: int) -> bool:
    """Leave in `job.box` the part of the box where each row's lower line is at most 0. False if there is none."""
    domain, box, count = job.work.domain, job.box, job.free_count
    for index in range(count):
        box[index], box[count + index] = domain.low[job.free[index]], domain.high[job.free[index]]
    first, end = job.rows.case_start[case], job.rows.case_start[case + 1]
    for _ in range(SWEEPS if end - first > 1 else 1):
        for row in range(first, end):
            # How far the row's lower line can rise from its least value in the box before it passes zero.
            used = 0.0
            for index in range(count):
                slope, source = job.row_slopes[row * count + index], job.free[index]
                used += slope * (
                    box[index] - domain.low[source] if slope > 0.0 else box[count + index] - domain.high[source]
                )
            room = -job.row_bound[row] * (1.0 + OUTWARD) - used * (1.0 - OUTWARD)
            if room < 0.0:
                return False
            for index in range(count):
                slope, low, high = job.row_slopes[row * count + index], box[index], box[count + index]
                reach = room / abs(slope) * (1.0 + OUTWARD) + ULPS * larger(abs(low), abs(high)) + TINY
                if slope > 0.0:
                    box[count + index] = smaller(low + reach, high)
                elif slope < 0.0:
                    box[index] = larger(high - reach, low)
    for index in range(count):
        if job.is_whole[index]:
            box[index], box[count + index] = np.ceil(box[index]), np.floor(box[count + index])
            if box[index] > box[count + index]:
                return False
    return True


@kernel
def _shrink(job: BoxJob, cases: int) -> float:
    """Close the cases that cannot be met and shrink the box to the others. Returns the share kept, or -1."""
    domain, box, count = job.work.domain, job.box, job.free_count
    for index in range(count):
        box[2 * count + index], box[3 * count + index] = math.inf, -math.inf
    kept = -1.0
    for case in range(job.rows.case_count):
        if job.is_open[cases + case] and _shrink_case(job, case):
            kept = 1.0
            for index in range(count):
                box[2 * count + index] = smaller(box[index], box[2 * count + index])
                box[3 * count + index] = larger(box[count + index], box[3 * count + index])
        else:
            job.is_open[cases + case] = 0
    if kept > 0.0:
        for index in range(count):
            source, low, high = job.free[index], box[2 * count + index], box[3 * count + index]
            kept *= (high - low + TINY) / (domain.high[source] - domain.low[source] + TINY)
            domain.low[source], domain.high[source] = low, high
    return kept


@kernel
def _target_row(job: BoxJob, cases: int) -> int:
    """The row nearest to a proof, in the case furthest from one; -1 for a case without rows."""
    target, least = -1, math.inf
    for case in range(job.rows.case_count):
        if job.is_open[cases + case]:
            best, most = -1, -math.inf
            for row in range(job.rows.case_start[case], job.rows.case_start[case + 1]):
                if job.row_bound[row] > most:
                    best, most = row, job.row_bound[row]
            if most < least:
                target, least = best, most
    return target


@kernel
def _lane_of(job: BoxJob, cases: int, target: int, total: int) -> int:
    """A lane that holds the target row, in a pass that reached all that the open cases depend on."""
    work = job.work
    if total <= LANES:
        for lane in range(total):
            if work.block[lane] == target:
                return lane
        return 0
    begin(work)
    for case in range(job.rows.case_count):
        if job.is_open[cases + case]:
            for row in range(job.rows.case_start[case], job.rows.case_start[case + 1]):
                add_row(work, job.rows, row, 0, 1.0 if row == target else 0.0)
    backward(work, work.packed.layer_count - 1)
    return 0


@inline
def _width(job: BoxJob, neuron: int) -> float:
    return job.work.domain.high[neuron] - job.work.domain.low[neuron]


@kernel
def _blame(job: BoxJob, operand: int, gap: float) -> None:
    """Share a gap between the inputs, by how much each moves the operand."""
    packed, count = job.work.packed, job.free_count
    # Only affine neurons are bounded by a pass; another moves as its operand does.
    while packed.first[operand]:
        operand = packed.first[operand]
    total = TINY
    for index in range(count):
        if operand <= packed.input_count:
            job.influence[operand * count + index] = job.free[index] == operand
        total += job.influence[operand * count + index] * _width(job, job.free[index])
    for index in range(count):
        job.score[index] += gap / total * job.influence[operand * count + index] * _width(job, job.free[index])


@kernel
def _score_inputs(job: BoxJob, lane: int) -> float:
    """Score each input by the relaxation gap that it owns. Returns the whole gap."""
    work, packed, domain = job.work, job.work.packed, job.work.domain
    whole = 0.0
    for layer in range(packed.layer_count):
        if packed.kind[layer] == AFFINE:
            continue
        for neuron in range(packed.start[layer], packed.start[layer + 1]):
            first, second = packed.first[neuron], packed.second[neuron]
            if not is_reached(work, neuron) or (packed.kind[layer] == RELU and domain.low[first] >= 0.0):
                continue
            gap = abs(work.coefficient[neuron, lane]) * (domain.lines[6 * neuron + 5] - domain.lines[6 * neuron + 2])
            if packed.kind[layer] != RELU:
                for side, operand in ((0, first), (1, second)):
                    slope = domain.lines[6 * neuron + 3 + side] - domain.lines[6 * neuron + side]
                    gap += (
                        abs(work.coefficient[neuron, lane]) * slope * 0.5 * (domain.low[operand] + domain.high[operand])
                    )
            whole += gap
            _blame(job, first, gap)
            if second:
                _blame(job, second, gap)
    return whole


@kernel
def _choose_input(job: BoxJob, lane: int) -> int:
    """The input to split, or -1 where no split could outweigh rounding."""
    spread_of_row = 0.0
    for index in range(job.free_count):
        swing = abs(_slope(job, index, lane)) * _width(job, job.free[index])
        job.score[index] = 0.05 * swing
        spread_of_row += swing
    if _score_inputs(job, lane) + spread_of_row <= 0.05 * job.work.sums[1, lane]:
        return -1
    best, most = -1, 0.0
    for index in range(job.free_count):
        if job.score[index] > most:
            best, most = index, job.score[index]
    return best


@kernel
def _widest_input(job: BoxJob) -> int:
    best, most = -1, 0.0
    for index in range(job.free_count):
        if _width(job, job.free[index]) > most:
            best, most = index, _width(job, job.free[index])
    return best


@kernel
def _probe(job: BoxJob, cases: int, target: int) -> tuple[int, float]:
    """Evaluate points of the box. Returns the best one's lane and margin."""
    work, domain = job.work, job.work.domain
    for neuron in range(1, work.packed.input_count + 1):
        work.value[neuron] = spread(0.5 * (domain.low[neuron] + domain.high[neuron]))
    for index in range(job.free_count):
        source = job.free[index]
        low, high = domain.low[source], domain.high[source]
        work.value[source] = scatter(work, job.random, low, high)
        work.value[source, 1] = 0.5 * (low + high)
        if target >= 0:
            work.value[source, 0] = low if job.row_slopes[target * job.free_count + index] > 0.0 else high
    forward(work, work.packed.layer_count - 1, False)
    margins = spread(math.inf)
    for case in range(job.rows.case_count):
        if job.is_open[cases + case]:
            margins = smaller(case_margin(work, job.rows, case)[0], margins)
    best = keep_least(work, margins, job.margin, job.point)
    return best, margins[best]


@kernel
def _push(job: BoxJob, parent: int, entry: int) -> None:
    """Store the current bounds, with the parent's other facts."""
    domain, size, cases = job.work.domain, job.work.packed.size, job.rows.case_count
    for neuron in range(size):
        job.bounds[2 * entry * size + neuron] = domain.low[neuron]
    for neuron in range(size):
        job.bounds[(2 * entry + 1) * size + neuron] = domain.high[neuron]
    for case in range(cases):
        job.is_open[entry * cases + case] = job.is_open[parent * cases + case]
    job.depth[entry], job.share[entry], job.promise[entry] = job.depth[parent], job.share[parent], job.promise[parent]
    job.height[0] = entry + 1


@kernel
def _split(job: BoxJob, entry: int, source: int, upper_first: bool) -> int:
    domain, size = job.work.domain, job.work.packed.size
    middle = 0.5 * (domain.low[source] + domain.high[source])
    if not domain.low[source] < middle < domain.high[source]:
        return STUCK
    job.share[entry] *= 0.5
    _push(job, entry, entry)
    _push(job, entry, entry + 1)
    job.bounds[2 * (entry + upper_first) * size + source] = middle
    job.bounds[(2 * (entry + 1 - upper_first) + 1) * size + source] = middle
    return 2 * (source - 1) + upper_first


@kernel
def _visit(job: BoxJob) -> int:
    work, domain, size = job.work, job.work.domain, job.work.packed.size
    entry = job.height[0] = job.height[0] - 1
    cases = entry * job.rows.case_count
    for neuron in range(size):
        domain.low[neuron] = job.bounds[2 * entry * size + neuron]
    for neuron in range(size):
        domain.high[neuron] = job.bounds[(2 * entry + 1) * size + neuron]
    job.depth[entry] += 1
    too_deep = job.depth[entry] > job.depth_limit
    if not refresh(work, job.free, job.free_count, job.influence):
        index = _widest_input(job)
        return STUCK if too_deep or index < 0 else _split(job, entry, job.free[index], False)

    total = _bound_rows(job, cases)
    kept = _shrink(job, cases)
    job.closed_share[0] += job.share[entry] * (1.0 - larger(kept, 0.0))
    if kept < 0.0:
        return CLOSED
    job.share[entry] *= kept
    target = _target_row(job, cases)
    lane = _lane_of(job, cases, target, total)
    best, job.promise[entry] = _probe(job, cases, target)
    if too_deep or target < 0:
        return STUCK
    for index in range(job.free_count):  # tuning overwrites the probes
        job.box[index] = work.value[job.free[index], best]
    case = only_open_case(job, cases)
    is_near = -job.row_bound[target] < WORTH_TUNING * job.promise[entry]
    if case >= 0 and is_near and target - job.rows.case_start[case] < HINTS:
        lane, is_closed = tune_case(job, case, target)
        if is_closed:
            job.closed_share[0] += job.share[entry]
            return TUNED
    if kept < WORTH_REPEATING:
        _push(job, entry, entry)
        return SHRUNK
    index = _choose_input(job, lane)
    if index < 0:
        return STUCK
    source = job.free[index]
    return _split(job, entry, source, job.box[index] > 0.5 * (domain.low[source] + domain.high[source]))


@kernel
def boxes_entry(job: BoxJob) -> int:
    """Returns the number of boxes visited."""
    count = 0
    while job.height[0] and count < job.budget[0] and job.margin[0] > job.margin[1] and not job.work.stop[0]:
        job.moves[count] = _visit(job)
        if job.moves[count] == TUNED:
            write_hints(job, count)
        count += 1
        if job.moves[count - 1] == STUCK:
            break
    return count
