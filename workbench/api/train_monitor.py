"""Training of a run-time monitor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.evidence import Record
from analyses.monitors import storage
from analyses.monitors.design import Design
from analyses.monitors.training import outline, train
from specs.files import FilePath, read_bytes
from specs.plan.document import LARGEST_DOCUMENT, Places, parse_yaml, validate
from specs.plan.options import RunOptions
from workbench.api._logs import judged, read_logs


def train_monitor(
    design: FilePath | Mapping[str, Any],
    runs: Any,
    save: FilePath,
    *,
    seed: int = 0,
    time: str | None = None,
    run: str | None = None,
    time_unit: str | None = None,
    period: str | None = None,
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
    healthy = read_logs(runs, [*monitor.columns, *monitor.manifest.truth], Layout(time, run, time_unit, period), logs)
    monitor, finding = train(settings, monitor, healthy, context)
    storage.save(monitor, save)
    return judged(finding, context, logs)
