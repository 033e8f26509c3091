"""The backward pass, which bounds a linear objective in each lane, and the forward pass that gives its gradient.

This is CROWN (Zhang et al., NeurIPS 2018), the back-substitution of DeepPoly (Singh et al., POPL 2019). Throughout,
objective >= sums[0] - sums[1] + sum(coefficient[n] * neuron n) over the neurons n that are reached and not yet
replaced.
"""

from typing import Any

from analyses.engine.kernels.compiler import Lanes, inline, kernel, larger, nearest, smaller, spread, where
from analyses.engine.kernels.intervals import magnitude
from analyses.engine.kernels.layout import (
    AFFINE,
    CHOICE_STEPS,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    STATE,
    STRETCH_BITS,
    TINY,
    Rows,
    Tuning,
    Work,
)
from analyses.engine.kernels.relaxations import function_value, product_plane, relu_line
from analyses.engine.kernels.staircases import staircase_value


@inline
def begin(work: Work) -> None:
    """Start a new objective of zero."""
    work.epoch[0] += 1
    work.sums[0] = work.sums[1] = spread(0.0)


@inline
def is_reached(work: Work, neuron: int) -> bool:
    """Whether the current objective has a coefficient on the neuron."""
    return work.stamp[neuron] == work.epoch[0]


@inline
def add(work: Work, neuron: int, amount: Lanes) -> None:
    work.coefficient[neuron] = where(is_reached(work, neuron), work.coefficient[neuron], 0.0) + amount
    work.stamp[neuron] = work.stretch_stamp[neuron >> STRETCH_BITS] = work.epoch[0]


@inline
def next_reached(work: Work, start: int, end: int) -> int:
    """The first reached neuron from `start` on, or `end` or more. Most of a convolution is never reached."""
    neuron = start
    while neuron < end and not is_reached(work, neuron):
        if work.stretch_stamp[neuron >> STRETCH_BITS] != work.epoch[0]:
            neuron |= (1 << STRETCH_BITS) - 1
        neuron += 1
    return neuron


@kernel
def add_in_lane(work: Work, neuron: int, lane: int, amount: float) -> None:
    if work.domain.live[neuron]:
        if not is_reached(work, neuron):
            add(work, neuron, spread(0.0))
        work.coefficient[neuron, lane] += amount


@kernel
def add_row(work: Work, rows: Rows, row: int, lane: int, weight: float) -> None:
    """Add `weight * (a.v - b)` to a lane's objective, and charge the roundoff of doing so."""
    packed = work.packed
    error = packed.roundoff * abs(rows.constant[row]) + TINY
    for term in range(rows.term_start[row], rows.term_start[row + 1]):
        neuron, coefficient = rows.neuron[term], rows.coefficient[term]
        add_in_lane(work, neuron, lane, weight * coefficient)
        reach = magnitude(work.domain, neuron)
        error += abs(coefficient) * packed.roundoff * reach
        if 0 < neuron <= packed.input_count:  # the row reads the real input: charge the input layer's error
            error += abs(coefficient) * (packed.input_error * reach + packed.input_underflow)
    work.sums[0, lane] += weight * rows.constant[row]
    work.sums[1, lane] += weight * error


@kernel
def row_value(work: Work, rows: Rows, row: int) -> Lanes:
    """`a.v - b` in each lane, after a forward pass."""
    value = spread(rows.constant[row])
    for term in range(rows.term_start[row], rows.term_start[row + 1]):
        if work.domain.live[rows.neuron[term]]:
            value += rows.coefficient[term] * work.value[rows.neuron[term]]
    return value


@inline
def slot_line(tuning: Tuning, slot: int, choice: Lanes, below: Any) -> tuple[Lanes, Lanes, Lanes]:
    """A tuned neuron's two slopes and its intercept."""
    slots = tuning.slots
    pivot = slots.first_pivot[slot]
    if slots.kind[slot] == RELU:
        slope, intercept = relu_line(tuning.low[pivot], tuning.high[pivot], choice, below)
        return slope, spread(0.0), intercept
    if slots.kind[slot] == PRODUCT:
        other = slots.second_pivot[slot]
        return product_plane(
            tuning.low[pivot], tuning.high[pivot], tuning.low[other], tuning.high[other], choice, below
        )
    left, right = larger(1.0 - 2.0 * choice, 0.0), larger(2.0 * choice - 1.0, 0.0)
    slope = intercept = spread(0.0)
    at = slots.curve_start[slot]
    for weight in (left, 1.0 - left - right, right):
        slope += weight * where(below, tuning.curves[at], tuning.curves[at + 6])
        intercept += weight * where(below, tuning.curves[at + 1], tuning.curves[at + 7])
        at += 2
    return slope, spread(0.0), intercept


