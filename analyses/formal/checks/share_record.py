"""The share of proved points as a record, for the checks of monitors until they give findings."""

from collections.abc import Sequence

import numpy as np

from analyses.engine.decision import Decision
from analyses.evidence import Record
from analyses.formal.checks.kind import start_record
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.subject import Subject
from analyses.intervals import meets, proportion
from analyses.outward import interval_text


def share_record(
    prover: Prover, subject: Subject, answers: Sequence[Answer], groups: np.ndarray | None, at_least: float, what: str
) -> Record:
    """The verdict on the share of points that are proved. `what` completes "proved ... at n points"."""
    proved, broken = (np.array([answer.status == status for answer in answers]) for status in ("holds", "violated"))
    count, open_count = len(answers), int((~proved & ~broken).sum())
    interval = proportion(proved, groups)
    if at_least == 1:
        outcome = "violated" if broken.any() else "holds" if proved.all() else "inconclusive"
    else:
        outcome = meets((interval[0], proportion(~broken, groups)[1]), ">=", at_least)
    record = start_record(
        prover, Answer(Decision("holds", "a proof or a counterexample for each point")), subject, holds=""
    )
    record.reason = f"Proved {what} at {proved.sum()} of {count} points; {broken.sum()} broken, {open_count} undecided."
    if at_least < 1:
        relation = {"holds": "meets", "violated": "misses", "inconclusive": "neither meets nor misses"}[outcome]
        record.reason += f" The 95% interval {interval_text(interval, '.1%')} {relation} {100 * at_least:g}%."
        record.details["proofs"] = record.basis
        record.basis = "statistical"
        record.assumptions.append("The points, or their groups, are drawn independently from the operating conditions.")
    elif outcome != "holds":
        record.basis = "counterexample" if outcome == "violated" else "none"
    record.outcome = outcome  # type: ignore[assignment]
    record.details["status"] = outcome
    record.assumptions.append("Robustness is shown around these points only, not over the domain.")
    record.values = {"certified_share": float(proved.mean()), "n": count, "certified": int(proved.sum())}
    record.values |= {"broken": int(broken.sum()), "undecided": open_count}
    record.intervals["certified_share"], record.bounds["certified_share"] = interval, "lower"
    return record
