"""Integrates many runs of a differential equation side by side, in floating point. It proves nothing."""

from collections.abc import Callable

import numpy as np

from encoders.network import Floats

Rates = Callable[[float, Floats], Floats]  # of the time and the states, [states, runs]

MOST_SUBSTEPS = 256
TOLERANCE = 1e-5  # of a simulated state, as a share of its size
OF_MOVE = 1e-3  # and as a share of how far it moves
ROUNDING = 1e-14  # of the largest state
UNEVEN = 0.5**0.5 - 0.25  # irrational, since equal steps can all meet a periodic input at the same phase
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


def _in_pairs(rates: Rates, time: float, states: Floats, duration: float, count: int) -> Floats:
    """The states after each of `count` pairs of unequal steps."""
    length, path = duration / count, []
    for start in (time + pair * length for pair in range(count)):
        [states] = stepped(rates, start, states, UNEVEN * length, 1)
        [states] = stepped(rates, start + UNEVEN * length, states, (1 - UNEVEN) * length, 1)
        path.append(states)
    return np.array(path)


@np.errstate(all="ignore")
def converged(rates: Rates, time: float, states: Floats, duration: float, count: int) -> Floats:
    """As `stepped`, but each run's steps are halved until that no longer moves it. A run that never settles is NaN.

    Every instant is compared, since long steps damp a fast oscillation and so agree on its end. Each state is held to
    its own scale, whatever its unit or offset. A run's result does not depend on the others.
    """
    result = np.full((count, *states.shape), np.nan)
    waiting = np.isfinite(states).all(axis=0)
    coarse, pairs = stepped(rates, time, states, duration, count), 1
    while waiting.any() and 2 * pairs <= MOST_SUBSTEPS:
        fine = _in_pairs(rates, time, states, duration, count * pairs)[pairs - 1 :: pairs]
        sizes, moves = np.maximum(abs(fine).max(axis=0), abs(states)), abs(fine - states).max(axis=0)
        allowed = np.minimum(TOLERANCE * sizes, OF_MOVE * moves) + ROUNDING * sizes.max(axis=0)
        if 2 * pairs == MOST_SUBSTEPS:
            allowed = LOOSEST * np.maximum(sizes, sizes.max(axis=0) / 1000)
        settled = waiting & (abs(fine - coarse) <= allowed).all(axis=(0, 1)) & np.isfinite(sizes).all(axis=0)
        result[..., settled] = fine[..., settled]
        waiting, coarse, pairs = waiting & ~settled, fine, 2 * pairs
    return result
