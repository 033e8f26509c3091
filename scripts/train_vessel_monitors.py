"""Trains and calibrates the monitors in workbench/examples/vessel on simulated data.

python -m scripts.train_vessel_monitors
"""

from pathlib import Path

import numpy as np

import workbench
from workbench.examples.linear import Columns
from workbench.examples.vessel.generate import healthy, log
from workbench.examples.vessel.simulation import survey

FOLDER = Path(__file__).parents[1] / "workbench" / "examples" / "vessel"
DESIGN = FOLDER / "design.yaml"
PRESETS = ("paper-2", "paper-10", "paper-autoencoder")
PRESET_EPOCHS = 20  # on each run; the paper has 200
ALPHA, SPAN = 0.035, 18  # a dropout of ten samples reaches 18 windows


def training_runs(random: np.random.Generator) -> Columns:
    """Once a quarter is held out, 24 runs with 27,312 windows remain: the paper has 24 with 27,306."""
    return log(survey(32, 1146, random))


def make(method: str, training: Columns, calibration: Columns, path: Path, seed: int) -> None:
    as_in_the_paper = {"context": [], "epochs": PRESET_EPOCHS} if method in PRESETS else {}
    name = method.replace("-", "_")
    workbench.train_monitor(DESIGN, training, path, seed=seed, method=method, name=name, **as_in_the_paper)
    workbench.calibrate_monitor(path, calibration, alpha=ALPHA, span=SPAN)


def main() -> None:
    random = np.random.default_rng(1001)
    training, calibration = training_runs(random), healthy(500, random)
    for method in ("forecaster", *PRESETS):
        make(method, training, calibration, FOLDER / f"{method}.zip", seed=0)
    # A plausible mistake: the logs that set the threshold are not healthy, since one fix in 50 is lost and reads -9999.
    lost = random.random(len(calibration["x"])) < 0.02
    faulty = calibration | {name: np.where(lost, -9999.0, calibration[name]) for name in ("x", "y")}
    workbench.calibrate_monitor(FOLDER / "forecaster.zip", faulty, FOLDER / "broken.zip", alpha=ALPHA, span=SPAN)


if __name__ == "__main__":
    main()
