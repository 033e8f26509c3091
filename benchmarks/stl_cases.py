"""Runs a file of STL cases, offline and as a stream: python benchmarks/stl_cases.py CASES.json

The file is a list of objects with `formula`, `trace` (columns by name; null is a missing value), `outcome` (`error`
for input that must be refused) and `robustness` (null: not checked).
"""

import io
import json
import math
import sys
from pathlib import Path
from typing import Any

import workbench
from specs.errors import InputError


def is_right(case: dict[str, Any], trace: Any) -> bool:
    try:
        record = workbench.stl(case["formula"], trace)
    except InputError:
        return bool(case["outcome"] == "error")
    found = record.values.get("robustness", math.nan)
    return record.outcome == case["outcome"] and (case["robustness"] is None or math.isclose(found, case["robustness"]))


def as_stream(trace: dict[str, list[float | None]]) -> io.BytesIO:
    rows = (dict(zip(trace, row, strict=True)) for row in zip(*trace.values(), strict=True))
    return io.BytesIO("\n".join(map(json.dumps, rows)).encode())


def main(path: str) -> int:
    cases = json.loads(Path(path).read_text(encoding="utf-8"))
    wrong = [case for case in cases if not (is_right(case, case["trace"]) and is_right(case, as_stream(case["trace"])))]
    for case in wrong:
        print("wrong:", json.dumps(case))
    print(f"{len(cases) - len(wrong)} of {len(cases)} cases right, offline and as a stream")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
