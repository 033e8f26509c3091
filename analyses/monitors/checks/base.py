"""What every check of a monitor starts from."""

import re
from collections.abc import Sequence
from dataclasses import replace

from analyses.binding.logs import Layout, Needs
from analyses.binding.model import BoundModel
from analyses.binding.quantities import Quantities
from analyses.context import Context
from analyses.monitors.monitor import Monitor
from analyses.monitors.runs import Run, read_runs
from analyses.monitors.storage import load
from specs.errors import InputError
from specs.files import FilePath
from specs.plan.settings import BaseSettings, File, Files
from specs.tables.names import fold

MOST_LISTED = 20


class RunSettings(BaseSettings):
    runs: Files
    """Logs that the monitor was not trained on."""
    time: str | None = None
    """The time column, if its name is not a usual one."""
    run: str | None = None
    """The column that tells the runs of one file apart."""
    time_unit: str | None = None
    """The unit of the time column, if its name does not say: s, ms, us, ns, min, h or d."""
    period: str | None = None
    """The time between rows, for logs without a time column."""

    @property
    def layout(self) -> Layout:
        return Layout(self.time, self.run, self.time_unit, self.period)


class MonitorSettings(RunSettings):
    monitor: File
    """A calibrated monitor file."""
    model: str | None = None
    """The plan's model that the monitor watches. Needed if the plan has several."""


def calibrated(path: FilePath) -> Monitor:
    monitor = load(path)
    if monitor.manifest.calibration is None:
        raise InputError("the monitor has no thresholds; set them with `workbench monitor calibrate`", path)
    return monitor


def load_monitor(settings: MonitorSettings, context: Context) -> Monitor:
    """The monitor carries its own copy of the baseline, so evidence about it must not outlive the plan's model."""
    if settings.monitor.content is not None:
        raise context.error("expected the path of a monitor file", "monitor")
    monitor = calibrated(context.source(settings.monitor))
    detectors = [detector.name for detector in monitor.detectors]
    context.bind(
        "monitor", detectors=detectors[:MOST_LISTED], window=monitor.window, columns=monitor.columns[:MOST_LISTED]
    )
    if context.models or settings.model:
        shipped, baseline = BoundModel.of(context, settings.model), monitor.baseline
        if shipped.onnx.proto != baseline.onnx.proto:
            raise context.error(f"the monitor was made for another model than '{shipped.name}'", "monitor")
        declared = context.models[shipped.name]
        pairs = [(shipped.inputs, baseline.subject.inputs)] if declared.inputs else []
        pairs += [(shipped.outputs, baseline.outputs)] if isinstance(declared.outputs, list) else []
        classes = [(shipped.outputs, baseline.outputs)] if declared.classes else []
        for planned, watched in pairs + classes:
            if (at := _misplaced(planned, watched)) is not None:
                cause = f"the plan has '{planned.names[at]}' where the monitor has '{watched.names[at]}'"
                raise context.error(f"the monitor was made for another order of '{shipped.name}': {cause}", "monitor")
        if any((one.means, one.stds) != (other.means, other.stds) for one, other in pairs):
            raise context.error(f"the monitor was made for another scaling of '{shipped.name}'", "monitor")
    return monitor


def _misplaced(planned: Quantities, watched: Quantities) -> int | None:
    """The first position at which the plan has a name that the monitor has only elsewhere.

    The names may well differ, since a monitor's are those of a log. A plan numbers the samples of a window: `x_3`.
    """
    known = set(map(fold, {*watched.names, *watched.groups}))
    for at, (name, group) in enumerate(zip(planned.names, planned.groups, strict=True)):
        spellings = map(fold, (name, group, re.sub(r"[\W_]*\d+\W*$", "", name)))
        if next(filter(known.__contains__, spellings), None) not in (
            None,
            fold(watched.names[at]),
            fold(watched.groups[at]),
        ):
            return at
    return None


def load_runs(settings: RunSettings, context: Context, columns: Sequence[str], needs: Needs) -> list[Run]:
    """`needs` are the monitor's, and those of any formula."""
    with context.at("runs"):
        wanted = replace(needs, signals=tuple(dict.fromkeys(columns)))
        return read_runs(context, context.sources(settings.runs), wanted, settings.layout)
