"""Looks for a failing path by simulation, before any proof is tried."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from analyses.claims.flow import condition_of
from analyses.claims.loop import ClosedLoop
from analyses.claims.subject import float_box
from analyses.formal.sampling import samples
from analyses.plant import TIME
from analyses.proofs.flows.flow import Condition, Joined, Test, Timing
from encoders.evaluate import output_values
from encoders.network import Floats

RUNS = 300
ROUNDS = 4
PARENTS = 10
FIRST_STEPS = 5
FEWEST_INSTANTS = 256  # at which a continuous run is judged


def state_array(loop: ClosedLoop, paths: Floats, steps: int, substeps: int = 0) -> Floats:
    """[runs, instants, states], as in `Plant.simulate`."""
    signals = loop.simulate(paths, steps, substeps)
    return np.stack([signals[name] for name in loop.plant.states], axis=-1)


def random_paths(loop: ClosedLoop, steps: int, count: int, seed: int) -> Floats:
    """Half of them keep their first disturbances throughout, which is often the worst that can happen."""
    paths, first = samples(loop.path_box(steps), count, seed), len(loop.initial)
    paths[::2, first:] = np.tile(paths[::2, first : first + len(loop.noise)], steps)
    return paths


class Simulator:
    """With `arrive`, a path must also be at its goal, or meet `at_end`, by the last step."""

    def __init__(self, loop: ClosedLoop, steps: int, seed: int, *, arrive: bool = True) -> None:
        self.loop, self.steps, self.seed, self.arrive = loop, steps, seed, arrive
        self._least_margin = 0.0
        self._conditions = [condition_of(loop, each) for each in loop.conditions]

    @cached_property
    def substeps(self) -> int:
        loop, count = self.loop, len(self.loop.initial)
        if not loop.plant.continuous:
            return 1
        paths = random_paths(loop, self.steps, PARENTS, self.seed)
        enough = loop.plant.enough_substeps(paths[:, :count], paths[:, count:].reshape(PARENTS, self.steps, -1))
        return max(enough, 1 << (FEWEST_INSTANTS // 2 // self.steps).bit_length())

    @cached_property
    def _some_runs(self) -> Floats:
        return state_array(self.loop, random_paths(self.loop, self.steps, 50, self.seed), self.steps, self.substeps)

    @property
    def first_to_end(self) -> Floats | None:
        """The initial state of the run that first stops being finite, if one does."""
        finite = np.isfinite(self._some_runs).all(axis=2)
        return None if finite.all() else np.asarray(self._some_runs[finite.sum(axis=1).argmin(), 0])

    @cached_property
    def spans(self) -> Floats:
        """The range of each state over some runs, or 1 where that says nothing."""
        with np.errstate(all="ignore"):
            spans = np.ptp(self._some_runs, axis=(0, 1))
        return np.where(np.isfinite(spans) & (spans > 0), spans, 1.0)

    @np.errstate(all="ignore")
    def margins(self, paths: Floats) -> Floats:
        """How near each run comes to failing; below 0 if it does."""
        states = state_array(self.loop, paths, self.steps, self.substeps)
        times = np.broadcast_to(self.loop.plant.times(self.steps, self.substeps), states.shape[:2])
        points = np.dstack([states, times])
        undefined = np.inf if self.loop.plant.continuous else -np.inf  # which no integration could confirm
        safe = _margins(self._conditions[0], points, undefined)
        if len(self._conditions) == 1:
            return np.asarray(safe.min(axis=1))
        there = _margins(self._conditions[1], points[:, :: self.substeps], undefined)
        if self.loop.goal is None:
            there[:, :-1] = -np.inf
        arrival = np.where((there >= 0).any(axis=1), (there >= 0).argmax(axis=1), self.steps) * self.substeps
        nearest = np.where(np.arange(safe.shape[1]) > arrival[:, None], np.inf, safe).min(axis=1)
        return np.minimum(nearest, there.max(axis=1)) if self.arrive else nearest

    def worst_paths(self) -> tuple[Floats, Floats]:
        """The last paths tried and their margins: random ones first, and then ever smaller changes to the worst."""
        rng, (lower, upper) = np.random.default_rng(self.seed), float_box(self.loop.path_box(self.steps))
        paths = random_paths(self.loop, self.steps, RUNS, self.seed)
        for round_number in range(1, ROUNDS + 1):
            margins = self.margins(paths)
            parents = paths[np.argsort(margins)[:PARENTS]]
            if margins.min() < 0 or round_number == ROUNDS:
                break
            moves = rng.normal(size=paths.shape) * (rng.random(paths.shape) < 0.5) * (upper - lower) / 2**round_number
            paths = np.clip(np.resize(parents, paths.shape) + moves, lower, upper)
            paths[:PARENTS] = parents
        return paths, margins

    def failing(self) -> Iterator[Floats]:
        """The worst path may rest on a tie, and so defy confirmation. Two milder ones follow it."""
        paths, margins = self.worst_paths()
        order = np.argsort(margins)[: (margins < 0).sum()]
        for index in dict.fromkeys(order[[0, len(order) // 3, 2 * len(order) // 3]]) if len(order) else ():
            yield paths[index]

    def failing_from(self, starts: Floats) -> Iterator[Floats]:
        """The worst of some runs from these initial states [runs, states], if it fails by far more than any before."""
        starts = starts[:: -(-len(starts) // RUNS)]
        paths = random_paths(self.loop, self.steps, len(starts), self.seed)
        paths[:, : starts.shape[1]] = starts
        if (margins := self.margins(paths)).min() < 2 * self._least_margin:
            self._least_margin = margins.min()
            yield paths[margins.argmin()]


def _margins(condition: Condition, points: Floats, undefined: float) -> Floats:
    """From the states and the time [runs, instants, states + 1]."""
    values = output_values(condition.network, points.reshape(-1, points.shape[-1])).reshape(*points.shape[:2], -1)

    def margin(test: Test) -> Floats:
        if isinstance(test, Joined):
            parts = np.reshape(list(map(margin, test.parts)), (-1, *points.shape[:2]))
            return parts.min(axis=0, initial=np.inf) if test.conjunction else parts.max(axis=0, initial=-np.inf)
        if isinstance(test, Timing):
            excess = np.sign(float(test.factor)) * (points[..., -1] - float(test.bound / test.factor))
            return np.where(excess < 0 if test.strict else excess <= 0, np.inf, -np.inf)
        return values[..., test]

    return np.nan_to_num(margin(condition.test), nan=undefined)


def check_controller(loop: ClosedLoop, seed: int) -> None:
    """Compare the import with the runtime, on what the controller reads in the first steps."""
    signals = {**loop.plant.constants, **loop.simulate(random_paths(loop, FIRST_STEPS, PARENTS, seed), FIRST_STEPS)}
    signals = {TIME: loop.plant.times(FIRST_STEPS), **signals}
    for place, model in loop.plant.models.items():
        read = (np.nan_to_num(np.array(signals[name], dtype=float)) for name in loop.plant.inputs[place])
        model.check_import(np.array([(values.min(), values.max()) for values in read]))
