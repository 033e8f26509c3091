"""A Markdown summary, short enough for a CI job's page or a comment on a pull request."""

import re

from reports.status import (
    Json,
    basis_text,
    explanation,
    flagged_changes,
    headline,
    reuse_text,
    severity,
    status_of,
    tally,
)
from reports.text import one_line, shorten

_MOST_ROWS = 60
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]")
# Hosts turn these into mentions, references, links and emoji even when they are escaped.
_AUTOMATIC = re.compile(r"@|#(?=\d)|:(?=[/a-z])|\bwww(?=\.)", re.IGNORECASE)


def render_markdown(evidence: Json) -> bytes:
    records = sorted(evidence["records"], key=severity)
    lines = [f"## {_literal(evidence['title'])}", "", f"**{headline(evidence)}.** {tally(evidence)}"]
    if reuse := reuse_text(evidence):
        lines[-1] += f" {reuse}."
    lines += _table(["ID", "Outcome", "Basis", "Requirement", "Result"], [_row(record) for record in records])
    if changes := flagged_changes(evidence):
        rows = [[_literal(change[key]) for key in ("id", "change", "detail")] for change in changes]
        lines += ["", "### Changes since the baseline, to review", *_table(["ID", "Change", "Detail"], rows)]
    return "\n".join([*lines, ""]).encode()


def _literal(text: str, length: int = 200) -> str:
    inert = _AUTOMATIC.sub("\\g<0>\u2060", shorten(one_line(text), length))
    return _MARKUP.sub(r"\\\g<0>", inert)


def _row(record: Json) -> list[str]:
    status = status_of(record)
    outcome = status if status in ("holds", "measured") else f"**{status}**"
    text, result = _literal(record["requirement"]["text"]), _literal(explanation(record), 400)
    return [_literal(record["id"]), outcome, basis_text(record), text, result]


def _table(columns: list[str], rows: list[list[str]]) -> list[str]:
    lines = ["", *(f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *rows[:_MOST_ROWS]])]
    if len(rows) > _MOST_ROWS:
        lines += ["", f"And {len(rows) - _MOST_ROWS} more, in the report."]
    return lines
