"""The report as an archival, tagged PDF. The text reaches typst as JSON data, so none of it is read as markup."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import typst

from analyses.evidence import plain
from reports.columns import breakable, paginate
from reports.content.document import Document
from reports.fonts import font_folder, printable
from reports.status import COLOURS
from reports.text import visible

TEMPLATE = Path(__file__).parent / "templates" / "report.typ"


def render_pdf(document: Document, record: bytes) -> bytes:
    """`record` is the content of evidence.json, which is attached."""
    content = _prepare({"cover": plain(document.cover), "sections": plain(document.sections)})
    inputs = {"document": json.dumps(content), "colours": json.dumps(COLOURS), "record": record.decode()}
    with font_folder() as folder:
        return typst.compile(
            TEMPLATE,
            font_paths=typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=[Path(folder)]),
            sys_inputs=inputs,
            pdf_standards=["a-3a", "ua-1"],
            timestamp=int(datetime.fromisoformat(document.cover.created).timestamp()),
        )


def _prepare(item: Any, name: str = "") -> Any:
    """Makes every text printable and every table fit the page."""
    if name in ("anchor", "link", "svg"):
        return item
    if name == "labels":
        return [{**label, "text": printable(visible(label["text"]))} for label in item]
    if isinstance(item, str):
        return breakable(printable(visible(item)))
    if isinstance(item, list):
        return [_prepare(entry) for entry in item]
    if not isinstance(item, dict) or item.get("style") == "hash":
        return item
    prepared = {key: _prepare(entry, key) for key, entry in item.items()}
    return paginate(prepared) if item.get("kind") == "grid" else prepared
