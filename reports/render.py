"""Writes every view of an evidence record."""

from pathlib import Path

from reports.status import Json

REPORT_FILES = ("junit.xml", "report.sarif", "summary.md", "report.html", "report.pdf")


def write_reports(evidence: Json, folder: Path) -> None:
    """Write the reports beside `folder/evidence.json`, which holds `evidence`. They name that file by its hash."""
    from concurrent.futures import ThreadPoolExecutor
    from hashlib import sha256

    from reports.content.document import MOST_IN_FULL, compose
    from reports.pdf import prepare, typeset

    record = (folder / "evidence.json").read_bytes()
    digest, abridged = sha256(record).hexdigest(), len(evidence["records"]) > MOST_IN_FULL
    printed = compose(evidence, digest, abridged=abridged)
    with ThreadPoolExecutor(1) as thread:
        pdf = thread.submit(typeset, prepare(printed), record)  # typst releases the GIL, so the rest runs beside it

        from reports.html import render_html
        from reports.junit import render_junit
        from reports.markdown import render_markdown
        from reports.sarif import render_sarif

        (folder / "junit.xml").write_bytes(render_junit(evidence))
        (folder / "report.sarif").write_bytes(render_sarif(evidence))
        (folder / "summary.md").write_bytes(render_markdown(evidence))
        (folder / "report.html").write_bytes(render_html(compose(evidence, digest) if abridged else printed))
        (folder / "report.pdf").write_bytes(pdf.result())
