"""Simulates an LQR braking controller, and one whose distance weight of 10,000 was stored in eight bits."""

from pathlib import Path

import numpy as np
from scipy.linalg import solve_continuous_are

from encoders.network import Floats
from workbench.examples.linear import Columns, Plant, columns, varied, write_tables

PERIOD, DURATION = 0.1, 30  # s
NOISE = (0.1, 0.05, 0.05)  # of s, v and a
VARIATION = 0.02
RESPONSE, LEAD_SPEED, TARGET = 0.1, 2.5, -1.3  # dv/dt = RESPONSE a; ds/dt = v - LEAD_SPEED; s settles at TARGET
DISTANCE_WEIGHT, ACCELERATION_WEIGHT, EFFORT_WEIGHT = 10_000, 1.9e7, 1e8


def gains(distance_weight: float) -> Floats:
    """The optimal feedback on s, v and a."""
    dynamics, effort = np.diag([1, RESPONSE], 1), np.array([[0.0], [0.0], [1.0]])
    cost = solve_continuous_are(dynamics, effort, np.diag([distance_weight, 0, ACCELERATION_WEIGHT]), EFFORT_WEIGHT)
    return np.asarray(cost[2] / EFFORT_WEIGHT)


def healthy(count: int, random: np.random.Generator) -> Columns:
    return _simulate(count, DISTANCE_WEIGHT, random)


def faulty(random: np.random.Generator, repeats: int = 1) -> Columns:
    return _simulate(11 * repeats, DISTANCE_WEIGHT % 256, random)


def _simulate(count: int, distance_weight: int, random: np.random.Generator) -> Columns:
    k_s, k_v, k_a, response = varied([*gains(distance_weight), RESPONSE], count, VARIATION, random)
    rates = [[0, 1, 0, -LEAD_SPEED], [0, 0, response, 0], [-k_s, -k_v, -k_a, k_s * TARGET + k_v * LEAD_SPEED]]
    start = np.array([random.uniform(-200, -150, count), random.uniform(8, 12, count), np.zeros(count)])
    car = Plant(rates, PERIOD, start)
    times = np.linspace(0, DURATION, round(DURATION / PERIOD) + 1)
    path = []
    for _ in times:
        path.append(car.state)
        car.advance(np.ones(count))
    s, v, a = random.normal(path, np.array(NOISE)[:, None]).transpose(1, 0, 2)
    return columns(times, s=s, v=v, a=a, fault=distance_weight != DISTANCE_WEIGHT)


def generate(folder: Path) -> None:
    random = np.random.default_rng(1)
    write_tables(folder, calibration=healthy(199, random), healthy=healthy(100, random), faulty=faulty(random))
