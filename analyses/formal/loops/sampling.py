"""Looks for a failing path by simulation, before any proof is tried."""

import numpy as np

from analyses.claims.loop import ClosedLoop
from analyses.claims.subject import float_box
from analyses.formal.sampling import samples
from encoders.evaluate import output_values
from encoders.network import Floats

RUNS = 300
ROUNDS = 4
PARENTS = 10
FIRST_STEPS = 5


def state_array(loop: ClosedLoop, paths: Floats, steps: int) -> Floats:
    """[runs, steps + 1, states]"""
    signals = loop.simulate(paths, steps)
    return np.stack([signals[name] for name in loop.plant.states], axis=-1)


def random_paths(loop: ClosedLoop, steps: int, count: int, seed: int) -> Floats:
    """Half of them keep their first disturbances throughout, which is often the worst that can happen."""
    paths, first = samples(loop.path_box(steps), count, seed), len(loop.initial)
    paths[::2, first:] = np.tile(paths[::2, first : first + len(loop.noise)], steps)
    return paths


def _margins(loop: ClosedLoop, states: Floats, arrive: bool) -> Floats:
    """How near each run comes to failing; below 0 if it does."""
    with np.errstate(all="ignore"):
        values = output_values(loop.margin_network, states.reshape(-1, states.shape[-1]))
    safe, there = np.nan_to_num(values, nan=-np.inf).T.reshape(2, len(states), -1)
    arrived_before = np.cumsum(there >= 0, axis=1) - (there >= 0) > 0
    nearest = np.where(arrived_before, np.inf, safe).min(axis=1)
    return np.minimum(nearest, there.max(axis=1)) if arrive and loop.goal is not None else nearest


def worst_path(loop: ClosedLoop, steps: int, seed: int, *, arrive: bool) -> Floats:
    """Random paths, and then ever smaller changes to the worst of them."""
    rng, (lower, upper) = np.random.default_rng(seed), float_box(loop.path_box(steps))
    paths = random_paths(loop, steps, RUNS, seed)
    for round_number in range(1, ROUNDS + 1):
        margins = _margins(loop, state_array(loop, paths, steps), arrive)
        parents = paths[np.argsort(margins)[:PARENTS]]
        if margins.min() < 0:
            break
        moves = rng.normal(size=paths.shape) * (rng.random(paths.shape) < 0.5) * (upper - lower) / 2**round_number
        paths = np.clip(np.resize(parents, paths.shape) + moves, lower, upper)
        paths[:PARENTS] = parents
    return parents[0]


def check_controller(loop: ClosedLoop, seed: int) -> None:
    """Compare the import with the runtime, on what the controller reads in the first steps."""
    signals = {**loop.plant.constants, **loop.simulate(random_paths(loop, FIRST_STEPS, PARENTS, seed), FIRST_STEPS)}
    read = (np.nan_to_num(np.array(signals[name], dtype=float)) for name in loop.controller.inputs.names)
    loop.controller.check_import(np.array([(values.min(), values.max()) for values in read]))
