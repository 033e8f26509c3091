"""The kinds of check that a plan can ask for, and the one road from a check's settings to its record."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from typing import Any, Generic, TypeVar

from analyses.context import Context
from analyses.evidence import Record
from analyses.judging.finding import Finding, Open
from analyses.judging.judge import judge
from specs.errors import InputError, suggest
from specs.plan.settings import BaseSettings

ENTRY_POINT_GROUP = "vnv_workbench.kinds"
Settings = TypeVar("Settings", bound=BaseSettings)

# Each module has a `KIND`. They are imported when a plan names them.
KINDS = {
    "conformance": "analyses.traces.conformance.check",
    "property": "analyses.formal.checks.property",
    "range": "analyses.formal.checks.output_range",
    "vnnlib": "analyses.formal.checks.vnnlib",
    "robustness": "analyses.formal.checks.robustness",
    "camera": "analyses.formal.checks.camera",
    "stability": "analyses.formal.checks.stability",
    "monotonic": "analyses.formal.checks.monotonic",
    "equivalence": "analyses.formal.checks.equivalence",
    "target": "analyses.formal.checks.target",
    "abstract_interpretation": "analyses.formal.checks.abstract_interpretation",
    "noise_tolerance": "analyses.formal.checks.noise_tolerance",
    "counterfactual": "analyses.formal.checks.counterfactual",
    "independence": "analyses.formal.checks.independence",
    "closed_loop": "analyses.formal.loops.check",
    "evaluation": "analyses.evaluation.checks.evaluation",
    "detection": "analyses.evaluation.checks.detection",
    "segmentation": "analyses.evaluation.checks.segmentation",
    "coverage": "analyses.evaluation.checks.coverage",
    "out_of_distribution": "analyses.evaluation.checks.out_of_distribution",
    "cross_validation": "analyses.evaluation.checks.cross_validation",
    "token_calibration": "analyses.evaluation.checks.token_calibration",
    "fairness": "analyses.evaluation.checks.fairness",
    "drift": "analyses.evaluation.checks.drift",
    "data_quality": "analyses.evaluation.checks.data_quality",
    "attribution": "analyses.evaluation.checks.attribution",
    "partial_dependence": "analyses.evaluation.checks.partial_dependence",
    "comparison": "analyses.evaluation.checks.comparison",
    "resources": "analyses.evaluation.checks.resources",
    "monitor": "analyses.monitors.checks.assess",
    "monitor_run": "analyses.monitors.checks.run",
    "monitor_stability": "analyses.monitors.checks.stability",
    "monitor_detection": "analyses.monitors.checks.detection",
    "monitor_safety": "analyses.monitors.checks.safety",
    "simulation": "analyses.simulation.check",
    "stl": "analyses.traces.stl.check",
    "review": "analyses.review",
}


@dataclass(frozen=True)
class Kind(Generic[Settings]):
    """`assess` binds the requirement and searches or measures. It gives no verdict, and also serves `recheck`."""

    settings: type[Settings]
    assess: Callable[[Settings, Context], Finding]
    timed: bool = False  # it measures the machine, so it runs last, alone and locally, and is never cached
    measures_domain: bool = False  # its figures depend on the domain, so a wider one need not ask more
    reads_text: bool = False  # its answer depends on the wording of the requirement

    def answer(self, settings: Settings, context: Context) -> Record:
        """The road that `run`, `verify`, the Python functions and `recheck` all take."""
        context.settings = settings
        with context.at():
            _refuse_blank_requirements(settings, context)
            finding = self.assess(settings, context)
            if context.doubt:  # even a check that only measures must then stop the gate
                finding.grounds, finding.required = [Open(context.doubt), *finding.grounds], True
            record = judge(finding, require_certificate=context.options.certificates == "require")
        record.bound = context.bound
        context.attach_searches()
        return record


def _refuse_blank_requirements(settings: BaseSettings, context: Context) -> None:
    """Without its `require`, a check only measures and cannot fail, so one that is written must say something."""
    for key, value in settings:
        if key.split("_")[0] != "require":
            continue
        is_written = (*context.keys, key) in context.places.lines
        if (value is None and is_written) or (isinstance(value, str) and not value.strip()):
            raise context.error(f"`{key}` is blank; give a condition or, only to measure, leave the key out", key)


@cache
def plugins() -> dict[str, metadata.EntryPoint]:
    """The kinds that other packages register. None can replace one of ours."""
    return {point.name: point for point in metadata.entry_points(group=ENTRY_POINT_GROUP) if point.name not in KINDS}


def is_kind(name: str) -> bool:
    return name in KINDS or name in plugins()


def kind_names() -> Iterable[str]:
    return [*KINDS, *plugins()]


def kind_named(name: str) -> Kind[Any]:
    if not is_kind(name):
        raise InputError(f"unknown kind of check '{name}'; {suggest(name, kind_names())}")
    kind = import_module(KINDS[name]).KIND if name in KINDS else plugins()[name].load()
    if not isinstance(kind, Kind):
        raise InputError(f"the entry point of the kind of check '{name}' is not a `Kind`")
    return kind
