"""Compiled fitting of `dx/dt = A x + B u` to windows of a run.

The unknowns of a window are its initial state, then each coefficient's shift: the logarithm of its ratio to the
reference. `rates` is [A B], with a last column for the constant term, which an input of ones drives.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyses.jit import jit

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

kernel = partial(jit, error_model="numpy", fastmath={"contract", "reassoc"})

NUDGE = 1e-6  # of a shift, for its finite difference
SAME_STEP = 1e-4  # steps that differ by less than this share, as rounded timestamps do, share one exponential
DEPENDENT = 1e-12  # an unknown with less than this share of its information left repeats the earlier ones
MOST_ITERATIONS = 60
ADAM_STEPS = 1500
ADAM_RATE = 0.01


class Terms(NamedTuple):
    """`rates[rows[t], columns[t]]` gains `factors[t] * exp(powers[t] @ shifts)` for each term t."""

    rows: Indices
    columns: Indices
    factors: Floats
    powers: Floats  # [terms, coefficients]
    states: int
    observed: Indices  # the state behind each output


class Samples(NamedTuple):
    times: Floats
    inputs: Floats  # [samples, inputs + 1]
    outputs: Floats  # [samples, outputs], 0 where missing
    weights: Floats  # [samples, outputs]: 1 / noise, 0 where missing


class Fits(NamedTuple):
    """Misfits are sums of squares in units of the noise, with the best initial state."""

    unknowns: Floats  # [windows, states + coefficients]
    nominal: Floats  # the reference's misfit
    residual: Floats  # the misfit that the usual variation of the coefficients cannot explain
    change: Floats  # the log Bayes factor of faulty against usual shifts
    excitation: Floats  # the trace of the information about the shifts
    squares: Floats  # the fits' misfit by output, over all windows
    pooled: Floats  # the upper triangle of the shifts' normal equations at the reference, over all windows


@kernel
def _term(terms: Terms, index: int, shifts: Floats) -> float:
    exponent = 0.0
    for j in range(shifts.size):
        exponent += terms.powers[index, j] * shifts[j]
    return float(terms.factors[index] * math.exp(exponent))


@kernel
def _rates(terms: Terms, shifts: Floats, inputs: int) -> Floats:
    rates = np.zeros((terms.states, terms.states + inputs))
    for index in range(terms.factors.size):
        rates[terms.rows[index], terms.columns[index]] += _term(terms, index, shifts)
    return rates


@kernel
def _multiply_add(square: Floats, wide: Floats, scale: float, addend: Floats, share: float, out: Floats) -> None:
    """out = scale * (the square part of `square`) @ wide + share * addend."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(out.shape[0]):
                total += square[i, k] * wide[k, j]
            out[i, j] = scale * total + share * addend[i, j]


@kernel
def exact_increment(rates: Floats, step: float) -> Floats:
    """The matrix that maps [x, u] to the change of x over `step` with u held: an exponential less the identity."""
    norm = 0.0
    for i in range(rates.shape[0]):
        for j in range(rates.shape[0]):
            norm += (rates[i, j] * step) ** 2
    halvings = 0
    while norm > 0.0625 and halvings < 200:
        norm, step, halvings = norm / 4, step / 2, halvings + 1
    change, spare = np.zeros(rates.shape), np.empty(rates.shape)
    for order in range(10, 0, -1):
        _multiply_add(rates, change, step / order, rates, step / order, spare)
        change, spare = spare, change
    for _ in range(halvings):
        _multiply_add(change, change, 1.0, change, 2.0, spare)
        change, spare = spare, change
    return change


@kernel
def _respond(terms: Terms, rates: Floats, initial: Floats, window: Samples, out: Floats) -> None:
    """Write the weighted outputs, sample after sample. Rates without input columns give the free response."""
    times, inputs, _, weights = window
    states, width = rates.shape
    observed = terms.observed
    now, after = np.empty(width), np.empty(states)
    for i in range(states):
        after[i] = initial[i]
    change, held = rates, -1.0
    for k in range(times.size):
        for o in range(observed.size):
            out[k * observed.size + o] = after[observed[o]] * weights[k, o]
        if k + 1 == times.size:
            break
        step = times[k + 1] - times[k]
        if abs(step - held) > SAME_STEP * step:
            change, held = exact_increment(rates, step), step
        for j in range(width):
            now[j] = after[j] if j < states else inputs[k, j - states]
        for i in range(states):
            total = now[i]
            for j in range(width):
                total += change[i, j] * now[j]
            after[i] = total


@kernel
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def _misfit(terms: Terms, unknowns: Floats, window: Samples, out: Floats) -> float:
    """Write predicted less measured outputs, in units of the noise, and return their sum of squares."""
    states = terms.states
    _respond(terms, _rates(terms, unknowns[states:], window.inputs.shape[1]), unknowns[:states], window, out)
    samples, outputs = window.outputs.shape
    for k in range(samples):
        for o in range(outputs):
            out[k * outputs + o] -= window.outputs[k, o] * window.weights[k, o]
    return dot(out, out)


