"""Reads the runs that a caller gives to train or calibrate a monitor."""

from collections.abc import Sequence
from typing import Any

from analyses.context import Context
from analyses.monitors.checks.base import RunSettings, load_runs
from analyses.monitors.runs import Run
from specs.files import file_sha256
from specs.plan.document import Places, validate


def read_logs(runs: Any, columns: Sequence[str], time: str | None, run: str | None, context: Context) -> list[Run]:
    return load_runs(validate(RunSettings, {"runs": runs, "time": time, "run": run}, Places()), context, columns)


def hashes(context: Context) -> dict[str, str]:
    return {name: file_sha256(path) for name, path in context.used.items()}
