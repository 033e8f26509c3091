"""Times STL on simulated samples in memory: python benchmarks/stl.py [--sentil PYTHON] [--samples N] [--no-rtamt]

PYTHON is an interpreter that has sentil and NumPy. Each tool runs in a process of its own, and its best time counts.
Stock rtamt runs on a shorter trace, and its time is scaled up.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# Each formula, and the number of samples that stock rtamt gets.
FORMULAS = {
    "always((x>=0) -> eventually[0,100](y>=1))": 50_000,
    "always((x>=-50) until[0,50] (y>=1))": 3_000,
    "always((x>=0) -> eventually[0,100000](y>=1))": 0,
    "always((x>=0) -> eventually[0,5](y>=1))": 0,
}
Data = dict[str, Any]


def simulated(samples: int) -> Data:
    """The last sample meets every response, so that tools which treat the trace's end differently still agree."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=samples), np.append(rng.normal(1, size=samples - 1), 9.0)
    return {"time": np.arange(float(samples)), "x": x, "y": y}


def ours(formula: str, data: Data) -> dict[str, Callable[[], float]]:
    import workbench

    return {"workbench": lambda: workbench.stl(formula, data).values["robustness"]}


def sentil(formula: str, data: Data) -> dict[str, Callable[[], float]]:
    from sentil import Formula, Trace

    def build() -> Any:
        return Trace(data["time"], {"x": data["x"], "y": data["y"]})

    parsed, trace = Formula.parse(formula), build()
    return {"sentil": lambda: parsed.robustness(trace), "sentil, with its trace": lambda: parsed.robustness(build())}


def stock(formula: str, data: Data) -> dict[str, Callable[[], float]]:
    import rtamt

    spec = rtamt.StlDiscreteTimeOfflineSpecification()
    for name in "xy":
        spec.declare_var(name, "float")
    spec.spec = formula
    spec.parse()
    lists = {name: values.tolist() for name, values in data.items()}
    return {"stock rtamt": lambda: spec.evaluate(lists)[0][1]}


def measure(tool: str, formula: str, samples: int) -> None:
    results = {}
    for label, call in {"ours": ours, "sentil": sentil, "stock": stock}[tool](formula, simulated(samples)).items():
        seconds = []
        for _ in range(2 if tool == "stock" else 6):
            start = time.perf_counter()
            robustness = call()
            seconds.append(time.perf_counter() - start)
        results[label] = min(seconds), robustness, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps(results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentil", metavar="PYTHON")
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--no-rtamt", action="store_true")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], arguments.measure[1], arguments.samples)
        return
    for formula, short in FORMULAS.items():
        print(formula)
        tools = [("ours", sys.executable, arguments.samples), ("sentil", arguments.sentil, arguments.samples)]
        for tool, python, samples in [*tools, ("stock", sys.executable, 0 if arguments.no_rtamt else short)]:
            if not python or not samples:
                continue
            command = [python, __file__, "--samples", str(samples), "--measure", tool, formula]
            for label, (seconds, robustness, peak) in json.loads(subprocess.check_output(command)).items():
                scaled = seconds * arguments.samples / samples
                print(f"  {label:<24}{scaled:9.3f} s {peak:6.0f} MB   robustness {robustness:.6f} on {samples:,}")


if __name__ == "__main__":
    main()
