"""Times the calibration measures on simulated probabilities, beside torchmetrics if its Python is given.

python benchmarks/calibration.py [--rows 1000000] [--classes 10] [--peer /path/to/python]
"""

import argparse
import resource
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

import workbench
from analyses.evaluation.calibration import add_calibration
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Classified

REPEATS = 15
PEER = f"""
import sys, timeit, numpy, torch
from torchmetrics.functional.classification import multiclass_calibration_error
p, y = (torch.from_numpy(array) for array in numpy.load(sys.argv[1]).values())
run = lambda: float(multiclass_calibration_error(p, y, p.shape[1], n_bins=15))
print(run(), min(timeit.repeat(run, number=1, repeat={REPEATS})))
"""


def simulate(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """An overconfident classifier."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.standard_normal((rows, classes), dtype=np.float32)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = np.exp(1.5 * logits)
    return scores / scores.sum(axis=1, keepdims=True), labels


def time_alone(probabilities: np.ndarray, labels: np.ndarray, peer: str | None) -> None:
    seconds = min(timeit.repeat(lambda: workbench.calibration_error(probabilities, labels), number=1, repeat=REPEATS))
    value = workbench.calibration_error(probabilities, labels)
    print(f"ECE alone, {probabilities.dtype}: {value:.6f} in {seconds:.4f} s")
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "data.npz"), probabilities, labels)
            value, theirs = map(float, subprocess.check_output([peer, "-c", PEER, path], text=True).split())
        print(f"  torchmetrics: {value:.6f} in {theirs:.4f} s, {theirs / seconds:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--peer", help="a Python that has torchmetrics")
    arguments = parser.parse_args()
    probabilities, labels = simulate(arguments.rows, arguments.classes)
    for element_type in (np.float32, np.float64):
        time_alone(probabilities.astype(element_type), labels, arguments.peer)

    names = [str(at) for at in range(arguments.classes)]
    jobs = {
        "all calibration measures with intervals": lambda: add_calibration(
            Figures(), Classified.of(probabilities.astype(np.float64), truth=labels, classes=names)
        ),
        "all of `evaluate`": lambda: workbench.evaluate({"label": labels, "probabilities": probabilities}),
    }
    for name, job in jobs.items():
        seconds = timeit.timeit(job, number=1)
        print(f"{name}: {seconds:.2f} s, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
