"""Makes every view of an evidence record."""

from pathlib import Path

from reports.status import Json

REPORT_FILES = ("junit.xml", "report.sarif", "summary.md", "report.html", "report.pdf")


def render_reports(evidence: Json, record: bytes, folder: Path = Path()) -> dict[str, bytes]:
    """By file name. `record` is the content of evidence.json, which the reports name by its hash.

    `folder` is the bundle, for its copies of the fonts that the plan names.
    """
    from reports.fonts import also_using

    names = dict.fromkeys(
        name for pattern in evidence.get("fonts") or () for name in evidence["patterns"].get(pattern, ())
    )
    with also_using([folder / evidence["files"][name]["copy"] for name in names]):
        return _render(evidence, record)


def _render(evidence: Json, record: bytes) -> dict[str, bytes]:
    from concurrent.futures import ThreadPoolExecutor
    from hashlib import sha256

    from reports.content.document import MOST_IN_FULL, compose
    from reports.pdf import prepare, typeset

    digest, abridged = sha256(record).hexdigest(), len(evidence["records"]) > MOST_IN_FULL
    printed = compose(evidence, digest, abridged=abridged)
    with ThreadPoolExecutor(1) as thread:
        pdf = thread.submit(typeset, prepare(printed), record)  # typst releases the GIL, so the rest runs beside it

        from reports.html import render_html
        from reports.junit import render_junit
        from reports.markdown import render_markdown
        from reports.sarif import render_sarif

        return {
            "junit.xml": render_junit(evidence),
            "report.sarif": render_sarif(evidence),
            "summary.md": render_markdown(evidence),
            "report.html": render_html(compose(evidence, digest) if abridged else printed),
            "report.pdf": pdf.result(),
        }
