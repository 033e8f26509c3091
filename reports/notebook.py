"""Records as a piece of HTML, for notebooks. It has no script, and its styles reach nothing around it."""

from collections.abc import Mapping, Sequence

from analyses.evidence import Record
from reports.content.result import show_result
from reports.content.surroundings import Surroundings
from reports.html import templates
from reports.status import Json, count_statuses, headline, reuse_text, severity, tally
from reports.text import counted, visible

MOST_LISTED = 50  # a notebook stores all that it shows


def record_html(record: Record) -> str:
    return _render("record.html", result=show_result(record.to_json(), Surroundings()))


def records_html(records: Sequence[Record], words: Mapping[str, str]) -> str:
    """`words` are shown in place of statuses."""
    evidence = {"records": [record.to_json() for record in records], "domain": {}}
    parts = (f"{count:,} {words.get(status, status)}" for status, count in count_statuses(evidence).items())
    return _list(evidence, "", f"{counted(len(records), 'record')}: {', '.join(parts) or 'none'}.", words)


def run_html(evidence: Json) -> str:
    reuse = reuse_text(evidence)
    return _list(evidence, headline(evidence), tally(evidence) + (f" {reuse}." if reuse else ""), {})


def _list(evidence: Json, decision: str, summary: str, words: Mapping[str, str]) -> str:
    """Each record is folded under its outcome and reason. Of too many, the worst are shown."""
    records = evidence["records"]
    if len(records) > MOST_LISTED:
        records = sorted(records, key=severity)[:MOST_LISTED]
        summary += f" The worst {MOST_LISTED} are shown."
    results = [show_result(record, Surroundings(evidence["domain"])) for record in records]
    return _render("records.html", decision=decision, summary=summary, results=results, words=words)


def _render(template: str, **content: object) -> str:
    return visible(templates().get_template(template).render(content))
