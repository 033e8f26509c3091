"""Simulates a meal and a bolus on the Bergman minimal model, with and without a blocked cartridge."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from analyses.runge_kutta import stepped
from workbench.examples.linear import Columns, columns, varied, write_tables

NOMINAL = (0.1406, 0.05, 0.098, 0.035, 80.0, 0.028, 199.6)  # n, p4, p1, p2, G_b, p3, VoI
PERIOD, DURATION, MEAL_TIME, ABSORPTION = 5, 300, 60, 20  # minutes
BLOCKAGES = ((0.2, 150), (0.4, 120), (0.8, 90), (0.7, 70), (0.6, 50))  # the share held back, and for how many minutes


@dataclass(frozen=True)
class Conditions:
    noise: float = 2.0  # mg/dl
    variation: float = 0.02  # of each coefficient between runs
    meal_error: float = 0.0  # standard deviation of eaten over logged
    linearised: bool = False


USUAL = Conditions()
LINEARISED = Conditions(linearised=True)
HARDER = Conditions(noise=5.0, variation=0.05, meal_error=0.2, linearised=True)


def healthy(count: int, random: np.random.Generator, conditions: Conditions = USUAL) -> Columns:
    nothing = np.zeros(count)
    meals = np.array([random.uniform(15, 25, count), random.uniform(6, 9, count), nothing, nothing, nothing + 1])
    return _simulate(meals, random, conditions)


def faulty(random: np.random.Generator, conditions: Conditions = USUAL, repeats: int = 1) -> Columns:
    """Five blockages, then the same five with a phantom meal: one that is logged but not eaten."""
    meals = [(20, 7.5, blocked, delay, eaten) for eaten in (1, 0) for blocked, delay in BLOCKAGES]
    return _simulate(np.array(meals * repeats).T, random, conditions)


def _simulate(meals: np.ndarray, random: np.random.Generator, conditions: Conditions) -> Columns:
    """The log shows the commanded bolus and the announced meal. The body, stepped each minute, gets the true ones."""
    grams, units, blocked, delay, eaten = meals
    count = len(grams)
    n, p4, p1, p2, basal, p3, volume = varied(NOMINAL, count, conditions.variation, random)

    def rates(insulin: np.ndarray, meal: np.ndarray, time: float, body: np.ndarray) -> np.ndarray:
        plasma, acting, excess = body
        present = basal if conditions.linearised else basal + excess
        return np.array(
            [p4 * insulin - n * plasma, p2 * plasma - p1 * acting, meal / volume - present * acting - p3 * excess]
        )

    since = np.arange(DURATION + PERIOD + 1)[:, None] - MEAL_TIME
    elapsed = np.maximum(since, 0) / ABSORPTION
    announced = 1000 * grams * np.diff(1 - (1 + elapsed) * np.exp(-elapsed), axis=0)  # mg/min, shaped t exp(-t/20)
    commanded, released = (units / PERIOD * ((since[:-1] - start) // PERIOD == 0) for start in (0, delay))
    absorbed = announced * eaten * np.maximum(0, random.normal(1, conditions.meal_error, count))
    glucose, body = [], np.zeros((3, count))
    for insulin, meal in zip((1 - blocked) * commanded + blocked * released, absorbed, strict=True):
        glucose.append(body[2])
        body = stepped(partial(rates, insulin, meal), 0, body, 1, 2)[-1]
    times = np.arange(0.0, DURATION + 1, PERIOD)
    return columns(
        times,
        insulin=commanded[::PERIOD],
        meal=announced.reshape(-1, PERIOD, count).mean(axis=1),
        G=random.normal(glucose[::PERIOD], conditions.noise),
        fault=(times[:, None] >= MEAL_TIME) & (blocked > 0),
    )


def generate(folder: Path) -> None:
    random = np.random.default_rng(1)
    write_tables(folder, calibration=healthy(199, random), healthy=healthy(200, random), faulty=faulty(random))
