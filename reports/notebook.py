"""A record or a run as a piece of HTML, for notebooks."""

from html import escape

from analyses.evidence import Record
from reports.content.result import show_result
from reports.html import templates
from reports.status import Json, headline, status_of, tally
from reports.text import visible


def record_html(record: Record) -> str:
    """It has no script, and its styles reach nothing around it."""
    return visible(templates().get_template("record.html").render(result=show_result(record.to_json(), {})))


def run_html(evidence: Json) -> str:
    """The decision, and each requirement folded under its status."""
    folded = (
        f"<details><summary>{escape(record['id'])}: {status_of(record)}</summary>"
        f"{templates().get_template('record.html').render(result=show_result(record, evidence['domain']))}</details>"
        for record in evidence["records"]
    )
    return visible(f"<p><b>{headline(evidence)}.</b> {tally(evidence)}</p>{''.join(folded)}")
