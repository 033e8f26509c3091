"""Training of a run-time monitor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analyses.context import Context
from analyses.evidence import Record
from analyses.monitors import storage
from analyses.monitors.design import Design
from analyses.monitors.training import needed_columns, outline, train
from specs.files import FilePath, read_bytes
from specs.plan.document import LARGEST_DOCUMENT, Places, parse_yaml, validate
from specs.plan.options import RunOptions
from workbench.api._logs import hashes, read_logs


def train_monitor(
    design: FilePath | Mapping[str, Any],
    runs: Any,
    save: FilePath,
    *,
    seed: int = 0,
    time: str | None = None,
    run: str | None = None,
    **changes: Any,
) -> Record:
    """Learn a monitor from healthy runs, or import one, and write it to `save`. It has no thresholds yet.

    `design` is a YAML file or a mapping, and `changes` replace its keys. Runs are paths, patterns, folders, data
    frames, mappings of name to array, or lists of these.
    """
    storage.require_replaceable(save)
    if isinstance(design, Mapping):
        data, places, folder = dict(design), Places(), Path()
    else:
        data, places = parse_yaml(read_bytes(design, LARGEST_DOCUMENT), design)
        folder = Path(design).parent
    settings = validate(Design, data | changes if isinstance(data, dict) else data, places)
    context = Context(options=validate(RunOptions, {"seed": seed}, Places()), folder=folder, places=places)
    monitor, logs = outline(settings, context), Context()
    monitor, record = train(settings, monitor, read_logs(runs, needed_columns(monitor), time, run, logs), context)
    storage.save(monitor, save)
    record.hashes = hashes(context) | hashes(logs)
    return record
