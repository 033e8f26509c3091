"""Simulates an underwater vehicle that fixes a surface vessel by range and bearing, both with Pareto noise."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encoders.network import Floats

Signals = dict[str, Floats]  # each [samples, runs]

PERIOD = 15.0  # s
WINDOW = 9
PARETO_SHAPE = 3.0
RANGE_SCALE, RANGE_SCALE_PER_METRE, BEARING_SCALE = 30.0, 0.03, np.radians(6.0)
AREA = 3000.0  # m: the vessel turns back when it is further from the origin
STEERING, TURN_MEMORY = np.radians(2.0), 0.9  # of the vessel's change of heading in one period
NEAREST, FURTHEST = 50.0, 3500.0  # m
OUTLIER_PERCENTILE = 99.9


def survey(runs: int, samples: int, random: np.random.Generator) -> Signals:
    """The vehicle closes and opens the range, between about 300 m and 3.5 km."""
    swing = np.sin(random.uniform(0, 2 * np.pi, runs) + np.arange(samples)[:, None] * random.uniform(0.01, 0.03, runs))
    return _observe(random.uniform(700, 2200, runs) * (1 + 0.6 * swing), random)


def homing(runs: int, samples: int, random: np.random.Generator) -> Signals:
    """The vehicle closes on the vessel, so its fixes get better."""
    return _observe(np.linspace(random.uniform(1000, 1500, runs), NEAREST, samples), random)


def _track(samples: int, runs: int, random: np.random.Generator) -> NDArray[Any]:
    """The vessel's positions as complex numbers."""
    position = AREA * np.sqrt(random.random(runs)) * np.exp(2j * np.pi * random.random(runs))
    heading, speed, turn = random.uniform(0, 2 * np.pi, runs), random.uniform(1, 3, runs), np.zeros(runs)
    positions = []
    for _ in range(samples):
        positions.append(position)
        turn = TURN_MEMORY * turn + random.normal(0, STEERING, runs)
        homeward = np.angle(-position * np.exp(-1j * heading)) * (np.abs(position) > AREA)
        heading = heading + turn + 0.05 * homeward
        position = position + PERIOD * speed * np.exp(1j * heading)
    return np.array(positions)


def _measured(ranges: Floats, random: np.random.Generator) -> NDArray[Any]:
    """The measured offset of a vessel that lies along the real axis."""
    range_error, bearing_error = random.pareto(PARETO_SHAPE, (2, *ranges.shape)) * random.choice(
        [-1, 1], (2, *ranges.shape)
    )
    distance = np.abs(ranges + range_error * (RANGE_SCALE + RANGE_SCALE_PER_METRE * ranges))
    return distance * np.exp(1j * BEARING_SCALE * bearing_error)


@cache
def _outlier_sizes() -> tuple[Floats, Floats]:
    """Ranges, and at each the distance that one fix in a thousand lies from the truth."""
    ranges = np.linspace(NEAREST, FURTHEST, 12)
    errors = (np.abs(_measured(np.full(200_000, each), np.random.default_rng(0)) - each) for each in ranges)
    return ranges, np.array([np.percentile(each, OUTLIER_PERCENTILE) for each in errors])


def _observe(ranges: Floats, random: np.random.Generator) -> Signals:
    samples, runs = ranges.shape
    vessel, offset = _track(samples, runs, random), _measured(ranges, random)
    bearings = random.uniform(0, 2 * np.pi, runs) + np.cumsum(random.normal(0, 0.02, ranges.shape), axis=0)
    fix = vessel + (offset - ranges) * np.exp(1j * bearings)
    return {
        "x": fix.real,
        "y": fix.imag,
        "range": np.abs(offset),
        "x_true": vessel.real,
        "y_true": vessel.imag,
        "outlier_size": np.interp(ranges, *_outlier_sizes()),
    }
