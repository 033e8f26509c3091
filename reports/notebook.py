"""One record as a piece of HTML, for notebooks."""

from analyses.evidence import Record
from reports.content.result import show_result
from reports.html import templates
from reports.text import visible


def record_html(record: Record) -> str:
    """It has no script, and its styles reach nothing around it."""
    return visible(templates().get_template("record.html").render(result=show_result(record.to_json(), {})))
