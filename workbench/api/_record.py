"""The record of the engine's decision on a VNN-LIB problem."""

import numpy as np

from analyses.engine.decision import Decision, Explained, Options
from analyses.evidence import Counterexample, Outcome, Record
from analyses.formal.verdict import SOLVING, proof_assumptions, share_text

OUTCOMES: dict[str, Outcome] = {"holds": "holds", "violated": "violated"}


def to_record(
    decision: Decision,
    options: Options,
    element_type: type[np.floating],
    counterexample: Counterexample | None = None,
    clause: str = SOLVING,
) -> Record:
    """`counterexample` is `Replay.found`. `details["status"]` keeps the decision's own status."""
    kind = np.dtype(element_type).name
    reason = _reason(decision, options, kind)
    record = Record(OUTCOMES.get(decision.status, "inconclusive"), "none", clause, reason, method=decision.method)
    record.seed = options.seed
    record.details = {"status": decision.status, "arithmetic": options.arithmetic, "element_type": kind}
    if decision.status == "violated":
        record.basis, record.counterexample = "counterexample", counterexample
    elif decision.status == "holds":
        record.basis = "proved"
        record.assumptions = proof_assumptions(options.arithmetic, kind)
        record.assumptions += decision.assumptions if isinstance(decision, Explained) else ()
    elif decision.status != "vacuous":
        record.values["proved_share"], record.bounds["proved_share"] = decision.proved_share, "lower"
    if decision.subproblems:
        record.values["subproblems"] = decision.subproblems
    return record


def _reason(decision: Decision, options: Options, kind: str) -> str:
    covered = "over the reals" + (f" and in {kind}" if options.arithmetic == "model" else " only")
    share = f"{share_text(decision.proved_share)} of the region proved and no counterexample found"
    limit = "time limit" if options.budget is None else "time limit or the budget of subproblems"
    note = decision.note if isinstance(decision, Explained) else ""
    return {
        "holds": f"No input in the region violates the property, {covered}.",
        "violated": "An input in the region violates the property, and onnxruntime confirms it.",
        "vacuous": "The property is vacuous: its input region is empty, so nothing was checked.",
        "timeout": f"The {limit} ran out with {share}. Raise --timeout, or split the region.",
        "rounding": (
            f"The property holds over the reals, but {kind} rounding could break it; "
            "use --arithmetic real to accept the real-valued proof."
        ),
        "undecided": f"Neither a proof nor a counterexample was found: {note or 'the method can get no tighter'}.",
    }[decision.status]
