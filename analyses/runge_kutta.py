"""Integrates many runs of a differential equation side by side, in floating point. It proves nothing."""

from collections.abc import Callable

import numpy as np

from encoders.network import Floats

Rates = Callable[[float, Floats], Floats]  # of the time and the states, [states, runs]

MOST_SUBSTEPS = 256
TOLERANCE = 1e-5  # of a simulated state, as a share of its size
LOOSEST = 1e-2  # what the shortest steps must reach: across a jump, their error falls only as fast as their length


def stepped(rates: Rates, time: float, states: Floats, duration: float, count: int) -> Floats:
    """The states after each of `count` classical fourth-order steps."""
    length, path = duration / count, []
    for start in (time + step * length for step in range(count)):
        first = rates(start, states)
        second = rates(start + length / 2, states + length / 2 * first)
        third = rates(start + length / 2, states + length / 2 * second)
        fourth = rates(start + length, states + length * third)
        path.append(states := states + length / 6 * (first + 2 * second + 2 * third + fourth))
    return np.array(path)


@np.errstate(all="ignore")
def converged(rates: Rates, time: float, states: Floats, duration: float, count: int) -> Floats:
    """As `stepped`, but each run's steps are halved until that no longer moves it. A run that never settles is NaN.

    A run's result does not depend on the others.
    """
    result = np.full((count, *states.shape), np.nan)
    waiting = np.isfinite(states).all(axis=0)
    coarse, parts = stepped(rates, time, states, duration, (count + 1) // 2)[-1], 1 if count > 1 else 2
    while waiting.any() and parts <= MOST_SUBSTEPS:
        fine = stepped(rates, time, states, duration, count * parts)[parts - 1 :: parts]
        sizes = np.maximum(abs(fine).max(axis=0), abs(states))
        allowed = (TOLERANCE if parts < MOST_SUBSTEPS else LOOSEST) * np.maximum(sizes, sizes.max(axis=0) / 1000)
        settled = waiting & (abs(fine[-1] - coarse) <= allowed).all(axis=0) & np.isfinite(sizes).all(axis=0)
        result[..., settled] = fine[..., settled]
        waiting, coarse, parts = waiting & ~settled, fine[-1], 2 * parts
    return result
