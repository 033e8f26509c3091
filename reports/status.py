"""How a record and a whole run are labelled. Every report takes its verdicts from here."""

from collections import Counter
from typing import Any, Literal

from reports.text import counted

Json = dict[str, Any]
Status = Literal["holds", "violated", "inconclusive", "error", "waived", "measured"]

STATUSES: tuple[Status, ...] = ("holds", "violated", "inconclusive", "error", "waived", "measured")
OPEN: tuple[Status, ...] = ("error", "violated", "inconclusive")  # in the order in which they set the exit status
# For a reader, a known violation outranks a check that could not run.
WORST_FIRST: tuple[Status, ...] = ("violated", "error", "inconclusive", "waived", "holds", "measured")
COLOURS: dict[Status, str] = {
    "holds": "#1e7647",
    "violated": "#b3261e",
    "inconclusive": "#9a6400",
    "error": "#6e1423",
    "waived": "#6a45a3",
    "measured": "#4f5b6b",
}
HEADLINES: dict[Status, str] = {
    "holds": "Every requirement holds",
    "violated": "Requirements are violated",
    "inconclusive": "The evidence is inconclusive",
    "error": "The evidence is incomplete",
    "waived": "Accepted with waivers",
    "measured": "Measured only: nothing was required",
}


# In place of a kind of check, for a requirement that has several checks or children, and for one that has neither.
AGGREGATE, UNCHECKED = "aggregate", "unchecked"


def is_goal(record: Json) -> bool:
    """Whether it follows from other records, or from the lack of any, and not from a check."""
    return record.get("requirement", {}).get("kind") in (AGGREGATE, UNCHECKED)


def requirements_in(evidence: Json) -> list[Json]:
    """One record for each requirement: without those of checks that are only a part of one."""
    return [record for record in evidence["records"] if "check_of" not in record.get("requirement", {})]


def rests_on_review(record: Json) -> bool:
    return record["outcome"] == "holds" and "reviewed" in (record["basis"], record["details"].get("weakest_basis"))


def status_of(record: Json) -> Status:
    outcome: Status = record["outcome"]
    if outcome != "holds" and (record.get("waiver") or {}).get("valid"):
        return "waived"
    return outcome if record["required"] or outcome == "error" else "measured"


def count_statuses(evidence: Json) -> Counter[Status]:
    return Counter(map(status_of, requirements_in(evidence)))


def overall_status(evidence: Json) -> Status:
    """The worst of the run's decision and of its records, so that neither can hide the other."""
    present = {*map(status_of, evidence["records"]), *({evidence["decision"]["outcome"]} - {"holds"})}
    return min(present, key=WORST_FIRST.index, default="measured")


def severity(record: Json) -> int:
    """Sorts the worst first."""
    return WORST_FIRST.index(status_of(record))


def findings(evidence: Json) -> list[Json]:
    """The open records, worst first."""
    return sorted((record for record in evidence["records"] if status_of(record) in OPEN), key=severity)


def bases_used(evidence: Json) -> set[str]:
    """A statistic of proofs, such as a share of robust points, also rests on the basis of those proofs."""
    return {
        str(basis) for record in evidence["records"] for basis in (record["basis"], record["details"].get("proofs"))
    }


def headline(evidence: Json) -> str:
    return HEADLINES[overall_status(evidence)]


def tally(evidence: Json) -> str:
    counts = count_statuses(evidence)
    parts = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
    remarks = "".join(f" {remark}." for remark in caveats(evidence))
    return f"{counted(counts.total(), 'requirement')}: {parts or 'none'}.{remarks}"


def caveats(evidence: Json) -> list[str]:
    """What the counts of outcomes would hide."""
    records = requirements_in(evidence)
    counts = {
        "resting on review, not on proof": sum(map(rests_on_review, records)),
        "without a check": sum(record["requirement"]["kind"] == UNCHECKED for record in records),
    }
    return [f"{count:,} {words}" for words, count in counts.items() if count]


def basis_text(record: Json) -> str:
    return f"{record['basis']}, reused" if record.get("reused") else str(record["basis"])


def reuse_text(evidence: Json) -> str:
    """How many results an earlier run computed, or nothing if none."""
    reused, total = sum(bool(record["reused"]) for record in evidence["records"]), len(evidence["records"])
    return f"{reused:,} of {counted(total, 'result')} reused from the cache" if reused else ""


def waiver_text(record: Json) -> str:
    """A sentence on the record's waiver, or nothing if it has none."""
    if not (waiver := record.get("waiver")):
        return ""
    terms = f"by {waiver['approver']} until {waiver['expires']}: {waiver['reason']}"
    if status_of(record) == "waived":
        return f"{record['outcome'].capitalize()}, but waived {terms}"
    return f"A waiver does not apply ({waiver['problem'].rstrip('.') or 'not needed'}). It was given {terms}"


def explanation(record: Json) -> str:
    return " ".join(filter(None, [record["reason"], waiver_text(record)]))


def flagged_changes(evidence: Json) -> list[Json]:
    """The changes since the baseline that somebody should review."""
    return [change for change in (evidence["baseline"] or {"changes": []})["changes"] if change["flagged"]]
