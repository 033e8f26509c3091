"""Measures certificates on VNN-COMP suites: their size, and what writing and checking them costs.

python benchmarks/certificates.py SUITE... [--every 3] [--timeout 10] [--marabou PROGRAM]

A suite is a folder with `instances.csv`. Where it has `expected.csv`, only instances whose verdict is `unsat` are run.
Times are CPU seconds on one thread. `solve` and `write` are the search without and with a certificate, in a warm
process. `check` and the memory are those of a whole `workbench check-proof` process, start-up and loading included.
"""

import argparse
import csv
import gzip
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from measure import WORKBENCH, measure

from analyses.engine.decision import Decision, Options
from analyses.engine.driver import decide
from analyses.engine.kernels import native
from encoders.problem import Problem, load_problem
from specs.errors import UnsupportedModel
from workbench.api.result_files import certificate_header

HEADING = "| Suite | Tried | Proved | Certified | Median KB | Largest KB | Solve | Write | Check | 3x + 1 s | Peak MB |"


@dataclass
class Result:
    solve: float
    write: float
    size: int = 0
    check: float = 0.0
    megabytes: float = 0.0
    certified: bool = False


def instances(suite: Path) -> Iterator[tuple[Path, Path]]:
    has_verdicts = (suite / "expected.csv").exists()
    with open(suite / ("expected.csv" if has_verdicts else "instances.csv"), newline="") as file:
        yield from (
            (suite / row[0], suite / row[1]) for row in csv.reader(file) if not has_verdicts or row[2] == "unsat"
        )


def timed(problem: Problem, options: Options) -> tuple[Decision, float]:
    network, start = problem.assembly.network, time.process_time()
    return decide(network, problem.query, lambda _: False, options), time.process_time() - start


def certify(model: Path, spec: Path, timeout: float, folder: Path) -> Result | None:
    """None where the engine finds no proof."""
    problem, options = load_problem(model, spec), Options(timeout=timeout, threads=1)
    try:
        timed(problem, replace(options, budget=1, branch=False, falsify=False))  # lays the network out for both runs
    except UnsupportedModel:
        return None
    plain, solve = timed(problem, options)
    if plain.status != "holds":
        return None
    written, write = timed(problem, replace(options, certify=True, timeout=10 * timeout))
    if written.certificate is None:
        return Result(solve, write)
    size = (folder / "proof").write_bytes(certificate_header(problem, "model").encode() + written.certificate)
    cost = measure([*WORKBENCH, "check-proof", str(model), str(spec), "proof"], folder)
    if cost.status:
        print(" ", cost.printed)
    return Result(solve, write, size, cost.cpu_seconds, cost.megabytes, cost.status == 0)


def marabou(program: str, model: Path, spec: Path, timeout: float, folder: Path) -> str:
    """It checks its proof in the same process and keeps it in memory, so there is no file to measure."""
    for source, name in ((model, "model.onnx"), (spec, "spec.vnnlib")):
        with (gzip.open if source.suffix == ".gz" else open)(source, "rb") as file, open(folder / name, "wb") as copy:
            shutil.copyfileobj(file, copy)
    words = [program, "model.onnx", "spec.vnnlib", "--verbosity", "0", "--timeout", f"{timeout:.0f}"]
    costs = {"alone": measure(words, folder), "with --prove-unsat": measure([*words, "--prove-unsat"], folder)}
    return "; ".join(
        f"Marabou {name}: {cost.cpu_seconds:.1f} s, {cost.megabytes:.0f} MB, {cost.printed.split()[-12:]}"
        for name, cost in costs.items()
    )


def summary(suite: Path, tried: int, results: list[Result]) -> str:
    sizes = [result.size / 1000 for result in results] or [0]
    totals = [sum(getattr(result, name) for result in results) for name in ("solve", "write", "check")]
    cells = [suite.name, tried, len(results), sum(result.certified for result in results)]
    cells += [f"{statistics.median(sizes):.1f}", f"{max(sizes):.1f}", *(f"{total:.2f}" for total in totals)]
    cells += [f"{3 * totals[0] + len(results):.1f}", f"{max((result.megabytes for result in results), default=0):.0f}"]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the instance to start from")
    parser.add_argument("--timeout", type=float, default=60, help="wall-clock seconds of search for an instance")
    parser.add_argument("--marabou", metavar="PROGRAM", help="also run this Marabou on each instance that is proved")
    arguments, table = parser.parse_args(), []
    native.load()
    with tempfile.TemporaryDirectory() as scratch:
        for suite in arguments.suites:
            chosen, results = list(instances(suite.resolve()))[arguments.first :: arguments.every], []
            for model, spec in chosen:
                result = certify(model, spec, arguments.timeout, Path(scratch))
                print(model.name, spec.name, result or "not proved", flush=True)
                results += [result] if result else []
                if result and arguments.marabou:
                    print(" ", marabou(arguments.marabou, model, spec, arguments.timeout, Path(scratch)), flush=True)
            table.append(summary(suite, len(chosen), results))
            print(table[-1], flush=True)
    print(HEADING, "|" + "---|" * (HEADING.count("|") - 1), *table, sep="\n")


if __name__ == "__main__":
    main()
