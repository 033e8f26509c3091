"""Looks for a counterexample on the runtime itself, for models that cannot be reasoned about."""

import time
from collections.abc import Iterator

import numpy as np

from analyses.claims.black_box import BlackBox
from analyses.engine.decision import Confirm, Decision, Options
from analyses.engine.replay import representable_box
from encoders.network import Floats, round_to
from specs.query import Case, Query, Region

METHOD = "black-box falsification"
BATCH, BATCH_VALUES = 256, 1 << 20  # points in a round, and fewer where they are large
GRADIENT_STEPS = 20
QUICK_SECONDS = 0.1
ROUNDS = 400  # shared between the regions, though each gets at least one


def falsify(model: BlackBox, query: Query, confirm: Confirm, options: Options) -> Decision:
    """Descend if there is a gradient, then alternate samples with mutations of the best. A budget counts the latter."""
    if not query.regions:
        return Decision("vacuous")
    deadline, random = time.monotonic() + options.timeout, np.random.default_rng(options.seed)
    tried, rounds, why = 0, min(ROUNDS, options.budget or ROUNDS), model.why
    if not options.falsify:
        return Decision("undecided", METHOD, note=f"{why}, and the search for a counterexample is off")
    runs = _Runs(model, deadline)
    for region in query.regions:
        lower, upper = representable_box(region, model.element_type)
        best, least = (lower + upper) / 2, np.inf
        descent = _descent(model, region, lower, upper)
        for step in range(-GRADIENT_STEPS, max(rounds // len(query.regions), 1)):
            if time.monotonic() > deadline:
                return Decision("undecided", METHOD, note=f"{why}, and time ran out after {tried:,} inputs")
            if step >= 0:
                points = _mutations(random, best, upper - lower) if step % 2 else _samples(random, lower, upper)
            elif not len(points := next(descent, np.empty(0))):
                continue
            points = round_to(model.with_whole_numbers(np.clip(points, lower, upper)), model.element_type)
            outputs = runs.until_deadline(points)
            points = points[: len(outputs)]
            distances = _distances(region, np.hstack([points, outputs]))
            distances[((points < lower) | (points > upper)).any(axis=1)] = np.inf
            tried += len(points)
            for index in np.argsort(distances)[:4]:
                if distances[index] <= 0 and confirm(points[index]):
                    return Decision("violated", METHOD, points[index])
            for point in points[np.isnan(outputs).any(axis=1)][:1]:  # which has no distance, and fails a comparison
                if confirm(point):
                    return Decision("violated", METHOD, point)
            if distances.min() <= least:  # equal too: these models are flat nearly everywhere
                best, least = points[distances.argmin()], distances.min()
    return Decision("undecided", METHOD, note=f"{why}, and none of {tried:,} inputs violated the property")


class _Runs:
    """Runs points in portions that grow while they are quick, so that a slow model cannot overrun the deadline."""

    def __init__(self, model: BlackBox, deadline: float) -> None:
        self._model, self._deadline, self._portion = model, deadline, 4

    def until_deadline(self, points: Floats) -> Floats:
        """The outputs of the first points, and at least of one."""
        outputs: list[Floats] = []
        while len(points) and (not outputs or time.monotonic() < self._deadline):
            started = time.monotonic()
            outputs.append(self._model.run(points[: self._portion]))
            points = points[self._portion :]
            if time.monotonic() - started < QUICK_SECONDS:
                self._portion = min(4 * self._portion, BATCH)
        return np.concatenate(outputs)


def _descent(model: BlackBox, region: Region, lower: Floats, upper: Floats) -> Iterator[Floats]:
    """Points [1, inputs] of projected gradient descent (PGD) from the middle, on the case that is nearest at each."""
    point = (lower + upper) / 2
    for step in range(GRADIENT_STEPS if model.gradient and region.cases else 0):
        values = np.hstack([point[None], model.run(model.with_whole_numbers(point[None]))])
        case = min(region.cases, key=lambda each: _distance(each, values)[0])
        if not case:
            return
        factors = np.zeros(values.size)
        for variable, factor in max(case, key=lambda row: _distance((row,), values)[0]).terms:
            factors[variable] += float(factor)
        if not model.gradient or (slopes := model.gradient(point, factors[len(point) :])) is None:
            return
        direction = np.sign(np.nan_to_num(slopes) + factors[: len(point)])
        point = np.clip(point - direction * (upper - lower) / (2 + step), lower, upper)
        yield point[None]


def _batch(point: Floats) -> int:
    return min(max(BATCH_VALUES // len(point), 1), BATCH)


def _samples(random: np.random.Generator, lower: Floats, upper: Floats) -> Floats:
    """Reaches beyond the box by a random amount, so that clipping lands on faces and corners."""
    count = _batch(lower)
    reach = 1 + random.exponential(1.0, (count, 1)) ** 3
    return (lower + upper) / 2 + (upper - lower) * reach * random.uniform(-0.5, 0.5, (count, len(lower)))


def _mutations(random: np.random.Generator, point: Floats, widths: Floats) -> Floats:
    count = _batch(point)
    moved = random.random((count, len(point))) < random.random((count, 1))
    return point + moved * widths * 10 ** random.uniform(-3, 0, (count, 1)) * random.standard_normal(moved.shape)


def _distances(region: Region, values: Floats) -> Floats:
    """How far each point is from its nearest case. At or below zero it meets one."""
    distances = np.full(len(values), np.inf)
    for case in region.cases:
        distances = np.fmin(distances, _distance(case, values))
    return distances


def _distance(case: Case, values: Floats) -> Floats:
    distances = np.full(len(values), -np.inf)
    for row in case:
        excess = sum(float(factor) * values[:, variable] for variable, factor in row.terms) - float(row.bound)
        distances = np.maximum(distances, excess)
    return distances
