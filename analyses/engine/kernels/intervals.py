"""One layer's interval bounds, rounding errors and default lines, from the bounds of its operands.

An affine layer gets `W+ low + W- high + b <= z <= W+ high + W- low + b`, widened by its error.
"""

from analyses.engine.kernels.compiler import consecutive, inline, kernel, larger, smaller, where
from analyses.engine.kernels.layout import (
    AFFINE,
    FAINT,
    LANES,
    PRODUCT,
    RELU,
    STAIRCASE,
    TINY,
    Domain,
    EncloseJob,
    Work,
)
from analyses.engine.kernels.relaxations import (
    curve_lines,
    function_range,
    is_defined,
    product_plane,
    relu_choice,
    relu_line,
)
from analyses.engine.kernels.staircases import staircase_lines, staircase_range
from encoders.functions import LARGEST_WHOLE


@inline
def magnitude(domain: Domain, neuron: int) -> float:
    return larger(abs(domain.low[neuron]), abs(domain.high[neuron]))


@inline
def _rounded_down(bound: float) -> float:
    """To 0 or to at least TINY in size, so that no product of bounds underflows and passes for an exact zero."""
    return where(abs(bound) < TINY, where(bound < 0.0, -TINY, 0.0), bound)


@inline
def narrow(domain: Domain, neuron: int, low: float, high: float) -> None:
    """Intersect with what is known. A NaN changes nothing."""
    domain.low[neuron] = larger(_rounded_down(low), domain.low[neuron])
    domain.high[neuron] = smaller(-_rounded_down(-high), domain.high[neuron])


@inline
def _widen(low: float, high: float, relative: float) -> tuple[float, float]:
    at_low, at_high = relative * abs(low), relative * abs(high)
    return smaller(low - at_low, high - at_high), larger(high + at_high, low + at_low)


@inline
def _set_line(domain: Domain, neuron: int, side: int, first: float, second: float, intercept: float) -> None:
    at = 6 * neuron + 3 * side
    domain.lines[at], domain.lines[at + 1], domain.lines[at + 2] = first, second, intercept


@kernel
def _enclose_affine(work: Work, layer: int) -> bool:
    packed, domain = work.packed, work.domain
    channels, width, groups = packed.channels[layer], packed.width[layer], packed.groups[layer]
    bounded, group, operands = True, 0, packed.operand_start[layer]
    for first in range(packed.start[layer], packed.start[layer + 1], channels):
        terms = 0
        for k in range(width):
            work.targets[terms] = k
            terms += domain.live[packed.operands[operands + k]]
        counted, faint, saving = terms, 0.0, 0.0
        if packed.is_dot_product[layer]:
            for term in range(terms):
                reach = magnitude(domain, packed.operands[operands + work.targets[term]])
                if reach <= FAINT:
                    counted, faint = counted - 1, larger(faint, reach)
            saving = 0.5 * packed.per_term[layer] * max(counted - 1, 0)
        relative = packed.relative[layer] + packed.per_term[layer] * counted
        faint_error = packed.faint_gain[layer] * faint
        weights = packed.weight_start[layer] + group * width * channels
        for channel in range(0, channels, LANES):
            bias = consecutive(packed.bias, first + channel)
            size = abs(bias)
            low, high = bias - relative * size, bias + relative * size
            for term in range(terms):
                k = work.targets[term]
                operand = packed.operands[operands + k]
                # Widening each end by its share of the error keeps a sum of positive terms positive.
                least, most = _widen(domain.low[operand], domain.high[operand], relative)
                weight = consecutive(packed.weights, weights + k * channels + channel)
                one, other = weight * least, weight * most
                low, high = low + smaller(one, other), high + larger(one, other)
                size += abs(weight) * magnitude(domain, operand)
            work.sums[0], work.sums[1], work.sums[2] = low, high, size
            for lane in range(min(LANES, channels - channel)):
                neuron = first + channel + lane
                absolute = packed.absolute[neuron] + faint_error
                bounded &= work.sums[2, lane] < packed.limit[layer]
                cancelled = larger(work.sums[2, lane] - larger(-work.sums[0, lane], work.sums[1, lane]), 0.0)
                domain.error[neuron] = relative * work.sums[2, lane] - saving * cancelled + absolute + TINY
                narrow(domain, neuron, work.sums[0, lane] - absolute, work.sums[1, lane] + absolute)
                domain.live[neuron] = 1
        operands += width
        group = group + 1 if group + 1 < groups else 0
    return bounded


