"""The clause map: where each result is filed, and which clauses the evidence leaves open.

The numbers are those of ISO/IEC DTS 42119-3 (2025 draft). The topics are in our words, and the placing is our choice.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Literal

from reports.status import Json

STANDARD = "ISO/IEC DTS 42119-3 (2025 draft)"
Coverage = Literal["addressed", "no conclusion", "not applicable", "not done"]


@dataclass(frozen=True)
class Clause:
    topic: str
    filed: tuple[str, ...] = ()  # results filed under these clauses address it
    measure: str = ""  # and so does any result with this value
    stated: str = ""  # or the plan addresses it by filling this field


_FORMAL = ("7.2.3",)
_EVALUATION = ("7.4", "Annex A", "Annex B", "Annex C")
_SIMULATION = ("6.2", "7.3")
CLAUSES = {
    "5.1": Clause("Analysis by formal methods, simulation or evaluation", ("6", "7", "Annex")),
    "5.2": Clause("Place in the life cycle", stated="stage"),
    "6.1": Clause("Formal methods as an approach", _FORMAL),
    "6.2": Clause("Simulation as an approach", _SIMULATION),
    "6.3": Clause("Evaluation as an approach", ("6.3", *_EVALUATION)),
    "7.1": Clause("Scope, set before the analysis", stated="scope"),
    "7.2.1": Clause("Formal specification, model and verification", _FORMAL),
    "7.2.1 d": Clause("Monitoring in operation", ("7.2.1 d",)),
    "7.2.2": Clause("Soundness and completeness of the formal methods", _FORMAL),
    "7.2.3.2": Clause("Abstract interpretation", ("7.2.3.2",)),
    "7.2.3.3": Clause("Solver-based methods", ("7.2.3.3",)),
    "7.2.3.4": Clause("Model checking", ("7.2.3.4",)),
    "7.3": Clause("Simulation of cyber-physical systems", _SIMULATION),
    "7.4": Clause("Evaluation", _EVALUATION),
    "Annex A": Clause("Calibration", ("Annex A",), measure="ece"),
    "Annex B": Clause("Explainability", ("Annex B",)),
    "Annex C": Clause("Benchmarking", ("Annex C",)),
}
# The report's sections of results, and the clauses that each takes.
CHAPTERS = {
    "Abstract interpretation": ("7.2.3.2",),
    "Solver-based results": ("7.2.3.3",),
    "Model checking": ("7.2.3.4",),
    "Simulation and traces": _SIMULATION,
    "Evaluation and calibration": _EVALUATION,
    "Run-time monitors and conformance": ("7.2.1 d",),
    "Reviews and user tests": ("6.3",),
}
# Where the result of each kind of check is usually filed, for a check that erred before it could say.
_KINDS = {
    "6.3": ("review",),
    "7.2.1 d": ("conformance", "monitor", "monitor_run"),
    "7.2.3.2": ("abstract_interpretation",),
    "7.2.3.4": ("closed_loop", "noise_tolerance"),
    "7.3": ("simulation", "stl"),
    "Annex A": ("token_calibration", "coverage"),
    "Annex B": ("attribution", "counterfactual", "partial_dependence"),
    "Annex C": ("comparison", "resources"),
}
_PACKAGES = {"analyses.formal.": "7.2.3.3", "analyses.monitors.": "7.2.3.3", "analyses.evaluation.": "7.4"}
UNKNOWN_CLAUSE = "7.2.1"


def usual_clause(kind: str, settings: object) -> str:
    """The clause of a check that gave no result."""
    from analyses.evaluation.calibration import MEASURES
    from analyses.kinds import KINDS

    if kind == "evaluation" and re.search(rf"\b({'|'.join(MEASURES)})", getattr(settings, "require", None) or ""):
        return "Annex A"
    by_kind = (clause for clause, kinds in _KINDS.items() if kind in kinds)
    by_package = (clause for package, clause in _PACKAGES.items() if KINDS.get(kind, "").startswith(package))
    return next(chain(by_kind, by_package), UNKNOWN_CLAUSE)


@cache
def is_under(clause: str, parents: tuple[str, ...]) -> bool:
    return any(re.match(rf"{re.escape(parent)}\b", clause) for parent in parents)


@cache
def listed_clause(clause: str) -> str:
    """The narrowest of `CLAUSES` that holds this one, if any does."""
    return max((number for number in CLAUSES if is_under(clause, (number,))), key=len, default="")


def clause_name(clause: str) -> str:
    return f"Clause {clause}" if clause[0].isdigit() else clause


def coverage(number: str, evidence: Json) -> tuple[Coverage, list[Json]]:
    """How far a clause is covered, and by which records. Addressed says that work was done, not that it passed."""
    clause = CLAUSES[number]
    records = [
        record
        for record in evidence["records"]
        if is_under(record["clause"], clause.filed) or clause.measure in record["values"]
    ]
    concluded = (
        record["outcome"] in ("holds", "violated") or (not record["required"] and record["outcome"] != "error")
        for record in records
    )
    if evidence.get(clause.stated) or any(concluded):
        return "addressed", records
    if records:
        return "no conclusion", records
    return "not applicable" if number in evidence["not_applicable"] else "not done", []