@inline
def _line(work: Work, neuron: int, below: Any) -> tuple[Lanes, Lanes, Lanes]:
    slot = work.tuning.slots.of_neuron[neuron]
    if slot >= 0:
        choice = nearest(work.tuning.choice[STATE * slot] * CHOICE_STEPS) * (1.0 / CHOICE_STEPS)
        return slot_line(work.tuning, slot, choice, below)
    lines, at = work.domain.lines, 6 * neuron
    return (
        where(below, lines[at], lines[at + 3]),
        where(below, lines[at + 1], lines[at + 4]),
        where(below, lines[at + 2], lines[at + 5]),
    )


@inline
def _select(work: Work, layer: int, neuron: int) -> tuple[int, int, int, int, int]:
    """List the reached channels of a neuron's position in `sources`, and the position's live operands in `targets`.

    Returns both counts, and where the position's neurons, operands and weights start.
    """
    packed = work.packed
    channels, width = packed.channels[layer], packed.width[layer]
    position = (neuron - packed.start[layer]) // channels
    first, operands = packed.start[layer] + position * channels, packed.operand_start[layer] + position * width
    sources = targets = 0
    for channel in range(channels):
        work.sources[sources] = channel
        sources += is_reached(work, first + channel)
    for k in range(width):
        work.targets[targets] = k
        targets += work.domain.live[packed.operands[operands + k]]
    base = packed.weight_start[layer] + position % packed.groups[layer] * width * channels
    return sources, targets, first, operands, base


@kernel
def backward_affine(work: Work, layer: int) -> None:
    """Replace c.z by (W^T c).h + c.b, where z = W h + b, and charge |c|.error."""
    packed, coefficient, weights = work.packed, work.coefficient, work.packed.weights
    channels, end = packed.channels[layer], packed.start[layer + 1]
    constant, charge = work.sums[0], work.sums[1]
    reached = next_reached(work, packed.start[layer], end)
    while reached < end:
        sources, targets, first, operands, base = _select(work, layer, reached)
        reached = next_reached(work, first + channels, end)
        for source in range(sources):
            neuron = first + work.sources[source]
            constant += coefficient[neuron] * packed.bias[neuron]
            charge += abs(coefficient[neuron]) * work.domain.error[neuron]
        # Four sums at a time stay in registers and share each load.
        for target in range(0, targets & ~3, 4):
            k0, k1, k2, k3 = (
                work.targets[target],
                work.targets[target + 1],
                work.targets[target + 2],
                work.targets[target + 3],
            )
            sum0 = sum1 = sum2 = sum3 = spread(0.0)
            for source in range(sources):
                channel = work.sources[source]
                amount = coefficient[first + channel]
                sum0 += amount * weights[base + k0 * channels + channel]
                sum1 += amount * weights[base + k1 * channels + channel]
                sum2 += amount * weights[base + k2 * channels + channel]
                sum3 += amount * weights[base + k3 * channels + channel]
            add(work, packed.operands[operands + k0], sum0)
            add(work, packed.operands[operands + k1], sum1)
            add(work, packed.operands[operands + k2], sum2)
            add(work, packed.operands[operands + k3], sum3)
        for target in range(targets & ~3, targets):
            k0, sum0 = work.targets[target], spread(0.0)
            for source in range(sources):
                channel = work.sources[source]
                sum0 += coefficient[first + channel] * weights[base + k0 * channels + channel]
            add(work, packed.operands[operands + k0], sum0)
    work.sums[0], work.sums[1] = constant, charge


@kernel
def _backward_nonlinear(work: Work, layer: int) -> None:
    """Replace each neuron by its lower line where its coefficient is at least 0, and by its upper line elsewhere."""
    packed, domain = work.packed, work.domain
    constant, charge = work.sums[0], work.sums[1]
    end = packed.start[layer + 1]
    neuron = next_reached(work, packed.start[layer], end)
    while neuron < end:
        amount = work.coefficient[neuron]
        first, second, intercept = _line(work, neuron, amount >= 0.0)
        constant += amount * intercept
        charge += abs(amount) * domain.error[neuron]
        if domain.live[packed.first[neuron]]:
            add(work, packed.first[neuron], amount * first)
        if domain.live[packed.second[neuron]]:
            add(work, packed.second[neuron], amount * second)
        neuron = next_reached(work, neuron + 1, end)
    work.sums[0], work.sums[1] = constant, charge