@kernel
def _state_slopes(terms: Terms, unknowns: Floats, window: Samples, slopes: Floats) -> None:
    states = terms.states
    free = _rates(terms, unknowns[states:], window.inputs.shape[1])[:, :states].copy()
    for i in range(states):
        unit = np.zeros(states)
        unit[i] = 1.0
        _respond(terms, free, unit, window, slopes[i])


@kernel
def _shift_slopes(terms: Terms, unknowns: Floats, window: Samples, slopes: Floats) -> None:
    misfit = slopes[-1]
    for j in range(terms.states, unknowns.size):
        nudged, slope = unknowns.copy(), slopes[j]
        nudged[j] += NUDGE
        _misfit(terms, nudged, window, slope)
        for k in range(slope.size):
            slope[k] = (slope[k] - misfit[k]) * (1 / NUDGE)


@kernel
def products(slopes: Floats) -> Floats:
    """The upper triangle of the normal equations: with the misfit as the last row, the gradient is the last column."""
    size = slopes.shape[0]
    system = np.zeros((size, size))
    for i in range(size):
        for j in range(i, size):
            system[i, j] = dot(slopes[i], slopes[j])
    return system


@kernel
def _eliminated(system: Floats, count: int) -> Floats:
    """Eliminate the first unknowns. The block that remains is the system of the others, with these at their best."""
    size = system.shape[0]
    left = system.copy()
    for pivot in range(count):
        if not left[pivot, pivot] > DEPENDENT * system[pivot, pivot]:
            left[pivot, pivot] = np.inf
        for i in range(pivot + 1, size):
            share = left[pivot, i] / left[pivot, pivot]
            for j in range(i, size):
                left[i, j] -= share * left[pivot, j]
    return left


@kernel
def stepped(system: Floats, unknowns: Floats, count: int) -> Floats:
    """The unknowns after the Gauss-Newton step in the first `count` of them."""
    left, step, moved = _eliminated(system, count), np.zeros(count), unknowns.copy()
    for i in range(count - 1, -1, -1):
        step[i] = -(left[i, -1] + dot(left[i, i + 1 : count], step[i + 1 :])) / left[i, i]
        moved[i] += step[i]
    return moved


@kernel
def _levenberg_marquardt(terms: Terms, unknowns: Floats, window: Samples, slopes: Floats, prior: float) -> Floats:
    """Minimise the squared misfit plus `prior` times the squared shifts. `slopes` belong to the starting point."""
    states, size = terms.states, unknowns.size
    misfit, damping = slopes[-1], 0.0
    cost = dot(misfit, misfit)
    for _ in range(MOST_ITERATIONS):
        system = products(slopes)
        while True:
            damped = system.copy()
            for j in range(states, size):
                damped[j, j] += prior + damping * (system[j, j] + prior)
                damped[j, size] += prior * unknowns[j]
            trial = stepped(damped, unknowns, size)
            # The initial state is not damped, so that it can follow the shifts along a curved valley.
            reached = _misfit(terms, trial, window, misfit) + prior * dot(trial[states:], trial[states:])
            if reached <= cost:
                break
            if damping > 1e3 or reached - cost < 1e-6:
                return unknowns
            damping = max(10 * damping, 1e-9)
        gain, cost, unknowns, damping = cost - reached, reached, trial, damping / 10
        if gain < 0.01 + 1e-4 * cost:  # the cost counts variances of the noise, so this is far below chance
            break
        _state_slopes(terms, unknowns, window, slopes)
        _shift_slopes(terms, unknowns, window, slopes)
    return unknowns


@kernel
def window_of(run: Samples, start: int, stop: int) -> Samples:
    return Samples(run.times[start:stop], run.inputs[start:stop], run.outputs[start:stop], run.weights[start:stop])


@kernel
def _allowing(reduced: Floats, deviations: Floats) -> tuple[float, float]:
    """For normal shifts of these sizes: the least misfit with their prior, and -2 log likelihood up to a constant."""
    system, count = reduced.copy(), deviations.size
    for j in range(count):
        system[j, j] += deviations[j] ** -2
    left = _eliminated(system, count)
    surprise = left[count, count]
    for j in range(count):
        surprise += math.log(left[j, j] * deviations[j] ** 2)
    return left[count, count], surprise


@kernel
def no_fits(windows: int, states: int, count: int, outputs: int) -> Fits:
    measures = np.zeros((4, windows))
    fitted, pooled = np.zeros((windows, states + count)), np.zeros((count + 1, count + 1))
    return Fits(fitted, measures[0], measures[1], measures[2], measures[3], np.zeros(outputs), pooled)


