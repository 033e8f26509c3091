"""Times each formal kind of check on seeded networks, and prints a Markdown table.

python -m benchmarks.formal_checks [--timeout 5]

The times include checking the certificates, but not importing the libraries.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sklearn.neural_network import MLPRegressor

import workbench
from analyses.evidence import Record
from tests.support.models import dense_model, random_layers

BRAKING = Path(workbench.__file__).parent / "examples" / "braking"
Case = tuple[str, Callable[..., Record]]


def trained(inputs: int) -> Iterator[Case]:
    """A regression network that rises in its first input through training alone, not by the signs of its weights."""
    x = np.random.default_rng(inputs).uniform(-1, 1, (2000, inputs))
    y = x[:, 0] + 0.3 * np.tanh(2 * x[:, 0] + x[:, 1]) + 0.3 * np.sin(2 * x[:, 1:]).sum(axis=1)
    with warnings.catch_warnings(action="ignore"):
        fit = MLPRegressor(hidden_layer_sizes=(32, 32), learning_rate_init=0.01, max_iter=60, random_state=0).fit(x, y)
    layers = [(weights.T, bias) for weights, bias in zip(fit.coefs_, fit.intercepts_, strict=True)]
    model, half = dense_model(layers), dense_model([(weights.astype(np.float16), bias) for weights, bias in layers])
    domain, shape = {"X": [-1, 1]}, f"{inputs}-32-32-1"
    yield f"monotonic, {shape}", partial(workbench.monotonic, model, domain=domain, increasing_in="X_0")
    yield f"stability, {shape}", partial(workbench.stability, model, 0.01, 0.02 + 0.012 * inputs, domain=domain)
    yield f"equivalence to 16-bit weights, {shape}", partial(workbench.equivalence, model, half, 0.003, domain=domain)


def classifiers() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for widths, count, radius in (([4, 16, 16, 3], 200, 0.02), ([784, 64, 64, 10], 20, 0.0005)):
        model, data = dense_model(random_layers(rng, widths)), rng.random((count, widths[0]))
        name = f"robustness at {count} points, {'-'.join(map(str, widths))}"
        robustness = partial(workbench.robustness, model, data, radius, outputs="logits")
        yield name, partial(robustness, search_up_to=0)
        yield f"{name}, with each point's radius", robustness
        if widths[0] < 10:
            noise = partial(workbench.noise_tolerance, model, data, outputs="logits")
            yield name.replace("robustness", "noise tolerance"), noise


def _braking_loop(plan: dict[str, Any]) -> dict[str, Any]:
    return next(dict(each["closed_loop"]) for each in plan["requirements"] if each["id"] == "BRK-3")


def loops() -> Iterator[Case]:
    for name in ("plan", "weakened"):
        plan = yaml.safe_load((BRAKING / f"{name}.yaml").read_text())
        model, loop = plan["models"]["controller"], _braking_loop(plan)
        del loop["model"]
        yield (
            f"closed loop, 60 steps, {model['path']}",
            partial(workbench.closed_loop, model | {"path": BRAKING / model["path"]}, **loop),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=5.0)
    timeout = parser.parse_args().timeout
    cases = [*trained(2), *trained(4), *trained(6), *trained(8), *classifiers(), *loops()]
    cases[0][1]()
    print("| Check | Outcome | Basis | Subproblems | Seconds |\n|---|---|---|---|---|")
    for name, check in cases:
        start = time.perf_counter()
        record = check(timeout=timeout)
        seconds, subproblems = time.perf_counter() - start, record.details["subproblems"]
        print(f"| {name} | {record.outcome} | {record.basis} | {subproblems:,} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
