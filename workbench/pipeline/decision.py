"""Waivers, and the decision that a pipeline gates on."""

from collections.abc import Mapping, Sequence
from datetime import date

from reports.status import OPEN, STATUSES, UNCHECKED, count_statuses, is_goal, status_of
from specs.plan.schema import Waiver
from workbench.pipeline.evidence_file import Json


def waiver_for(
    record: Json, fingerprints: set[str], waivers: Sequence[Waiver], today: date, *, by_files: bool = False
) -> Json | None:
    """The record's waiver, preferring one that applies, with the reason if it does not.

    `by_files` is the rule of version-1 evidence, where the hashes of the files would do in place of the fingerprint.
    """
    judged = [
        {**waiver.model_dump(mode="json", exclude={"requirement"}), "valid": not problem, "problem": problem}
        for waiver in waivers
        if waiver.requirement == record["id"]
        for problem in [_problem(waiver, record, fingerprints, today, by_files)]
    ]
    return max(reversed(judged), key=lambda waiver: waiver["valid"], default=None)


def inherited_waiver(parts: Mapping[str, Json]) -> Json | None:
    """A requirement is waived as long as all of its checks and children that do not hold are."""
    failing = {name: part for name, part in parts.items() if status_of(part) != "holds"}
    if not failing or any(status_of(part) != "waived" for part in failing.values()):
        return None
    waivers = [part["waiver"] for part in failing.values()]
    return {
        "reason": f"See {', '.join(failing)}.",
        "approver": ", ".join(dict.fromkeys(waiver["approver"] for waiver in waivers)),
        "expires": min(waiver["expires"] for waiver in waivers),
        "hashes": list(dict.fromkeys(digest for waiver in waivers for digest in waiver["hashes"])),
        "valid": True,
        "problem": "",
    }


def _problem(waiver: Waiver, record: Json, fingerprints: set[str], today: date, by_files: bool) -> str:
    if record["outcome"] == "error":
        return "a check that could not run cannot be waived"
    if record["outcome"] == "holds" or not record["required"]:
        return "it is no longer needed"
    if record["requirement"]["kind"] == UNCHECKED:
        return "a requirement without a check cannot be waived"
    if "previous_text" in record["requirement"]:
        return "an import changed the text: confirm it first, by deleting `previous_text`"
    if is_goal(record):
        return "it names the whole requirement: waive the check or the child that fails"
    if waiver.expires < today:
        return f"it expired on {waiver.expires}"
    if fingerprints.intersection(waiver.hashes):
        return ""
    uncovered = [name for name, digest in record["hashes"].items() if digest not in waiver.hashes]
    names_files = bool(record["hashes"]) and not uncovered
    if not by_files:
        if names_files:
            return "it names only the files, and so would outlast a change to the requirement: quote the fingerprint"
        return "it was given for other inputs, or another requirement or domain: it does not quote this fingerprint"
    if names_files:
        return ""
    files = f", nor the hash of {uncovered[0]}" if uncovered else ""
    return f"it was given for other inputs: its hashes include neither this result's fingerprint{files}"


def decide(records: Sequence[Json]) -> Json:
    statuses = [status_of(record) for record in records]
    outcome = next((worst for worst in OPEN if worst in statuses), "holds")
    only_input = all(record["error"] == "input" for record in records if record["outcome"] == "error")
    status = {"error": 2 if only_input else 4, "violated": 1, "inconclusive": 3, "holds": 0}[outcome]
    counts = count_statuses({"records": records})
    return {"outcome": outcome, "exit_status": status, "counts": {name: counts[name] for name in STATUSES}}
