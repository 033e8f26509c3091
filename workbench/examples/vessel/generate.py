"""Writes the simulated logs of the vessel example. None of them trained or calibrated a model."""

from pathlib import Path

import numpy as np

from analyses.monitors.runs import sliding
from workbench.examples.linear import Columns, columns, write_tables
from workbench.examples.vessel.simulation import PERIOD, WINDOW, Signals, homing, survey

SAMPLES = 200


def log(*parts: Signals) -> Columns:
    """One table of these runs, which are equally long."""
    signals = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    return columns(PERIOD * np.arange(len(signals["x"])), **signals)


def healthy(runs: int, random: np.random.Generator) -> Columns:
    """Surveys, and one homing run in five."""
    return log(survey(runs - runs // 5, SAMPLES, random), homing(runs // 5, SAMPLES, random))


def generate(folder: Path) -> None:
    random = np.random.default_rng(2000)
    unseen, approach = healthy(150, random), log(homing(1, SAMPLES, random))
    fixes = sliding(np.column_stack([approach["x"], approach["y"]]), WINDOW)[:: SAMPLES // 10].reshape(-1, 2 * WINDOW)
    windows = {f"fix_{index}": values for index, values in enumerate(fixes.T)}
    write_tables(folder, unseen=unseen, homing=approach, windows=windows)
