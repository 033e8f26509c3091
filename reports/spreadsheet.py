"""The traceability matrix as a workbook. Every cell is written as text, so none can be a formula."""

import io
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import xlsxwriter

from reports.status import COLOURS, Json, headline, is_goal, status_of, tally, waiver_text
from reports.text import shorten, visible

_LONGEST_CELL = 32_000  # Excel's limit is 32,767
_COLUMNS = {
    "ID": 16,
    "Text": 60,
    "Parent": 14,
    "Integrity level": 12,
    "Hazards": 12,
    "Outcome": 13,
    "Basis": 14,
    "Check": 16,
    "Clause": 10,
    "Result": 60,
    "Waiver": 30,
    "Evidence": 40,
}


def render_spreadsheet(evidence: Json, digest: str, *, stale: bool = False) -> bytes:
    """`digest` is the SHA-256 of evidence.json."""
    records = evidence["records"]
    attributes = list(dict.fromkeys(name for record in records for name in record["requirement"].get("attributes", ())))
    about = [
        ["Title", evidence["title"]],
        ["Decision", f"{headline(evidence)}. {tally(evidence)}"],
        ["Created", evidence["created"]],
        ["SHA-256 of evidence.json", digest],
        ["Note", "This is a view of the evidence. It is not signed, and `workbench recheck` does not cover it."],
    ]
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"created": datetime.fromisoformat(evidence["created"]).replace(tzinfo=None)})
        # With the text format, a cell stays text even after it has been edited.
        text = {"num_format": "@", "text_wrap": True, "valign": "top"}
        plain, head = book.add_format(text), book.add_format(text | {"bold": True, "bg_color": "#f1f4f8"})
        outcomes = {name: book.add_format(text | {"bold": True, "font_color": ink}) for name, ink in COLOURS.items()}
        matrix, top = book.add_worksheet("Traceability"), int(stale)
        if stale:
            matrix.write_string(0, 0, "STALE: a later run did not finish.")
        _write(matrix, top, [*_COLUMNS, *attributes], head)
        for row, record in enumerate(records, top + 1):
            _write(matrix, row, _row(record, attributes), plain)
            matrix.write_string(row, list(_COLUMNS).index("Outcome"), status_of(record), outcomes[status_of(record)])
        for column, width in enumerate([*_COLUMNS.values(), *[18] * len(attributes)]):
            matrix.set_column(column, column, width)
        matrix.freeze_panes(top + 1, 1)
        matrix.autofilter(top, 0, top + len(records), len(_COLUMNS) + len(attributes) - 1)
        summary = book.add_worksheet("Evidence")
        summary.set_column(0, 0, 26)
        summary.set_column(1, 1, 90)
        for row, cells in enumerate(about):
            _write(summary, row, cells, plain)
    return stream.getvalue()


def _write(sheet: Any, row: int, cells: Sequence[str], style: Any) -> None:
    for column, cell in enumerate(cells):
        text = shorten(visible(cell), _LONGEST_CELL)
        if text.startswith("<r>"):  # which the library would take for markup
            text = f" {text}"
        if text:
            sheet.write_string(row, column, text, style)


def _row(record: Json, attributes: Sequence[str]) -> list[str]:
    requirement, weakest = record["requirement"], record["details"].get("weakest_basis")
    files = [f"{name} ({digest[:12]})" for name, digest in record["hashes"].items()]
    return [
        record["id"],
        requirement["text"],
        requirement.get("check_of") or ", ".join(requirement.get("parents", ())),
        requirement.get("level", ""),
        ", ".join(requirement["hazards"]),
        status_of(record),
        f"{record['basis']} (weakest: {weakest})" if weakest else record["basis"],
        "" if is_goal(record) else requirement["kind"],
        record["clause"],
        record["reason"],
        waiver_text(record),
        "\n".join([*requirement.get("parts", ()), *files, *record["attachments"]]),
        *(requirement.get("attributes", {}).get(name, "") for name in attributes),
    ]
