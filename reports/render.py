"""Writes every view of an evidence record."""

import hashlib
from pathlib import Path

from reports.status import Json

REPORT_FILES = ("junit.xml", "report.sarif", "summary.md", "report.html", "report.pdf")


def write_reports(evidence: Json, folder: Path) -> None:
    """Write the reports beside `folder/evidence.json`, which holds `evidence`. They name that file by its hash."""
    from reports.content.document import compose
    from reports.html import render_html
    from reports.junit import render_junit
    from reports.markdown import render_markdown
    from reports.pdf import render_pdf
    from reports.sarif import render_sarif

    record = (folder / "evidence.json").read_bytes()
    (folder / "junit.xml").write_bytes(render_junit(evidence))
    (folder / "report.sarif").write_bytes(render_sarif(evidence))
    (folder / "summary.md").write_bytes(render_markdown(evidence))
    document = compose(evidence, hashlib.sha256(record).hexdigest())
    (folder / "report.html").write_bytes(render_html(document))
    (folder / "report.pdf").write_bytes(render_pdf(document, record))
