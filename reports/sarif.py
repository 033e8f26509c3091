"""SARIF 2.1.0: what needs attention, at its line of the plan."""

import json
from pathlib import PurePath
from urllib.parse import quote

from reports.status import Json, Status, explanation, flagged_changes, rests_on_review, status_of
from reports.text import one_line, shorten

# GitHub ignores `suppressions`, so a waiver also lowers the level and is named in the message.
_LEVELS: dict[Status, str] = {"violated": "error", "error": "error", "inconclusive": "warning", "waived": "note"}
_CHANGE_RULE = "workbench/change-since-baseline"


def render_sarif(evidence: Json) -> bytes:
    records, plan = evidence["records"], evidence["plan"]
    rules = [_rule(record["id"], record["requirement"]["text"]) for record in records]
    results = [_finding(record, plan) for record in records if status_of(record) in _LEVELS]
    for record in filter(rests_on_review, records):  # silence would look the same as after a proof
        text = f"{record['id']} holds by review, not by proof: {record['reason']}"
        results.append(_result(one_line(record["id"]), "note", text, plan, record["requirement"]["line"]))
    if changes := flagged_changes(evidence):
        lines = {record["id"]: record["requirement"]["line"] for record in records}
        rules.append(_rule(_CHANGE_RULE, "A change since the baseline needs review."))
        for change in changes:
            text = f"{change['id'] or 'The plan'} {change['change']}: {change['detail']}"
            results.append(_result(_CHANGE_RULE, "warning", text, plan, lines.get(change["id"])))
    run = {
        "tool": {"driver": {"name": evidence["tool"]["name"], "version": evidence["tool"]["version"], "rules": rules}},
        "invocations": [
            {
                "executionSuccessful": evidence["decision"]["outcome"] != "error",
                "exitCode": evidence["decision"]["exit_status"],
            }
        ],
        "results": results,
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2).encode() + b"\n"


def _message(text: str) -> Json:
    """In SARIF, braces are placeholders and `[text](target)` is a link."""
    return {"text": shorten(one_line(text), 1000).replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _rule(name: str, text: str) -> Json:
    """GitHub requires all three texts."""
    return {
        "id": one_line(name),
        "shortDescription": _message(shorten(text or name, 200)),
        "fullDescription": _message(text or name),
        "help": _message(f"{shorten(text or name, 800)} The details are in report.html, in the evidence folder."),
    }


def _finding(record: Json, plan: Json) -> Json:
    status = status_of(record)
    text = f"{record['id']} {status}: {explanation(record)}"
    result = _result(one_line(record["id"]), _LEVELS[status], text, plan, record["requirement"]["line"])
    if status == "waived":
        justification = one_line(record["waiver"]["reason"])
        result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": justification}]
    return result


def _result(rule: str, level: str, text: str, plan: Json, line: int | None) -> Json:
    path = PurePath(plan["uri"] or plan["name"])
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}
    return {"ruleId": rule, "level": level, "message": _message(text), "locations": [{"physicalLocation": place}]}
