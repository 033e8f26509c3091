"""Times the workbench beside other verifiers on VNN-COMP suites, and prints a Markdown table.

    python benchmarks/verifiers.py REFEREE.py SUITE... --logs DIR --peer vibecheck=PROGRAM --peer marabou=PROGRAM

The referee runs one process an instance and judges each answer. Its logs stay in DIR, and an instance list that is
already logged there is not run again. Instances that a tool did not solve count at their time limit.
"""

import argparse
import csv
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKBENCH = str(Path(sys.executable).with_name("workbench"))
PEERS = {
    "vibecheck": [
        "--command",
        "PROGRAM --net {onnx} --spec {vnnlib} --timeout {timeout} --device cpu --results-file {out}",
    ],
    "marabou": [
        "--no-witness",
        "--command",
        'sh -c "PROGRAM {onnx} {vnnlib} --timeout {timeout} --verbosity 0 --snc --num-workers 2'
        " | grep -m1 -xE 'sat|unsat' > {out}\"",
    ],
}

Runs = dict[tuple[str, str], tuple[str, float]]  # (model, spec): (outcome, seconds)


def refereed(arguments: argparse.Namespace, suite: Path, tool: str, options: list[str]) -> Runs:
    log = arguments.logs / f"{tool}-{suite.name}.csv"
    if not log.exists():
        partial = log.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        limits = ["--cap", str(arguments.cap), "--every", str(arguments.every), "--log", str(partial)]
        subprocess.run([sys.executable, arguments.referee, suite, *limits, *options], stdout=sys.stderr, check=False)
        partial.rename(log)
    return {(row[1], row[2]): (row[4], float(row[5])) for row in csv.reader(log.read_text().splitlines())}


def in_one_batch(arguments: argparse.Namespace, suite: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.csv")
        command = [WORKBENCH, "batch", suite / "instances.csv", "--results", results, *shlex.split(arguments.options)]
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - start
        verdicts = {(row[0], row[1]): row[2] for row in csv.reader(results.read_text().splitlines())}
    expected = csv.DictReader((suite / "expected.csv").read_text().splitlines())
    right = sum(verdicts.get((row["onnx"], row["vnnlib"])) == row["verdict"] for row in expected)
    return f"{right} right, {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def summary(runs: Runs, limits: dict[tuple[str, str], float]) -> str:
    outcomes = [outcome for outcome, _ in runs.values()]
    charged = [seconds if outcome == "solved" else limits[key] for key, (outcome, seconds) in runs.items()]
    wrong = f", {outcomes.count('wrong')} WRONG" if "wrong" in outcomes else ""
    return f"{outcomes.count('solved')}/{len(runs)}{wrong}, {sum(charged):.0f} s, {statistics.median(charged):.2f} s"


def solved_among(ours: Runs, theirs: Runs) -> str:
    return str(sum(ours.get(key, ("",))[0] == "solved" for key in theirs))


def ratio(ours: Runs, theirs: Runs) -> str:
    both = [key for key in theirs if theirs[key][0] == ours.get(key, ("",))[0] == "solved"]
    return f"{sum(theirs[key][1] for key in both) / sum(ours[key][1] for key in both):.1f}x" if both else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("referee", type=Path)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PROGRAM", help=", ".join(PEERS))
    parser.add_argument("--options", default="", help="for the workbench, such as '--arithmetic real'")
    parser.add_argument("--cap", type=int, default=30)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--batch", action="store_true", help="also run each suite as one `workbench batch`")
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    peers = dict(peer.split("=", 1) for peer in arguments.peer)
    verify = f"{WORKBENCH} verify {{onnx}} {{vnnlib}} --timeout {{timeout}} --result-file {{out}} {arguments.options}"

    columns = ["Suite", "Workbench", *["In one batch"] * arguments.batch]
    columns += [column for name in peers for column in (name, "Workbench on those", "Faster where both solve")]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for suite in arguments.suites:
        instances = csv.reader((suite / "instances.csv").read_text().splitlines())
        limits = {(model, spec): min(float(limit), arguments.cap) for model, spec, limit in instances}
        ours = refereed(arguments, suite, "workbench" + arguments.options.replace(" ", ""), ["--command", verify])
        cells = [suite.name, summary(ours, limits), *([in_one_batch(arguments, suite)] if arguments.batch else [])]
        for name, program in peers.items():
            theirs = refereed(arguments, suite, name, [word.replace("PROGRAM", program) for word in PEERS[name]])
            cells += [summary(theirs, limits), solved_among(ours, theirs), ratio(ours, theirs)]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