@kernel
def backward(work: Work, top: int) -> Lanes:
    """A lower bound over the box of each lane's objective, which has no terms past layer `top`.

    It leaves each neuron's coefficient, and the minimising corner of the box in the inputs' values.
    """
    packed, domain = work.packed, work.domain
    for layer in range(top, -1, -1):
        if packed.kind[layer] == AFFINE:
            backward_affine(work, layer)
        else:
            _backward_nonlinear(work, layer)
    constant, charge = work.sums[0], work.sums[1]
    end = packed.input_count + 1
    neuron = next_reached(work, 1, end)
    while neuron < end:
        amount = work.coefficient[neuron]
        work.value[neuron] = where(amount >= 0.0, domain.low[neuron], domain.high[neuron])
        constant += amount * work.value[neuron]
        charge += abs(amount) * domain.error[neuron]
        neuron = next_reached(work, neuron + 1, end)
    work.sums[1] = charge
    # An overflow leaves an infinite or undefined charge, and so no bound.
    return where(charge < 1e300, constant - charge - TINY, -1e300)


@kernel
def _forward_affine(work: Work, layer: int) -> None:
    packed, value, weights = work.packed, work.value, work.packed.weights
    channels, end = packed.channels[layer], packed.start[layer + 1]
    reached = next_reached(work, packed.start[layer], end)
    while reached < end:
        sources, targets, first, operands, base = _select(work, layer, reached)
        reached = next_reached(work, first + channels, end)
        for source in range(0, sources, 4):
            last = sources - 1
            c0, c1, c2, c3 = (
                work.sources[source],
                work.sources[min(source + 1, last)],
                work.sources[min(source + 2, last)],
                work.sources[min(source + 3, last)],
            )
            sum0, sum1 = spread(packed.bias[first + c0]), spread(packed.bias[first + c1])
            sum2, sum3 = spread(packed.bias[first + c2]), spread(packed.bias[first + c3])
            for target in range(targets):
                k = work.targets[target]
                operand, at = value[packed.operands[operands + k]], base + k * channels
                sum0 += operand * weights[at + c0]
                sum1 += operand * weights[at + c1]
                sum2 += operand * weights[at + c2]
                sum3 += operand * weights[at + c3]
            value[first + c0], value[first + c1], value[first + c2], value[first + c3] = sum0, sum1, sum2, sum3


@inline
def operand_value(work: Work, neuron: int) -> Lanes:
    return where(work.domain.live[neuron] > 0, work.value[neuron], 0.0)


@kernel
def exact_value(work: Work, kind: int, neuron: int) -> Lanes:
    """A nonlinear neuron's function of the values of its operands."""
    first = operand_value(work, work.packed.first[neuron])
    if kind == RELU:
        return larger(first, 0.0)
    if kind == PRODUCT:
        return first * operand_value(work, work.packed.second[neuron])
    operand = work.packed.first[neuron]
    work.sums[2] = larger(smaller(first, work.domain.high[operand]), work.domain.low[operand])
    for lane in range(LANES):
        z = work.sums[2, lane]
        work.sums[2, lane] = (
            function_value(kind, z) if kind < STAIRCASE else staircase_value(kind, z, work.packed.bias[neuron])
        )
    return work.sums[2]


@kernel
def forward(work: Work, top: int, relaxed: bool) -> None:
    """Evaluate the neurons that the last backward pass reached, on its lines if `relaxed`.

    That pass left its minimiser in the inputs' values, and the relaxed values there are the gradient of its bound.
    """
    packed = work.packed
    for layer in range(top + 1):
        if packed.kind[layer] == AFFINE:
            _forward_affine(work, layer)
            continue
        end = packed.start[layer + 1]
        neuron = next_reached(work, packed.start[layer], end)
        while neuron < end:
            if relaxed:
                first, second, value = _line(work, neuron, work.coefficient[neuron] >= 0.0)
                value += first * operand_value(work, packed.first[neuron])
                work.value[neuron] = value + second * operand_value(work, packed.second[neuron])
            else:
                work.value[neuron] = exact_value(work, packed.kind[layer], neuron)
            neuron = next_reached(work, neuron + 1, end)
