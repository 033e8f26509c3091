"""Times `run` (first and unchanged), `recheck` and `diff` on plans of several sizes.

    python benchmarks/pipeline.py [--sizes 10 100 1000] [--plan PLAN.yaml]

Each generated plan asks its share of the tour's proofs, statistics and temporal formulas, with thresholds of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml


def timed(*words: object) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "workbench", *map(str, words)], capture_output=True, text=True)
    if done.returncode not in (0, 1, 3):
        raise SystemExit(done.stderr)
    return time.perf_counter() - start


def write_plan(tour: Path, size: int) -> Path:
    plan = yaml.safe_load((tour / "plan.yaml").read_text())
    plan["requirements"] = []
    for number in range(size):
        share = number / size
        checks = [
            {
                "property": {
                    "model": "controller",
                    "given": f"gap_m <= {10 + 10 * share} and closing_mps >= 10",
                    "then": "brake >= 0.8",
                }
            },
            {"equivalence": {"model": "compressed", "reference": "controller", "tolerance": 0.15 + share}},
            {"robustness": {"model": "detector", "data": "sample.csv", "radius": 0.005 + share / 100, "at_least": 0.8}},
            {
                "evaluation": {
                    "model": "detector",
                    "data": "test.csv",
                    "label": "class",
                    "require": f"ece <= {0.05 + share}",
                }
            },
            {"stl": {"formula": f"always (gap_m > {share})", "traces": "runs.csv"}},
        ]
        plan["requirements"].append({"id": f"R-{number}", "text": "A requirement.", **checks[number % len(checks)]})
    path = tour / f"plan-{size}.yaml"
    path.write_text(yaml.safe_dump(plan))
    return path


def measure(plan: Path, scratch: Path) -> None:
    first, second, cache = (scratch / f"{plan.stem}-{name}" for name in ("first", "second", "cache"))
    seconds = [timed("run", plan, "--out", out, "--cache", cache) for out in (first, second)]
    seconds += [timed("recheck", first), timed("diff", first, second)]
    records = json.loads((second / "evidence.json").read_text())["records"]
    reused = sum(bool(record["reused"]) for record in records)
    print(f"| {len(records)} | {reused} | " + " | ".join(f"{each:.1f} s" for each in seconds) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10, 100, 1000])
    parser.add_argument("--plan", type=Path, help="also time this plan")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print(f"demo: {timed('demo', '--out', scratch / 'demo'):.1f} s\n")
        print("| Requirements | Reused | First run | Unchanged | recheck | diff |\n|---|---|---|---|---|---|")
        for size in arguments.sizes:
            measure(write_plan(scratch / "demo/inputs", size), scratch)
        if arguments.plan:
            measure(arguments.plan, scratch)


if __name__ == "__main__":
    main()
