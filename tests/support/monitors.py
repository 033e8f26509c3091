"""A small system to monitor: a noisy level, which the baseline smooths by averaging three samples."""

import numpy as np

import workbench
from tests.support.models import dense_model

WINDOW, PERIOD, NOISE = 3, 0.5, 0.1
SMOOTHER = dense_model([(np.eye(3), np.zeros(3)), (np.full((1, 3), 1 / 3), np.zeros(1))])
DESIGN = {"baseline": SMOOTHER, "inputs": ["level"], "outputs": ["smooth"], "truth": ["truth"], "estimates": True}
# |level - smooth|, from the three samples and the baseline's output.
DEVIATION = dense_model([(np.array([[0, 0, 1, -1], [0, 0, -1, 1]]), np.zeros(2)), (np.ones((1, 2)), np.zeros(1))])


def level_run(seed, samples=60):
    random = np.random.default_rng(seed)
    time = PERIOD * np.arange(samples)
    truth = 10 + np.sin(0.1 * time + random.uniform(0, 6))
    return {"time": time, "level": truth + random.uniform(-NOISE, NOISE, samples), "truth": truth}


def level_runs(first, count, samples=60):
    return [level_run(seed, samples) for seed in range(first, first + count)]


def as_lines(run):
    rows = zip(*run.values(), strict=True)
    return [",".join(run), *(",".join("" if np.isnan(cell) else repr(float(cell)) for cell in row) for row in rows)]


def deviation_monitor(path, **rule):
    """A monitor whose score is known in closed form, calibrated on 39 runs."""
    workbench.train_monitor(DESIGN | {"imported": {"path": DEVIATION, "gives": "score"}}, level_runs(0, 2), path)
    workbench.calibrate_monitor(path, level_runs(100, 39), **rule)
    return path


def deviations(run):
    level = run["level"]
    return np.abs(level[2:] - (level[2:] + level[1:-1] + level[:-2]) / 3)
