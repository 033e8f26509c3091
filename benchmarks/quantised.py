"""Verdicts on small random quantised networks, against running every input on onnxruntime.

usage: python -m benchmarks.quantised [NETWORKS]

Each network gets four queries: half a step either side of its least and of its greatest output on a box. The box
reaches past the calibrated range for some, and every other has weights of 8 bits, which some kernels saturate on.
Falsification is off, and each proof is certified. Exit status 1 on a wrong verdict.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx import numpy_helper

import workbench
from tests.support.quantised import STATIC, compressed, perceptron, runs
from tests.support.vnnlib import spec_text

MOST_POINTS = 10_000


def queries(seed: int, certificate: Path) -> Iterator[tuple[str, str, str]]:
    """For each: the form of quantisation, the true outcome and the workbench's."""
    random, form = np.random.default_rng(seed), list(STATIC)[seed % len(STATIC)]
    count, hidden = int(random.integers(1, 5)), random.integers(4, 17, random.integers(1, 4)).tolist()
    model = compressed(perceptron(seed, [count, *hidden, 1]), form, whole_range=seed % 2 == 1)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    step, half = float(stored["x_scale"]), float(stored["y_scale"]) / 2
    side, first = min(int(MOST_POINTS ** (1 / count)), 100), (random.uniform(-1.2, 0.9, count) / step).round()
    outputs = runs(model, step * (first + np.array(list(product(range(side), repeat=count)))), together=True)
    box = [(step * k, step * (k + side - 1)) for k in first.tolist()]
    for operator, sign, extreme in (("<=", -1, outputs.min()), (">=", 1, outputs.max())):
        for beyond, truth in ((1, "holds"), (-1, "violated")):
            spec = spec_text(box, 1, f"({operator} Y_0 {extreme + beyond * sign * half:.12f})")
            yield form, truth, workbench.verify(model, spec, falsify=False, certificate=certificate, timeout=10).outcome


def main(networks: int) -> bool:
    tally: Counter[str] = Counter()
    with TemporaryDirectory() as folder:
        for seed in range(networks):
            for form, truth, outcome in queries(seed, Path(folder, "proof")):
                judged = "agree" if outcome == truth else "open" if outcome == "inconclusive" else "wrong"
                tally[judged] += 1
                if judged != "agree":
                    print(f"seed {seed}, {form}: {outcome}, and by enumeration {truth}", flush=True)
    print(dict(tally))
    return bool(tally["wrong"])


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 45))