@kernel
def _enclose_relu(work: Work, layer: int) -> bool:
    packed, domain = work.packed, work.domain
    for neuron in range(packed.start[layer], packed.start[layer + 1]):
        operand = packed.first[neuron]
        low, high = domain.low[operand], domain.high[operand]
        domain.low[neuron], domain.high[neuron] = larger(low, 0.0), larger(high, 0.0)
        domain.live[neuron] = high > 0.0
        if high > 0.0:
            domain.error[neuron] = 2.0 * packed.roundoff * magnitude(domain, operand) + TINY
            choice = relu_choice(low, high)
            for side in range(2):
                slope, intercept = relu_line(low, high, choice, side == 0)
                _set_line(domain, neuron, side, slope, 0.0, intercept)
    return True


@kernel
def _enclose_staircase(work: Work, layer: int) -> bool:
    packed, domain = work.packed, work.domain
    for neuron in range(packed.start[layer], packed.start[layer + 1]):
        low, high, threshold = domain.low[packed.first[neuron]], domain.high[packed.first[neuron]], packed.bias[neuron]
        least, most = staircase_range(packed.kind[layer], threshold, low, high, False, False)
        size = larger(-least, most)
        if not size < LARGEST_WHOLE:
            return False
        domain.low[neuron], domain.high[neuron], domain.live[neuron] = least, most, size > 0.0
        domain.error[neuron] = 3.0 * packed.roundoff * size + TINY
        staircase_lines(threshold, low, high, least, most, packed.roundoff, work.scratch)
        for side in range(2):
            _set_line(domain, neuron, side, work.scratch[6 * side + 2], 0.0, work.scratch[6 * side + 3])
    return True


@kernel
def _enclose_curve(work: Work, layer: int) -> bool:
    packed, domain = work.packed, work.domain
    kind, relative = packed.kind[layer], packed.relative[layer]
    for neuron in range(packed.start[layer], packed.start[layer + 1]):
        low, high = domain.low[packed.first[neuron]], domain.high[packed.first[neuron]]
        if kind == PRODUCT and not (domain.live[packed.first[neuron]] and domain.live[packed.second[neuron]]):
            domain.low[neuron] = domain.high[neuron] = 0.0
            domain.live[neuron] = 0
            continue
        if kind == PRODUCT:
            other_low, other_high = domain.low[packed.second[neuron]], domain.high[packed.second[neuron]]
            corners = low * other_low, low * other_high, high * other_low, high * other_high
            least = smaller(smaller(corners[0], corners[1]), smaller(corners[2], corners[3]))
            most = larger(larger(corners[0], corners[1]), larger(corners[2], corners[3]))
            for side in range(2):
                first, second, intercept = product_plane(low, high, other_low, other_high, 0.5, side == 0)
                _set_line(domain, neuron, side, first, second, intercept)
        else:
            if not is_defined(kind, low, high):
                return False
            least, most = function_range(kind, low, high)
            curve_lines(kind, low, high, packed.roundoff, work.scratch)
            for side in range(2):
                _set_line(domain, neuron, side, work.scratch[6 * side + 2], 0.0, work.scratch[6 * side + 3])
        if not (abs(least) < packed.limit[layer] and abs(most) < packed.limit[layer]):
            return False
        absolute = packed.absolute[neuron]
        # A plane has three terms, each as large as the product.
        domain.error[neuron] = (relative + 3.0 * packed.roundoff) * larger(abs(least), abs(most)) + absolute + TINY
        least, most = _widen(least, most, relative)
        narrow(domain, neuron, least - absolute, most + absolute)
        domain.live[neuron] = 1
    return True


@kernel
def enclose(work: Work, layer: int) -> bool:
    """Enclose a layer; -1 is the input layer. False where it may be undefined or overflow, which blocks any proof."""
    packed, domain = work.packed, work.domain
    if layer < 0:
        bounded = True
        for neuron in range(1, packed.input_count + 1):
            domain.low[neuron], domain.high[neuron] = (
                _rounded_down(domain.low[neuron]),
                -_rounded_down(-domain.high[neuron]),
            )
            reach = magnitude(domain, neuron)
            bounded &= reach < packed.input_limit
            domain.error[neuron] = packed.roundoff * reach + TINY
            domain.live[neuron] = reach > 0.0
        return bounded
    if packed.kind[layer] == AFFINE:
        return _enclose_affine(work, layer)
    if packed.kind[layer] >= STAIRCASE:
        return _enclose_staircase(work, layer)
    return _enclose_relu(work, layer) if packed.kind[layer] == RELU else _enclose_curve(work, layer)


@kernel
def enclose_entry(job: EncloseJob) -> int:
    return 1 if enclose(job.work, job.layer) else 0
