"""Reads the runs that a caller gives to train or calibrate a monitor."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.evidence import Record
from analyses.judging.finding import Finding
from analyses.judging.judge import judge
from analyses.monitors.checks.base import RunSettings, load_runs
from analyses.monitors.runs import Run
from specs.files import file_sha256
from specs.plan.document import Places, validate


def read_logs(runs: Any, columns: Sequence[str], layout: Layout, context: Context) -> list[Run]:
    return load_runs(validate(RunSettings, {"runs": runs, **asdict(layout)}, Places()), context, columns)


def judged(finding: Finding, *contexts: Context) -> Record:
    """The record, with the files that these contexts read and what they bound."""
    record = judge(finding)
    for context in contexts:
        record.hashes |= {name: file_sha256(path) for name, path in context.used.items()}
        record.bound |= context.bound
    return record
