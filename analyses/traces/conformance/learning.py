"""Learns the reference coefficients, their variation and the sensors' noise from healthy training runs."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import add

import numpy as np

from analyses.traces.conformance.kernels import Floats
from analyses.traces.conformance.mining import Miner, Run, Totals
from analyses.traces.conformance.structure import Structure
from specs.errors import InputError

ROUNDS = 3  # noise and reference each depend on the other
LOOSE = 0.2  # the spread while the noise is learnt, so that variation between runs is not taken for noise
QUIETEST = 1e-4  # the least noise, as a share of a signal's standard deviation: simulations can have none

Pooled = Callable[[Floats], Totals]


def learn(structure: Structure, runs: Sequence[Run], stride: int, max_gap: float) -> tuple[Floats, Floats, Floats]:
    """The reference, the noise and the variation: as the physics gives them, or else fitted to the runs."""
    physics = structure.physics
    guess = reference = np.array([*physics.coefficients.values()])
    wide = np.full(len(guess), LOOSE)

    def by_run(around: Floats, spread: float | None = None) -> list[Totals]:
        miners = [Miner(structure, around, noise, wide, stride, max_gap, spread) for _ in runs]
        for miner, run in zip(miners, runs, strict=True):
            miner.feed(run.times, run.signals, last=True)
        return [miner.totals for miner in miners]

    if physics.noise:
        noise = np.array([physics.noise[state] for state in physics.observed])
    else:
        noise, least = _roughness(physics.observed, runs)
    for _ in range(ROUNDS):
        if physics.reference == "learnt":
            reference = _best_reference(lambda around: reduce(add, by_run(around)), guess, reference)
        if physics.noise:
            break
        totals = _usable(reduce(add, by_run(reference, LOOSE)))
        noise = np.maximum(noise * np.sqrt(totals.squares / totals.freedom), least)
    if physics.variation:
        return reference, noise, np.array([physics.variation[name] for name in physics.coefficients])
    each = by_run(reference)
    _usable(reduce(add, each))
    return reference, noise, _variation(np.array([totals.equations for totals in each]), physics.spread)


def _usable(totals: Totals) -> Totals:
    if not (totals.freedom.all() and np.isfinite(totals.squares).all() and np.isfinite(totals.equations).all()):
        raise InputError("the model cannot be fitted to the training runs; check signs, units and the window")
    return totals


def _variation(equations: Floats, guess: float) -> Floats:
    """Each shift's standard deviation between runs, by expectation-maximisation. The guess counts as one more run."""
    information, gradients = equations[:, :-1, :-1], equations[:, :-1, -1:]
    variances = np.full(information.shape[1], guess**2)
    for _ in range(100):
        covariances = np.linalg.pinv(information + np.diag(1 / variances), hermitian=True)
        squares = (covariances @ gradients)[..., 0] ** 2 + np.abs(np.diagonal(covariances, axis1=1, axis2=2))
        variances = (squares.sum(axis=0) + guess**2) / (len(equations) + 1)
    return np.sqrt(variances)


def _roughness(observed: Sequence[str], runs: Sequence[Run]) -> tuple[Floats, Floats]:
    """A first estimate of each sensor's noise, from second differences, and the least that is believed."""
    estimates, least = [], []
    for state, column in zip(observed, np.concatenate([run.signals for run in runs]).T[-len(observed) :], strict=True):
        values = column[~np.isnan(column)]
        if len(values) < 3 or not np.ptp(values):
            raise InputError(f"'{state}' never varies in the training runs, so its noise cannot be learnt; give it")
        estimates.append(np.median(np.abs(np.diff(values, 2))) / (0.6745 * np.sqrt(6)))
        least.append(QUIETEST * values.std())
    return np.maximum(estimates, least), np.array(least)


def _best_reference(pooled: Pooled, guess: Floats, start: Floats) -> Floats:
    """A wide prior, a factor of e around the guess, settles the directions that the runs cannot identify."""
    from scipy.optimize import minimize

    @lru_cache(maxsize=1)
    def system(shifts: tuple[float, ...]) -> Floats:
        prior = np.column_stack([np.eye(len(shifts)), shifts])
        return np.nan_to_num(pooled(guess * np.exp(shifts)).equations + prior.T @ prior, nan=1e100, posinf=1e100)

    first = np.log(start / guess)
    scale = 1 + system(tuple(first))[-1, -1]
    result = minimize(
        lambda shifts: system(tuple(shifts))[-1, -1] / (2 * scale),
        first,
        jac=lambda shifts: system(tuple(shifts))[:-1, -1] / scale,
        hess=lambda shifts: system(tuple(shifts))[:-1, :-1] / scale,
        method="trust-exact",
        options={"maxiter": 40, "gtol": 1e-4, "initial_trust_radius": 0.5, "max_trust_radius": 2.0},
    )
    return np.asarray(guess * np.exp(result.x))
