"""Writes the simulated logs of the vessel example. The bundled models have seen none of them."""

from pathlib import Path

import numpy as np

from analyses.monitors.runs import sliding
from specs.files import file_sha256
from workbench.examples.linear import Columns, columns, write_tables
from workbench.examples.vessel.simulation import PERIOD, WINDOW, Signals, homing, survey
from workbench.pipeline.identity import fingerprint
from workbench.pipeline.plan import load_plan

SAMPLES = 200
# A waiver's fingerprint covers the files, so it can be written only once the logs exist.
WAIVER = """\
waivers:
  - requirement: MON-11
    reason: This monitor is broken on purpose, to show a counterexample.
    approver: V&V engineer (an example)
    expires: 2099-12-31
    hashes: '{}'
"""


def log(*parts: Signals) -> Columns:
    """One table of these runs, which are equally long."""
    signals = {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
    return columns(PERIOD * np.arange(len(signals["x"]), dtype=np.float64), **signals)


def healthy(runs: int, random: np.random.Generator) -> Columns:
    """Surveys, and one homing run in five."""
    return log(survey(runs - runs // 5, SAMPLES, random), homing(runs // 5, SAMPLES, random))


def generate(folder: Path) -> None:
    random = np.random.default_rng(2000)
    unseen, approach = healthy(150, random), log(homing(1, SAMPLES, random))
    fixes = sliding(np.column_stack([approach["x"], approach["y"]]), WINDOW)[:: SAMPLES // 10].reshape(-1, 2 * WINDOW)
    windows = {f"fix_{index}": values for index, values in enumerate(fixes.T)}
    write_tables(folder, unseen=unseen, homing=approach, windows=windows)
    hashes = {name: file_sha256(folder / name) for name in ("tracker.onnx", "broken.zip", "unseen.csv")}
    [broken] = (check for check in load_plan(folder / "plan.yaml").checks if check.id == "MON-11")
    with open(folder / "plan.yaml", "a", encoding="utf-8") as plan:
        plan.write(WAIVER.format(fingerprint(broken, "violated", hashes)))
