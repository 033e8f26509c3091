"""Two runs at once into one folder and one cache, each killed at a random moment: python -m benchmarks.crashes

Their plans are the same, and so are their files' names, but only one has a trace that meets the requirement. After each
trial the folder must hold a whole bundle that rechecks, and later runs on the same cache must give the right results.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import workbench

PLAN = """requirements:
  - {id: first, text: The gap is positive., stl: {formula: always (gap > 0), traces: trace.csv}}
  - {id: second, text: The gap is wide., stl: {formula: always (gap > 2), traces: trace.csv}}
"""
STATUS = {"good": 0, "bad": 1}


def write_projects(folder: Path, trial: int) -> None:
    """New simulated traces for each trial, so that its results are not in the cache yet."""
    for name, gap in (("good", 5), ("bad", 1)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "plan.yaml").write_text(PLAN)
        (folder / name / "trace.csv").write_text(f"time,gap\n0,{10 + trial}\n1,{gap}\n")


def start(folder: Path, name: str) -> subprocess.Popen[bytes]:
    words = ["run", f"{name}/plan.yaml", "--out", "evidence", "--cache", "cache", "--jobs", "1"]
    command = [sys.executable, "-m", "workbench", *words]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def race(folder: Path, delays: dict[str, float]) -> int:
    """Gives the number of runs that were killed before they ended."""
    started, runs = time.monotonic(), {name: start(folder, name) for name in delays}
    for name in sorted(delays, key=delays.__getitem__):
        with suppress(subprocess.TimeoutExpired):
            status = runs[name].wait(max(0, started + delays[name] - time.monotonic()))
            assert status == STATUS[name], f"the run of the {name} trace exited with {status}"
        runs[name].kill()
    return sum(run.wait() < 0 for run in runs.values())


def check_survivor(folder: Path, earlier: bytes) -> str:
    """Gives whose bundle the folder holds."""
    out = folder / "evidence"
    trace = (out / "inputs/trace.csv").read_bytes()
    traces = {(folder / name / "trace.csv").read_bytes(): name for name in STATUS} | {earlier: "earlier"}
    expected = 0 if trace.endswith(b",5\n") else 1
    assert json.loads((out / "evidence.json").read_text())["decision"]["exit_status"] == expected, "a wrong result"
    rechecked = workbench.recheck(out, against=out / "inputs/plan.yaml", jobs=1)  # it may be stale
    assert rechecked.exit_status == expected, "the surviving bundle does not recheck"
    return traces[trace]


def check_later_runs(folder: Path) -> None:
    for name, status in STATUS.items():
        run = workbench.run(folder / name / "plan.yaml", folder / "evidence", cache=folder / "cache", jobs=1)
        assert run.exit_status == status, f"a later run of the {name} trace gave {run.exit_status}"
    assert not [*folder.glob(".*"), *folder.glob("evidence/STALE")], "a killed run's files were not cleared"


def trials(folder: Path, count: int, seed: int) -> Counter[tuple[int, str]]:
    """How often so many runs were killed, and whose bundle survived."""
    generator, tally = random.Random(seed), Counter[tuple[int, str]]()
    write_projects(folder, 0)
    started = time.monotonic()
    race(folder, dict.fromkeys(STATUS, 600.0))
    seconds = time.monotonic() - started
    for trial in range(1, count + 1):
        earlier = (folder / "evidence/inputs/trace.csv").read_bytes()
        write_projects(folder, trial)
        # Mostly near the end, where a run writes: its start is all imports.
        killed = race(folder, {name: seconds * generator.triangular(0.1, 1.2, 0.9) for name in STATUS})
        tally[killed, check_survivor(folder, earlier)] += 1
        check_later_runs(folder)
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tally = trials(Path(folder), arguments.trials, arguments.seed)
    print("| Runs killed | Surviving bundle | Trials |\n|---|---|---|")
    for (killed, survivor), count in sorted(tally.items()):
        print(f"| {killed} | {survivor} | {count} |")
    print(f"All {tally.total()} surviving bundles rechecked, and every later run gave the right result.")


if __name__ == "__main__":
    main()
