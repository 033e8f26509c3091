"""Simulates PID pitch control, with and without a trim system that acts on a wrong angle of attack."""

from pathlib import Path

import numpy as np

from workbench.examples.linear import Columns, Plant, columns, varied, write_tables

NOMINAL = (-0.313, 56.7, 0.232, -0.0139, -0.426, 0.0203, 56.7)  # c_aa, c_aq, c_ad, c_qa, c_qq, c_qd, c_tq
PERIOD, DURATION, FILTER = 0.05, 20, 0.15  # s
PROPORTIONAL, INTEGRAL, DERIVATIVE = 5.1852, 1.74, 2.98
LIMIT, NOISE = 0.436, 0.002  # rad
VARIATION = 0.02
TRIM_GAIN = -0.25  # elevator offset for each radian of error in the angle of attack
FAULTS = (  # set point (rad) and its time (s), error in the angle of attack (rad) and its time (s)
    (0.2, 0, 0.6, 5),
    (0.5, 5, 0.2, 7),
    (0.4, 2, 0.4, 10),
    (0.8, 5, 0.4, 5),
    (0.1, 5, 0.6, 5),
    (0.1, 7, 0.6, 5),
    (0.1, 9, 0.7, 2),
    (0.4, 9, 0.9, 2),
    (0.1, 10, 0.6, 10),
    (0.3, 1, 0.3, 10),
)


def healthy(count: int, random: np.random.Generator) -> Columns:
    flights = [random.uniform(0.1, 0.8, count), random.uniform(0, 10, count), np.zeros(count), np.zeros(count)]
    return _simulate(np.array(flights), random, log_trim=False)


def faulty(random: np.random.Generator, repeats: int = 1, *, log_trim: bool = False) -> Columns:
    """With `log_trim` the log has the true elevator angle. The airframe then conforms, so nothing can be detected."""
    return _simulate(np.array(FAULTS * repeats).T, random, log_trim=log_trim)


def _simulate(flights: np.ndarray, random: np.random.Generator, *, log_trim: bool) -> Columns:
    set_point, set_time, sensor_error, error_time = flights
    count = len(set_point)
    aa, aq, ad, qa, qq, qd, tq = varied(NOMINAL, count, VARIATION, random)
    airframe = Plant([[aa, aq, 0, ad], [qa, qq, 0, qd], [0, tq, 0, 0]], PERIOD, np.zeros((3, count)))
    times = np.linspace(0, DURATION, round(DURATION / PERIOD) + 1)
    trims = TRIM_GAIN * sensor_error * (times[:, None] >= error_time)
    integral, filtered = np.zeros(count), np.zeros(count)
    pitches, elevators = [], []
    for time, trim in zip(times, trims, strict=True):
        pitch = random.normal(airframe.state[2], NOISE)
        error = set_point * (time >= set_time) - pitch
        slope = (error - filtered) / FILTER
        wanted = PROPORTIONAL * error + INTEGRAL * integral + DERIVATIVE * slope
        command = np.clip(wanted, -LIMIT, LIMIT)
        integral += PERIOD * error * (command == wanted)  # no wind-up at the limit
        filtered += PERIOD * slope
        pitches.append(pitch)
        elevators.append(command + trim * log_trim)
        airframe.advance(command + trim)
    return columns(times, elevator=elevators, theta=pitches, fault=trims != 0)


def generate(folder: Path) -> None:
    random = np.random.default_rng(1)
    write_tables(
        folder,
        calibration=healthy(199, random),
        healthy=healthy(100, random),
        faulty=faulty(random),
        faulty_logged=faulty(random, log_trim=True),
    )
