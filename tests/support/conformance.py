"""A damped spring that is small enough to calibrate in milliseconds."""

import numpy as np
from scipy.signal import lsim

SPRING = {
    "equations": {"dx/dt": "v", "dv/dt": "(force - k*x - c*v) / mass"},
    "coefficients": {"k": 4.0, "c": 0.6},
    "constants": {"mass": 2.0},
    "inputs": ["force"],
    "observed": ["x"],
    "noise": {"x": 0.01},
    "variation": {"k": 0.02, "c": 0.02},
    "window": 4,
    "stride": 4,
    "time_unit": "s",
}
SAMPLES, PERIOD = 61, 0.2


def spring_run(seed, k=4.0, c=0.6, *, noise=0.01, variation=0.02, push=1.0, samples=SAMPLES):
    random = np.random.default_rng(seed)
    k, c = np.array([k, c]) * np.exp(random.normal(0, variation, 2))
    times = PERIOD * np.arange(samples)
    force = push * np.repeat(random.normal(0, 2, samples // 5 + 1), 5)[:samples]
    x = lsim(([[0, 1], [-k / 2, -c / 2]], [[0], [0.5]], [[1, 0]], [[0]]), force, times, interp=False)[1]
    return {"time": times, "force": force, "x": random.normal(x, noise)}


def stacked(runs):
    table = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    return table | {"run": np.repeat(np.arange(len(runs)), [len(run["time"]) for run in runs])}


def as_csv(table):
    rows = zip(*(np.asarray(column).tolist() for column in table.values()), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [table, *rows])
