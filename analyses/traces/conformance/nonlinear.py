"""Compiled fitting of `dx/dt = f(x, u)` to windows of a run. The unknowns and the scores are those of `kernels`."""

import math

import numpy as np

from analyses.traces.conformance.kernels import (
    MOST_ITERATIONS,
    NUDGE,
    Fits,
    Floats,
    Indices,
    Samples,
    dot,
    keep_fit,
    kernel,
    no_fits,
    products,
    score_window,
    stepped,
    window_of,
)
from analyses.traces.conformance.program import Program, execute

MOST_SUBSTEPS = 256  # from one sample to the next
STEP_ERROR = 0.05  # how far halving the steps may move an output, in units of its noise
RUNGE_KUTTA = ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))  # each stage's place in a step, and its weight


@kernel
def _advance(program: Program, registers: Floats, clock: int, length: float, start: Floats, change: Floats) -> None:
    """One classical Runge-Kutta step of every lane. `start` and `change` are room to work in."""
    code, rates, time = program.code, program.rates, registers[clock, 0]
    states, lanes = start.shape
    for stage in range(4):
        execute(code, registers)
        weight, ahead = length * RUNGE_KUTTA[stage][1], length * RUNGE_KUTTA[min(stage + 1, 3)][0]
        # A rate's register may be that of a state, so all are read before any is written.
        for i in range(states):
            rate = np.uint64(rates[i])
            for lane in range(lanes):
                change[0, i, lane] = weight * registers[rate, lane] + (change[0, i, lane] if stage else 0.0)
                change[1, i, lane] = ahead * registers[rate, lane]
        part = 1 if stage < 3 else 0
        for i in range(states):
            for lane in range(lanes):
                registers[i, lane] = start[i, lane] + change[part, i, lane]
        for lane in range(lanes):
            registers[clock, lane] = time + ahead
    for i in range(states):
        for lane in range(lanes):
            start[i, lane] = registers[i, lane]


@kernel
def slopes_at(program: Program, unknowns: Floats, window: Samples, substeps: int, count: int) -> Floats:
    """A row of slopes for each of the first `count` unknowns, by finite differences, and a last one of the misfit."""
    times, inputs, outputs, weights = window
    states, size, observed, lanes = program.rates.size, unknowns.size, program.observed, count + 1
    clock = size + inputs.shape[1] - 1
    registers, nudges = np.empty((program.values.size, lanes)), np.empty(size)
    start, change = np.empty((states, lanes)), np.empty((2, states, lanes))
    for j in range(size):
        nudges[j] = NUDGE * (max(abs(unknowns[j]), abs(program.values[j]) or 0.01) if j < states else 1.0)
    for lane in range(lanes):
        for j in range(program.values.size):
            registers[j, lane] = program.values[j]
        for j in range(size):
            moved = unknowns[j] + (nudges[j] if j == lane < count else 0.0)
            if j < states:
                registers[j, lane] = start[j, lane] = moved
            else:
                registers[j, lane] *= math.exp(moved)
    slopes = np.zeros((lanes, outputs.size))
    for k in range(times.size):
        for o in range(observed.size):
            if weights[k, o]:
                at, value = k * observed.size + o, start[observed[o], count]
                slopes[count, at] = (value - outputs[k, o]) * weights[k, o]
                for lane in range(count):
                    slopes[lane, at] = (start[observed[o], lane] - value) * weights[k, o] / nudges[lane]
        if k + 1 < times.size:
            for j in range(size, clock + 1):
                for lane in range(lanes):
                    registers[j, lane] = inputs[k, j - size] if j < clock else times[k]
            for _ in range(substeps):
                _advance(program, registers, clock, (times[k + 1] - times[k]) / substeps, start, change)
    return slopes


@kernel
def _enough_substeps(program: Program, unknowns: Floats, window: Samples, substeps: int) -> int:
    """These, doubled until doubling them again moves no output. More than the most, if that never happens."""
    none = substeps - substeps  # a literal 0 would compile the kernel once more
    coarse = slopes_at(program, unknowns, window, substeps, none)
    while substeps <= MOST_SUBSTEPS:
        fine, moved = slopes_at(program, unknowns, window, 2 * substeps, none), False
        for k in range(fine.size):
            moved |= not abs(fine[0, k] - coarse[0, k]) <= STEP_ERROR
        if not moved:
            break
        coarse, substeps = fine, 2 * substeps
    return substeps


@kernel
def _fitted(
    program: Program, unknowns: Floats, window: Samples, substeps: int, slopes: Floats, prior: float
) -> tuple[Floats, Floats]:
    """Levenberg-Marquardt in the unknowns that `slopes` has rows for. Gives them with their slopes."""
    states, count = program.rates.size, slopes.shape[0] - 1
    cost, damping = dot(slopes[count], slopes[count]), 1e-6
    for _ in range(2 * MOST_ITERATIONS):
        system = products(slopes)
        for j in range(count):
            held = prior if j >= states else 0.0
            system[j, j] += held + damping * (system[j, j] + held)
            system[j, count] += held * unknowns[j]
        trial, expected = stepped(system, unknowns, count), 0.0
        for j in range(count):
            expected -= system[j, count] * (trial[j] - unknowns[j])
        if not expected >= 0.01 + 1e-4 * cost:  # the cost counts variances of the noise, so this is far below chance
            break
        there = slopes_at(program, trial, window, substeps, count)
        reached = dot(there[count], there[count]) + prior * dot(trial[states:], trial[states:])
        if reached <= cost:
            unknowns, slopes, cost, damping = trial, there, reached, damping / 10
        else:
            damping = max(10 * damping, 1e-4)
    return unknowns, slopes


@kernel
def fit_windows(
    program: Program,
    run: Samples,
    starts: Indices,
    stops: Indices,
    prior: float,
    usual: Floats,
    faulty: Floats,
    fit: bool,
) -> Fits:
    """Each fit starts at the first measurements, and so depends on no other window. One that fails is NaN."""
    states, observed = program.rates.size, program.observed
    size, single = states + usual.size, min(1, states)  # no literal, as above
    fits = no_fits(starts.size, states, usual.size, observed.size)
    for w in range(starts.size):
        window, unknowns = window_of(run, starts[w], stops[w]), np.zeros(size)
        for i in range(states):
            unknowns[i] = program.values[i]
        for k in range(window.times.size - 1, -1, -1):
            for o in range(observed.size):
                if window.weights[k, o]:
                    unknowns[observed[o]] = window.outputs[k, o]
        substeps = _enough_substeps(program, unknowns, window, single)
        if substeps <= MOST_SUBSTEPS:
            slopes = slopes_at(program, unknowns, window, substeps, states)
            unknowns = _fitted(program, unknowns, window, substeps, slopes, prior)[0]
            substeps = _enough_substeps(program, unknowns, window, substeps)
        if substeps > MOST_SUBSTEPS:
            for j in range(size):
                unknowns[j] = math.nan
            substeps = 1
        slopes = slopes_at(program, unknowns, window, substeps, size)
        score_window(fits, w, slopes, usual, faulty)
        if fit:
            unknowns, slopes = _fitted(program, unknowns, window, substeps, slopes, prior)
        keep_fit(fits, w, unknowns, slopes[size])
    return fits
