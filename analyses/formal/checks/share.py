"""The finding on the share of some points at which a claim is proved."""

from collections.abc import Sequence

import numpy as np

from analyses.claims.argument import AllOf, Argument
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.findings import proof_finding, start_finding
from analyses.formal.prover import Prover
from analyses.intervals import proportion
from analyses.judging.finding import Finding
from analyses.judging.proof import CountOfProofs
from analyses.judging.statistic import SHARE, Figure, Statistic

STATUS_WORDS = {"holds": "proved", "violated": "broken"}


def share_finding(
    context: Context,
    prover: Prover,
    subject: Subject,
    points: Sequence[Argument],
    groups: np.ndarray | None,
    at_least: float,
    what: str,
    *,
    names: Sequence[str] = (),
    remark: str = "",
    counted: np.ndarray | None = None,
    noun: str = "points",
) -> Finding:
    """For points that the prover has worked on. `what` completes "Proved ... at n points".

    At 100% the claim is about these points, and below that about their population. Only the `counted` ones, by
    default all, are evidence of its share.
    """
    standings = [prover.standing(point) for point in points]
    proved, broken = (np.array([each.status == status for each in standings]) for status in ("holds", "violated"))
    count, undecided = len(points), int((~proved & ~broken).sum())
    counts = f"Proved {what} at {proved.sum()} of {count} {noun}; {broken.sum()} broken, {undecided} undecided."
    counts = f"{counts} {remark}".rstrip()
    counted = np.ones(count, bool) if counted is None else counted
    groups = None if groups is None else groups[counted]
    share, interval = float(proved[counted].sum() / max(counted.sum(), 1)), proportion(proved[counted], groups)
    if at_least == 1:
        where = f"{broken.sum()} of {count} {noun}" + (f", such as {names[int(broken.argmax())]}" if names else "")
        failure = f"Broken at {where}. Proved {what} at {proved.sum()}; {undecided} undecided. {remark}"
        finding = proof_finding(
            context, prover, AllOf(points), subject, holds=counts, violated=failure.rstrip(), unsettled=counts
        )
    else:
        proofs = [answer for each in standings if each.status == "holds" for answer in each.answers]
        finding = start_finding(context, prover, subject, proofs=proofs)
        units = int(counted.sum()) if groups is None else len(np.unique(groups))
        figure = Figure(share, SHARE, (interval[0], proportion(~broken[counted], groups)[1]), units)
        size = f"95% interval, from {units} independent {noun if groups is None else 'groups'}"
        size += f"; it allows for the undecided {noun} going either way" if undecided else ""
        size += ", which a longer `timeout` may settle" if any(each.status == "timeout" for each in standings) else ""
        statistic = Statistic.limit("share", figure, ">=", at_least, f"{counts} The required ", size)
        finding.grounds = [CountOfProofs(statistic, points, prover.ledger)]
        finding.assumptions.append(
            f"The {noun}, or their groups, are drawn independently from the operating conditions."
        )
    finding.method = f"a proof or a counterexample for each {noun[:-1]}"
    finding.assumptions.append(f"Robustness is shown around these {noun} only, not over the domain.")
    finding.values = {"certified_share": share, "n": count, "certified": int(proved.sum())}
    finding.values |= {"broken": int(broken.sum()), "undecided": undecided}
    finding.intervals["certified_share"], finding.bounds["certified_share"] = interval, "lower"
    return finding