@kernel
def score_window(fits: Fits, w: int, slopes: Floats, usual: Floats, faulty: Floats) -> None:
    """From the slopes at the reference. `usual` and `faulty` are the sizes of the shifts without and with a fault."""
    count = usual.size
    states = slopes.shape[0] - 1 - count
    reduced = _eliminated(products(slopes), states)[states:, states:].copy()
    fits.nominal[w] = reduced[count, count]
    fits.residual[w], surprise = _allowing(reduced, usual)
    fits.change[w] = (surprise - _allowing(reduced, faulty)[1]) / 2
    for i in range(count + 1):
        fits.excitation[w] += reduced[i, i] if i < count else 0.0
        for j in range(i, count + 1):
            fits.pooled[i, j] += reduced[i, j]


@kernel
def keep_fit(fits: Fits, w: int, unknowns: Floats, misfit: Floats) -> None:
    for j in range(unknowns.size):
        fits.unknowns[w, j] = unknowns[j]
    for k in range(misfit.size):
        fits.squares[k % fits.squares.size] += misfit[k] ** 2


@kernel
def fit_windows(
    terms: Terms, run: Samples, starts: Indices, stops: Indices, prior: float, usual: Floats, faulty: Floats, fit: bool
) -> Fits:
    """Fit each window from the reference."""
    states, size = terms.states, terms.states + usual.size
    fits = no_fits(starts.size, states, usual.size, terms.observed.size)
    for w in range(starts.size):
        window = window_of(run, starts[w], stops[w])
        slopes, unknowns = np.zeros((size + 1, window.outputs.size)), np.zeros(size)
        misfit = slopes[size]
        _state_slopes(terms, unknowns, window, slopes)
        _misfit(terms, unknowns, window, misfit)
        unknowns = stepped(products(slopes), unknowns, states)
        _misfit(terms, unknowns, window, misfit)
        _shift_slopes(terms, unknowns, window, slopes)
        score_window(fits, w, slopes, usual, faulty)
        if fit:
            unknowns = _levenberg_marquardt(terms, unknowns, window, slopes, prior)
        keep_fit(fits, w, unknowns, misfit)
    return fits


@kernel
def euler_gradient(terms: Terms, unknowns: Floats, window: Samples) -> Floats:
    """Half the gradient of the squared misfit of the induced network's Euler steps, by backpropagation through time."""
    times, inputs, outputs, weights = window
    states = terms.states
    rates = _rates(terms, unknowns[states:], inputs.shape[1])
    path = np.empty((times.size, rates.shape[1]))
    for k in range(times.size):
        for j in range(rates.shape[1]):
            if j >= states:
                path[k, j] = inputs[k, j - states]
            elif k == 0:
                path[k, j] = unknowns[j]
            else:
                path[k, j] = path[k - 1, j] + (times[k] - times[k - 1]) * dot(rates[j], path[k - 1])
    gradient, later, by_rate = np.zeros(unknowns.size), np.zeros(states), np.zeros(rates.shape)
    for k in range(times.size - 1, -1, -1):
        step = times[k + 1] - times[k] if k + 1 < times.size else 0.0
        for i in range(states):
            later[i] = gradient[i] * step
        for i in range(states):
            for j in range(rates.shape[1]):
                by_rate[i, j] += later[i] * path[k, j]
            for j in range(states):
                gradient[j] += later[i] * rates[i, j]
        for o in range(terms.observed.size):
            gradient[terms.observed[o]] += (path[k, terms.observed[o]] - outputs[k, o]) * weights[k, o] ** 2
    for index in range(terms.factors.size):
        slope = by_rate[terms.rows[index], terms.columns[index]] * _term(terms, index, unknowns[states:])
        for j in range(terms.powers.shape[1]):
            gradient[states + j] += slope * terms.powers[index, j]
    return gradient


@kernel
def backpropagate(terms: Terms, run: Samples, starts: Indices, stops: Indices, prior: float, fitted: Floats) -> None:
    """Train the induced network on each window with Adam, from the unknowns in `fitted`, which it overwrites."""
    for w in range(starts.size):
        window, unknowns = window_of(run, starts[w], stops[w]), fitted[w]
        first, mean, variance = unknowns.copy(), np.zeros(unknowns.size), np.zeros(unknowns.size)
        for step in range(1, ADAM_STEPS + 1):
            gradient = euler_gradient(terms, unknowns, window)
            rate = ADAM_RATE * (1 - (step - 1) / ADAM_STEPS) * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            for j in range(unknowns.size):
                is_shift = j >= terms.states
                slope = gradient[j] + (prior * unknowns[j] if is_shift else 0.0)
                mean[j] += 0.1 * (slope - mean[j])
                variance[j] += 0.001 * (slope**2 - variance[j])
                scale = 1.0 if is_shift else abs(first[j])  # states have units of their own
                unknowns[j] -= rate * scale * mean[j] / (math.sqrt(variance[j]) + 1e-12)
