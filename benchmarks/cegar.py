"""Compares `--method cegar` with the default on VNN-COMP suites, and prints a Markdown table.

python benchmarks/cegar.py SUITE... [--every 10] [--timeout 5]

An instance that is not decided counts at the time limit.
"""

import argparse
import csv
import time
from pathlib import Path

import workbench

METHODS = ("auto", "cegar")


def compare(suite: Path, every: int, timeout: float) -> str:
    instances = list(csv.reader((suite / "instances.csv").read_text().splitlines()))[::every]
    decided, seconds, on_merged = dict.fromkeys(METHODS, 0), dict.fromkeys(METHODS, 0.0), 0
    for model, spec, *_ in instances:
        outcomes = set()
        for method in METHODS:
            start = time.perf_counter()
            record = workbench.verify(suite / model, suite / spec, method=method, timeout=timeout)
            solved = record.outcome in ("holds", "violated")
            decided[method] += solved
            seconds[method] += time.perf_counter() - start if solved else timeout
            outcomes.add(record.outcome)
        on_merged += record.outcome == "holds" and "back to all" not in record.method
        if outcomes == {"holds", "violated"}:
            raise SystemExit(f"the methods contradict each other on {model}, {spec}")
    figures = " | ".join(f"{decided[method]} in {seconds[method]:.1f} s" for method in METHODS)
    return f"| {suite.name} | {len(instances)} | {figures} | {on_merged} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=10)
    parser.add_argument("--timeout", type=float, default=5.0)
    arguments = parser.parse_args()
    print("| Suite | Instances | Default | cegar | Proved on merged neurons |\n|---|---|---|---|---|")
    for suite in arguments.suites:
        print(compare(suite, arguments.every, arguments.timeout), flush=True)


if __name__ == "__main__":
    main()
