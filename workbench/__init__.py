"""Verify and validate ML components. Each name is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from analyses.evidence import Record
from specs.errors import EvidenceError, InputError, UnsupportedModel, WorkbenchError
from workbench.version import __version__

if TYPE_CHECKING:  # for editors; `x as x` marks a name as exported
    from analyses.context import Context as Context
    from analyses.judging.finding import Finding as Finding
    from analyses.judging.finding import Open as Open
    from analyses.judging.observation import Observation as Observation
    from analyses.judging.proof import Proof as Proof
    from analyses.judging.statistic import Figure as Figure
    from analyses.judging.statistic import Statistic as Statistic
    from analyses.kinds import Kind as Kind
    from specs.plan.settings import BaseSettings as BaseSettings
    from specs.plan.settings import File as File
    from workbench.api.batch import batch as batch
    from workbench.api.check import check as check
    from workbench.api.demo import demo as demo
    from workbench.api.diff import diff as diff
    from workbench.api.evaluation import attribute as attribute
    from workbench.api.evaluation import attribution as attribution
    from workbench.api.evaluation import calibration_error as calibration_error
    from workbench.api.evaluation import comparison as comparison
    from workbench.api.evaluation import cross_validation as cross_validation
    from workbench.api.evaluation import data_quality as data_quality
    from workbench.api.evaluation import drift as drift
    from workbench.api.evaluation import evaluate as evaluate
    from workbench.api.evaluation import fairness as fairness
    from workbench.api.evaluation import partial_dependence as partial_dependence
    from workbench.api.evaluation import resources as resources
    from workbench.api.evaluation import token_calibration as token_calibration
    from workbench.api.formal import abstract_interpretation as abstract_interpretation
    from workbench.api.formal import camera as camera
    from workbench.api.formal import check_target as check_target
    from workbench.api.formal import closed_loop as closed_loop
    from workbench.api.formal import counterfactual as counterfactual
    from workbench.api.formal import equivalence as equivalence
    from workbench.api.formal import independence as independence
    from workbench.api.formal import monotonic as monotonic
    from workbench.api.formal import noise_tolerance as noise_tolerance
    from workbench.api.formal import output_range as output_range
    from workbench.api.formal import prove as prove
    from workbench.api.formal import robustness as robustness
    from workbench.api.formal import stability as stability
    from workbench.api.formal import target_vectors as target_vectors
    from workbench.api.init import init as init
    from workbench.api.inspect import inspect as inspect
    from workbench.api.monitors import assess_monitor as assess_monitor
    from workbench.api.monitors import calibrate_monitor as calibrate_monitor
    from workbench.api.monitors import monitor as monitor
    from workbench.api.monitors import train_monitor as train_monitor
    from workbench.api.monitors import verify_monitor as verify_monitor
    from workbench.api.perception import coverage as coverage
    from workbench.api.perception import detection as detection
    from workbench.api.perception import out_of_distribution as out_of_distribution
    from workbench.api.perception import segmentation as segmentation
    from workbench.api.queries import bounds as bounds
    from workbench.api.queries import encode as encode
    from workbench.api.recheck import recheck as recheck
    from workbench.api.requirements import export as export
    from workbench.api.requirements import import_requirements as import_requirements
    from workbench.api.run import run as run
    from workbench.api.tool import selftest as selftest
    from workbench.api.tool import supports as supports
    from workbench.api.traces import conformance as conformance
    from workbench.api.traces import simulate as simulate
    from workbench.api.traces import stl as stl
    from workbench.api.verify import check_proof as check_proof
    from workbench.api.verify import verify as verify

_NAMES_BY_MODULE = {
    "workbench.api.verify": ("verify", "check_proof"),
    "workbench.api.batch": ("batch",),
    "workbench.api.queries": ("bounds", "encode"),
    "workbench.api.check": ("check",),
    "workbench.api.formal": (
        *("prove", "output_range", "abstract_interpretation", "monotonic", "stability", "equivalence"),
        *("independence", "counterfactual", "robustness", "camera", "noise_tolerance", "closed_loop"),
        *("target_vectors", "check_target"),
    ),
    "workbench.api.evaluation": (
        *("evaluate", "cross_validation", "fairness", "comparison", "token_calibration", "drift"),
        *("data_quality", "attribution", "partial_dependence", "resources", "attribute", "calibration_error"),
    ),
    "workbench.api.perception": ("detection", "segmentation", "coverage", "out_of_distribution"),
    "workbench.api.traces": ("stl", "conformance", "simulate"),
    "workbench.api.monitors": ("train_monitor", "calibrate_monitor", "assess_monitor", "verify_monitor", "monitor"),
    "workbench.api.init": ("init",),
    "workbench.api.requirements": ("import_requirements", "export"),
    "workbench.api.inspect": ("inspect",),
    "workbench.api.run": ("run",),
    "workbench.api.recheck": ("recheck",),
    "workbench.api.diff": ("diff",),
    "workbench.api.demo": ("demo",),
    "workbench.api.tool": ("supports", "selftest"),
    # For a package that registers a kind of check.
    "analyses.kinds": ("Kind",),
    "analyses.context": ("Context",),
    "specs.plan.settings": ("BaseSettings", "File"),
    "analyses.judging.finding": ("Finding", "Open"),
    "analyses.judging.observation": ("Observation",),
    "analyses.judging.statistic": ("Figure", "Statistic"),
    "analyses.judging.proof": ("Proof",),
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = ["EvidenceError", "InputError", "Record", "UnsupportedModel", "WorkbenchError", "__version__"]
__all__ += sorted(_MODULES)

# A notebook shows a record with its tables and plots. It is set here since `analyses` may not import `reports`.
Record._repr_html_ = lambda record: import_module("reports.notebook").record_html(record)  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    from workbench.api.keywords import TAKES, describe

    member = getattr(import_module(_MODULES[name]), name)
    if member in TAKES:
        describe(member)
    return member


def __dir__() -> list[str]:
    return __all__
