"""Times every command and function at three sizes: `python -m benchmarks.everything [--cpu] [NAME...]`."""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import WORKBENCH, measure
from benchmarks.planned import FORMULA
from benchmarks.workloads import COMMANDS, FUNCTIONS, SIZES, write_inputs

HEAD = "| Job | Sizes | Start-up | Small | Usual | Ten times | Peak MB |\n|---|---|---|---|---|---|---|"
ANSWERED = (0, 1)  # an inconclusive or failed run would time something else


def _cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def call(name: str, cpu: bool) -> None:
    """Print the times of a first call, and of one at each size. Each function has a process of its own."""
    unit, function = FUNCTIONS[name]
    clock = _cpu_seconds if cpu else time.perf_counter
    sizes, seconds = list(enumerate(SIZES[unit])), []
    for level, size in [*sizes[:2], *sizes]:  # a larger input may load more libraries
        os.chdir(f"../{level}")
        start = clock()
        result = function(size)
        seconds.append(clock() - start)
        for record in result if isinstance(result, list) else [result]:
            if getattr(record, "outcome", None) == "error":
                sys.exit(record.reason)
    print(json.dumps([seconds[0], *seconds[-len(sizes) :]]))


def row(job: str, unit: str, start_up: float | None, seconds: Sequence[float], megabytes: float) -> str:
    sizes = f"{' / '.join(f'{size:,}' for size in SIZES[unit])} {unit}" if unit else ""
    times = ["" if value is None else f"{value:.3f}" for value in (start_up, *seconds, None, None)[:4]]
    return f"| `{job}` | {sizes} | {' | '.join(times)} | {megabytes:.0f} |"


def commands(root: Path, names: Sequence[str], cpu: bool) -> Iterator[str]:
    for command, unit in COMMANDS.items():
        words = shlex.split(command)
        if names and not {words[0], *(word.removesuffix(".yaml") for word in words[1:2])} & {*names}:
            continue
        job = "workbench " + command.replace(FORMULA, "FORMULA").partition(" --out ")[0]
        folders = [root / str(level) for level in range(len(SIZES[unit]))]
        tries = [[measure([*WORKBENCH, *words], folder) for _ in range(2)] for folder in folders]  # one may compile
        costs = [min(each, key=lambda cost: (cost.status not in ANSWERED, cost.seconds)) for each in tries]
        if failed := [cost for cost in costs if cost.status not in ANSWERED]:
            yield f"| `{job}` | failed: {failed[0].printed[-300:]!r} |"
        else:
            seconds = [cost.cpu_seconds if cpu else cost.seconds for cost in costs]
            yield row(job, unit, None, seconds, costs[-1].megabytes)


def functions(root: Path, names: Sequence[str], cpu: bool) -> Iterator[str]:
    for name, (unit, _) in FUNCTIONS.items():
        if names and not {*name.split()} & {*names}:
            continue
        cost = measure([sys.executable, "-c", f"from {__spec__.name} import call; call({name!r}, {cpu})"], root / "0")
        if cost.status:
            yield f"| `{name}()` | failed: {cost.printed[-300:]!r} |"
        else:
            first, *seconds = json.loads(cost.printed.splitlines()[0])
            yield row(f"{name}()", unit, first - seconds[0], seconds, cost.megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these; some read what `verify`, `run` or `conformance` wrote")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a machine that is busy")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory() as scratch:
        for level in range(3):
            (folder := Path(scratch, str(level))).mkdir()
            write_inputs(folder, level)
        if not arguments.names:
            measure([*WORKBENCH, "demo"], Path(scratch))  # so that the kernels are compiled
        print(HEAD)
        for jobs in (commands, functions):
            for line in jobs(Path(scratch), arguments.names, arguments.cpu):
                print(line, flush=True)


if __name__ == "__main__":
    main()
