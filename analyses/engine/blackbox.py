"""Looks for a counterexample with nothing but the runtime, for models that cannot be reasoned about."""

import time

import numpy as np

from analyses.claims.black_box import BlackBox
from analyses.engine.decision import Confirm, Decision, Options
from analyses.engine.replay import representable_box
from encoders.network import Floats, round_to
from specs.query import Query, Region

METHOD = "black-box falsification"
BATCH = 256
ROUNDS = 400  # shared between the regions, though each gets at least one


def falsify(model: BlackBox, query: Query, confirm: Confirm, options: Options) -> Decision:
    """Alternate fresh samples with mutations of the best point so far. A budget counts rounds."""
    if not query.regions:
        return Decision("vacuous")
    deadline, random = time.monotonic() + options.timeout, np.random.default_rng(options.seed)
    tried, rounds, why = 0, min(ROUNDS, options.budget or ROUNDS), model.why
    for region in query.regions if options.falsify else ():
        lower, upper = representable_box(region, model.element_type)
        best, least = (lower + upper) / 2, np.inf
        for step in range(max(rounds // len(query.regions), 1)):
            if time.monotonic() > deadline:
                return Decision("undecided", METHOD, note=f"{why}, and time ran out after {tried:,} inputs")
            points = _mutations(random, best, upper - lower) if step % 2 else _samples(random, lower, upper)
            points = round_to(model.with_whole_numbers(np.clip(points, lower, upper)), model.element_type)
            outputs = model.run(points)
            distances = _distances(region, np.hstack([points, outputs]))
            distances[((points < lower) | (points > upper)).any(axis=1)] = np.inf
            tried += BATCH
            for index in np.argsort(distances)[:4]:
                if distances[index] <= 0 and confirm(points[index]):
                    return Decision("violated", METHOD, points[index])
            for point in points[np.isnan(outputs).any(axis=1)][:1]:  # which has no distance, and fails a comparison
                if confirm(point):
                    return Decision("violated", METHOD, point)
            if distances.min() <= least:  # equal too: these models are flat nearly everywhere
                best, least = points[distances.argmin()], distances.min()
    return Decision("undecided", METHOD, note=f"{why}, and none of {tried:,} inputs violated the property")


def _samples(random: np.random.Generator, lower: Floats, upper: Floats) -> Floats:
    """Reaches beyond the box by a random amount, so that clipping lands on faces and corners."""
    reach = 1 + random.exponential(1.0, (BATCH, 1)) ** 3
    return (lower + upper) / 2 + (upper - lower) * reach * random.uniform(-0.5, 0.5, (BATCH, len(lower)))


def _mutations(random: np.random.Generator, point: Floats, widths: Floats) -> Floats:
    moved = random.random((BATCH, len(point))) < random.random((BATCH, 1))
    return point + moved * widths * 10 ** random.uniform(-3, 0, (BATCH, 1)) * random.standard_normal(moved.shape)


def _distances(region: Region, values: Floats) -> Floats:
    """How far each point is from its nearest case. At or below zero it meets one."""
    distances = np.full(len(values), np.inf)
    for case in region.cases:
        excess = [sum(float(factor) * values[:, v] for v, factor in row.terms) - float(row.bound) for row in case]
        distances = np.fmin(distances, np.array(excess).max(axis=0, initial=-np.inf))
    return distances
