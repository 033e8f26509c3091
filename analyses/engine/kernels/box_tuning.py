"""A second try at closing a box's last open case, with weights for its rows and tuned lower slopes of ReLUs.

It takes a few passes. Halving the box takes two refreshes, of the search and then of the checker.
"""

import numpy as np

from analyses.engine.kernels.compiler import inline, kernel, larger, nearest, smaller, spread
from analyses.engine.kernels.layout import HINTS, LANES, RELU, TINY, BoxJob, Work
from analyses.engine.kernels.passes import add_row, backward, begin, forward, is_reached
from analyses.engine.kernels.probes import scatter

ROUNDS = 8
WORTH_REWEIGHING = 0.7  # new weights alone earn another round if they left at most this share of the way to a proof
OVERSHOOT = 2.0  # of Polyak's step, which aims at a bound of exactly 0


@kernel
def only_open_case(job: BoxJob, cases: int) -> int:
    """-1 if there are several."""
    found = -1
    for case in range(job.rows.case_count):
        if job.is_open[cases + case]:
            if found >= 0:
                return -1
            found = case
    return found


@kernel
def _vary_weights(job: BoxJob, count: int, best_row: int) -> None:
    """Keep lane 0, give lane 1 the best row alone, and scatter the other lanes ever closer around lane 0."""
    weight, most = job.weight, spread(TINY)
    for row in range(count):
        noise, size = scatter(job.work, job.random, -1.0, 1.0), 255.0
        weight[row, 1] = 1.0 if row == best_row else 0.0
        for lane in range(2, LANES):
            weight[row, lane] = larger(weight[row, 0] + size * noise[lane], 0.0)
            size *= 0.72
        most = larger(weight[row], most)
    for row in range(count):
        weight[row] = nearest(weight[row] * (255.0 / most))


@kernel
def _try_weights(job: BoxJob, first: int, end: int, best_row: int) -> tuple[int, float, float]:
    """Bound a weighted sum of rows in each lane. Returns the best lane, its bound and the sum of its weights."""
    work, total, count = job.work, spread(0.0), min(end - first, HINTS)
    _vary_weights(job, count, best_row - first)
    begin(work)
    for row in range(count):
        total += job.weight[row]
        for lane in range(LANES if count > 1 else 2):
            add_row(work, job.rows, first + row, lane, job.weight[row, lane])
    bound, best = backward(work, work.packed.layer_count - 1), 1
    for lane in range(LANES if count > 1 else 0):
        if total[lane] > 0.0 and bound[lane] * total[best] > bound[best] * total[lane]:
            best = lane
    for row in range(HINTS):
        job.weight[row, 0] = job.weight[row, best] if row < count else 0.0
    return best, bound[best], total[best]


@inline
def _best_slope(work: Work, neuron: int, lane: int) -> tuple[float, float]:
    """After a relaxed forward pass: the end that a ReLU's lower slope should move to, and the gain to first order."""
    operand = work.packed.first[neuron]
    if not (is_reached(work, neuron) and work.domain.low[operand] < 0.0 < work.domain.high[operand]):
        return 0.0, 0.0
    gradient = larger(work.coefficient[neuron, lane], 0.0) * work.value[operand, lane]
    end = 1.0 if gradient > 0.0 else 0.0
    return end, gradient * (end - work.domain.lines[6 * neuron])


@kernel
def _move_slopes(job: BoxJob, lane: int, missing: float) -> bool:
    """A step of Frank and Wolfe. The bound is concave in the slopes, so none is taken if it cannot gain enough."""
    work, packed, gain = job.work, job.work.packed, 0.0
    forward(work, packed.layer_count - 1, True)
    for layer in range(packed.layer_count):
        if packed.kind[layer] == RELU:
            for neuron in range(packed.start[layer], packed.start[layer + 1]):
                gain += _best_slope(work, neuron, lane)[1]
    if not gain > missing:
        return False
    step = smaller(OVERSHOOT * missing / gain + 0.02, 1.0)
    for layer in range(packed.layer_count - 1, -1, -1):
        if packed.kind[layer] == RELU:
            for neuron in range(packed.start[layer], packed.start[layer + 1]):
                end, own = _best_slope(work, neuron, lane)
                place = 0
                while own > gain / (2 * HINTS) and place < HINTS:
                    if job.tuned[place] == 0 or job.tuned[place] == neuron:
                        job.tuned[place], slope = neuron, work.domain.lines[6 * neuron]
                        work.domain.lines[6 * neuron] = np.rint(255.0 * (slope + step * (end - slope))) / 255.0
                        break
                    place += 1
    return True


@kernel
def tune_case(job: BoxJob, case: int, best_row: int) -> tuple[int, bool]:
    """Returns the lane that holds the last round's best objective, and whether that closes the case."""
    first, end = job.rows.case_start[case], job.rows.case_start[case + 1]
    lane, before = 0, job.row_bound[best_row]
    for place in range(HINTS):
        job.tuned[place] = 0
    for _ in range(ROUNDS):
        lane, bound, total = _try_weights(job, first, end, best_row)
        if bound > 0.0:
            return lane, True
        if not _move_slopes(job, lane, -bound) and (end - first == 1 or bound <= WORTH_REWEIGHING * before * total):
            break
        before = bound / total
    return lane, False


@kernel
def write_hints(job: BoxJob, visit: int) -> None:
    for place in range(HINTS):
        neuron, at = job.tuned[place], 3 * HINTS * visit + place
        job.hints[at], job.hints[at + HINTS] = job.weight[place, 0], neuron
        job.hints[at + 2 * HINTS] = np.rint(255.0 * job.work.domain.lines[6 * neuron]) if neuron else 0.0
