"""Verify and validate ML components. Each function is loaded on first use, from its module in `workbench.api`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from analyses.evidence import Record
from specs.errors import EvidenceError, InputError, UnsupportedModel, WorkbenchError
from workbench.version import __version__

if TYPE_CHECKING:
    from workbench.api.abstract_interpretation import abstract_interpretation
    from workbench.api.assess_monitor import assess_monitor
    from workbench.api.attribute import attribute
    from workbench.api.attribution import attribution
    from workbench.api.batch import batch
    from workbench.api.bounds import bounds
    from workbench.api.calibrate_monitor import calibrate_monitor
    from workbench.api.calibration_error import calibration_error
    from workbench.api.check import check
    from workbench.api.check_proof import check_proof
    from workbench.api.closed_loop import closed_loop
    from workbench.api.comparison import comparison
    from workbench.api.conformance import conformance
    from workbench.api.counterfactual import counterfactual
    from workbench.api.cross_validation import cross_validation
    from workbench.api.data_quality import data_quality
    from workbench.api.demo import demo
    from workbench.api.diff import diff
    from workbench.api.drift import drift
    from workbench.api.encode import encode
    from workbench.api.equivalence import equivalence
    from workbench.api.evaluate import evaluate
    from workbench.api.fairness import fairness
    from workbench.api.independence import independence
    from workbench.api.init import init
    from workbench.api.inspect import inspect
    from workbench.api.monitor import monitor
    from workbench.api.monotonic import monotonic
    from workbench.api.noise_tolerance import noise_tolerance
    from workbench.api.output_range import output_range
    from workbench.api.partial_dependence import partial_dependence
    from workbench.api.prove import prove
    from workbench.api.recheck import recheck
    from workbench.api.resources import resources
    from workbench.api.robustness import robustness
    from workbench.api.run import run
    from workbench.api.selftest import selftest
    from workbench.api.simulate import simulate
    from workbench.api.stability import stability
    from workbench.api.stl import stl
    from workbench.api.supports import supports
    from workbench.api.token_calibration import token_calibration
    from workbench.api.train_monitor import train_monitor
    from workbench.api.verify import verify
    from workbench.api.verify_monitor import verify_monitor

__all__ = [
    "EvidenceError",
    "InputError",
    "Record",
    "UnsupportedModel",
    "WorkbenchError",
    "__version__",
    "abstract_interpretation",
    "assess_monitor",
    "attribute",
    "attribution",
    "batch",
    "bounds",
    "calibrate_monitor",
    "calibration_error",
    "check",
    "check_proof",
    "closed_loop",
    "comparison",
    "conformance",
    "counterfactual",
    "cross_validation",
    "data_quality",
    "demo",
    "diff",
    "drift",
    "encode",
    "equivalence",
    "evaluate",
    "fairness",
    "independence",
    "init",
    "inspect",
    "monitor",
    "monotonic",
    "noise_tolerance",
    "output_range",
    "partial_dependence",
    "prove",
    "recheck",
    "resources",
    "robustness",
    "run",
    "selftest",
    "simulate",
    "stability",
    "stl",
    "supports",
    "token_calibration",
    "train_monitor",
    "verify",
    "verify_monitor",
]

# A notebook shows a record with its tables and plots. It is set here since `analyses` may not import `reports`.
Record._repr_html_ = lambda record: import_module("reports.notebook").record_html(record)  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.api.{name}"), name)


def __dir__() -> list[str]:
    return __all__
