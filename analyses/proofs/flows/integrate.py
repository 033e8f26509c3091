"""One validated Taylor step of `x' = f(x, w)`, for every x of a zonotope and every signal w within a box.

On a tube around the step, f is `b + A (x - c)` to within e (conservative linearisation: Althoff et al., 2008).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from analyses.proofs.flows.linearise import linearise
from analyses.proofs.flows.stages import Stage
from analyses.proofs.flows.zonotope import Zonotope, diagonal, times, total, up
from encoders.network import Floats

ORDER = 8
TRIES = 6
GUESS_ROUNDS, GUESS_ROOM = 4, 1.25
STEEPEST_GUESS = 1e3  # a slope times the step's length


class Field(NamedTuple):
    """`x' = value + slopes @ (x - centre)`, to within `error`."""

    centre: Floats
    value: Floats
    slopes: Floats
    error: Floats

    def at(self, points: Floats) -> Floats:
        return self.value + times(self.slopes, points - self.centre)


def integrate(
    rates: Sequence[Stage], start: Zonotope, noise: Zonotope, length: float, nearby: Field | None
) -> tuple[Zonotope, Zonotope, Field]:
    """The states throughout the step, those at its end, and the field. `nearby` only helps to guess the tube.

    Suppose that `|f - velocity| <= spread` on the tube of `_tube`, with `length * spread < room`. No solution can then
    reach the tube's edge within the step (Picard and Lindelof), so each exists to its end and stays inside.
    """
    count = start.centre.shape[1]
    velocity, room = _guess(nearby, start, length) if nearby else (0 * start.centre, 0 * start.centre)
    for attempt in range(TRIES):
        inputs = _tube(start, velocity * length, room).above(noise, shared=False)
        found = linearise(rates, inputs)
        error = up(total(found.errors) + times(abs(found.slopes[..., count:]), noise.radius))
        field = Field(found.centre[:, :count], found.value, found.slopes[..., :count], error)
        spread = up(np.maximum(found.high - velocity, velocity - found.low), abs(velocity))
        needed = up(length * spread)
        valid = (needed < room).all(axis=1, keepdims=True)
        if (valid | np.isnan(needed)).all():
            break
        # The first tube may be a point on a jump, whose slope says nothing of the step.
        usable = (length * abs(field.slopes) < STEEPEST_GUESS) | (attempt > 0)
        better, more = _guess(field._replace(slopes=field.slopes * usable), start, length)
        velocity, room = np.where(valid, velocity, better), np.where(valid, room, more)
    needed = np.where(valid, needed, np.nan)
    end = _taylor_step(field, start, length, abs(velocity) + spread + 0 * needed)
    return _tube(start, velocity * length, needed), end, field


def _tube(start: Zonotope, drift: Floats, room: Floats) -> Zonotope:
    """`x + s drift + r`, for x in `start`, s in [0, 1] and `|r| <= room`."""
    moved = Zonotope(start.centre + drift / 2, start.generators)
    return moved.plus(drift[..., None] / 2, diagonal(up(room, abs(start.centre) + abs(drift))))


def _guess(field: Field, start: Zonotope, length: float) -> tuple[Floats, Floats]:
    """A velocity and a room that are likely to be confirmed. Nothing rests on them."""
    velocity = field.at(start.centre + length / 2 * field.at(start.centre))
    drift = length * velocity
    spread = total(field.slopes @ start.generators) + abs(times(field.slopes, drift)) / 2 + 2 * field.error
    spread += abs(field.at(start.centre + drift / 2) - velocity) + 1e-9 * abs(velocity)
    room = 0 * spread
    for _ in range(GUESS_ROUNDS):
        room = GUESS_ROOM * length * (spread + times(abs(field.slopes), room))
    return velocity, room + 1e-9 * room.max(axis=1, keepdims=True) + 1e-100


def _taylor_step(field: Field, start: Zonotope, length: float, speed: Floats) -> Zonotope:
    """With v the linear part at x(0), p the order and `|x'| <= speed`, substituting the equation into itself gives

    `x(h) = x(0) + sum(h^k / k! A^(k-1) v, 0 < k <= p) + r`, with
    `|r| <= sum(h^k / k! |A|^(k-1) e, 0 < k <= p) + h^(p+1) / (p+1)! |A|^p speed`.
    """
    slopes, sizes, identity = field.slopes, abs(field.slopes), np.eye(field.slopes.shape[1])
    # The rounding of the sum, and of the step's length, is as a further error of v.
    error = up(field.error, 4 * (abs(field.value) + times(sizes, abs(start.centre - field.centre) + start.radius)))
    series, remainder = identity, error + length / (ORDER + 1) * times(sizes, speed)
    for order in range(ORDER, 1, -1):
        series = identity + length / order * (slopes @ series)
        remainder = error + length / order * times(sizes, remainder)
    centre = start.centre + length * times(series, field.at(start.centre))
    end = Zonotope(centre, (identity + length * (series @ slopes)) @ start.generators)
    return end.plus(diagonal(up(length * remainder, abs(centre) + start.radius)))
