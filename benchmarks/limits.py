"""Passes each stated limit, under a cap of 2 GB, and times the refusal: `python -m benchmarks.limits [WORD...]`.

The exit status is 1 if a limit is not refused by name, or takes more than 2 s of processor time.
Two cases are not held to that time: a live stream, which has to be read as far as the sample that passes the limit,
and a plan with too many weights, which also copies its model.
"""

import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import WORKBENCH, Cost, measure
from benchmarks.past_limits import CASES, COMMON, Case

CAP = 2 * 10**9
MOST_SECONDS = 2
REFUSALS = (2, 4)  # bad input, and evidence that fails its check


def refusal(case: Case) -> Cost:
    content = case.content()
    own = content if isinstance(content, dict) else dict.fromkeys(re.findall(r"past\.\w+", case.command), content)
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (COMMON | own).items():
            Path(folder, name).write_bytes(data)
        return measure(["/bin/sh", "-c", f"exec {shlex.join(WORKBENCH)} {case.command}"], Path(folder), CAP)


def main(words: Sequence[str]) -> int:
    print("| Limit | Status | CPU seconds | MB | Result |\n|---|---|---|---|---|")
    results = set()
    for name, case in CASES.items():
        if words and not any(word in name for word in words):
            continue
        cost = refusal(case)
        if cost.status not in REFUSALS or case.says not in cost.printed:
            result = "NOT REFUSED: " + " ".join(cost.printed.split())[-300:]
        else:
            result = "refused" if cost.cpu_seconds <= MOST_SECONDS or not case.timed else "SLOW"
        results.add(result)
        print(f"| {name} | {cost.status} | {cost.cpu_seconds:.2f} | {cost.megabytes:.0f} | {result} |", flush=True)
    return int(results != {"refused"})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
