"""Simulates the tour's data: radar returns with their true class, and approaches to an obstacle."""

from pathlib import Path

import numpy as np

from encoders.model import load_model
from encoders.network import Floats
from workbench.examples.linear import Columns, columns, write_tables

CLASSES = ("clutter", "pedestrian", "vehicle")
FEATURES = ("echo_db", "width_m", "height_m", "doppler_spread_mps")
FEATURE_MEAN, FEATURE_STD = np.array([0, 1, 1.2, 0.8]), np.array([10, 0.7, 0.6, 0.6])
_CENTRES = np.array([[-12, 0.7, 0.5, 0.4], [-6, 0.6, 1.7, 1.5], [10, 1.8, 1.5, 0.5]])
_SPREAD = np.array([7, 0.42, 0.42, 0.4])

STATE_MEAN, STATE_STD = np.array([100, 20]), np.array([50, 10])  # of the gap and the closing speed
PERIOD, DURATION = 0.1, 16  # s
DECELERATION = 8.0  # m/s^2 at full braking


def radar_returns(count: int, random: np.random.Generator) -> tuple[Floats, np.ndarray]:
    labels = random.choice(len(CLASSES), count, p=[0.5, 0.2, 0.3])
    return random.normal(_CENTRES[labels], _SPREAD).round(3), labels


def training_set() -> tuple[Floats, np.ndarray]:
    return radar_returns(6000, np.random.default_rng(0))


def approaches(count: int, controller: Path, random: np.random.Generator) -> Columns:
    model, times = load_model(controller), np.arange(0, DURATION, PERIOD).round(1)
    gap, closing = random.uniform(90, 130, count), random.uniform(14, 24, count)
    deceleration, log = DECELERATION * random.normal(1, 0.02, count), []
    for _ in times:
        brake = model.run((np.column_stack([gap, closing]) - STATE_MEAN) / STATE_STD)[:, 0]
        log.append((random.normal(gap, 0.05), random.normal(closing, 0.05), brake))
        gap = gap - PERIOD * (closing - PERIOD * deceleration * brake / 2)
        closing = closing - PERIOD * deceleration * brake
    gaps, speeds, brakes = np.transpose(log, (1, 0, 2))
    return columns(times, gap_m=gaps, closing_mps=speeds, brake=brakes)


def generate(folder: Path) -> None:
    random, controller = np.random.default_rng(1), folder / "controller.onnx"
    drawn = {"train": training_set(), "test": radar_returns(3000, random), "sample": radar_returns(100, random)}
    for name, (features, labels) in drawn.items():
        rows = np.column_stack([features, np.array(CLASSES)[labels]])
        np.savetxt(folder / f"{name}.csv", rows, "%s", ",", header=",".join([*FEATURES, "class"]), comments="")
    write_tables(folder, runs=approaches(6, controller, random), calibration=approaches(80, controller, random))
