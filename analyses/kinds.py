"""The kinds of check that a plan can ask for.

Each is a module with a schema `Settings` and `check(settings, context) -> Record`. A kind whose evidence can be
checked again also has `recheck(settings, record, context) -> list[str]`, which says what it confirmed, raises
`EvidenceError` for what it cannot, and runs no code of the user's. A kind that measures the machine sets
`TIMED = True`: it runs last, alone and locally, and is never cached. One for which a wider domain need not ask more,
because its figures depend on it, sets `MEASURES_DOMAIN = True`.
"""

from importlib import import_module
from types import ModuleType

from specs.errors import InputError, suggest

KINDS = {
    "conformance": "analyses.traces.conformance.check",
    "property": "analyses.formal.checks.property",
    "range": "analyses.formal.checks.output_range",
    "vnnlib": "analyses.formal.checks.vnnlib",
    "robustness": "analyses.formal.checks.robustness",
    "stability": "analyses.formal.checks.stability",
    "monotonic": "analyses.formal.checks.monotonic",
    "equivalence": "analyses.formal.checks.equivalence",
    "abstract_interpretation": "analyses.formal.checks.abstract_interpretation",
    "noise_tolerance": "analyses.formal.checks.noise_tolerance",
    "counterfactual": "analyses.formal.checks.counterfactual",
    "independence": "analyses.formal.checks.independence",
    "closed_loop": "analyses.formal.loops.check",
    "evaluation": "analyses.evaluation.checks.evaluation",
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
}


def kind_module(kind: str) -> ModuleType:
    if kind not in KINDS:
        raise InputError(f"unknown kind of check '{kind}'; {suggest(kind, KINDS)}")
    return import_module(KINDS[kind])
