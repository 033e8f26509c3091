"""The report as an archival, tagged PDF. The text reaches typst as JSON data, so none of it is read as markup."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import typst

from reports.columns import PAGE_WIDTH, breakable, excerpt, paginate
from reports.content.blocks import Grid, Span
from reports.content.document import Document
from reports.fonts import PLAN_FONTS, Font, font_folder, printable, text_width
from reports.plots.canvas import Picture
from reports.status import COLOURS
from reports.text import visible

TEMPLATE = Path(__file__).parent / "templates" / "report.typ"
_MOST_LINKS = 120  # in one list; typst is slow on thousands


@dataclass(frozen=True)
class Manuscript:
    content: str  # JSON, for the template
    created: datetime
    fonts: tuple[Font, ...]  # those that the plan names


def prepare(document: Document) -> Manuscript:
    sections = [*document.sections, *filter(None, [document.further_signatures])]
    content = {"cover": _prepared(document.cover), "sections": _prepared(sections)}
    created = datetime.fromisoformat(document.cover.created)
    return Manuscript(json.dumps(content, ensure_ascii=False), created, PLAN_FONTS.get())


def typeset(manuscript: Manuscript, record: bytes) -> bytes:
    """`record` is the content of evidence.json, which is attached."""
    with font_folder(manuscript.content, manuscript.fonts) as folder:
        return typst.compile(
            TEMPLATE,
            font_paths=typst.Fonts(include_system_fonts=False, font_paths=[Path(folder)]),
            sys_inputs={
                "document": manuscript.content,
                "colours": json.dumps(COLOURS),
                "fonts": json.dumps([font.family for font in manuscript.fonts]),
                "record": record.decode(),
            },
            pdf_standards=["a-3a", "ua-1"],
            timestamp=int(manuscript.created.timestamp()),
        )


def _prepared(item: Any) -> Any:
    """A part of the document as JSON data, with every text printable and every table fitted to the page."""
    match item:
        case str():
            return _text(item, PLAN_FONTS.get())
        case [Span(), *_] if len(item) > _MOST_LINKS:
            return [_prepared(span) for span in _without_links(item)]
        case list() | tuple():
            return [_prepared(entry) for entry in item]
        case None | int() | float():
            return item
        case Span(style="hash"):
            return vars(item)
        case Span(style="command") if text_width(item.text) < PAGE_WIDTH:  # a place to break would be copied with it
            return vars(item) | {"text": printable(item.text)}
        case Picture():
            labels = [vars(label) | {"text": printable(visible(label.text))} for label in item.labels]
            return vars(item) | {"labels": labels}
        case Grid():
            return paginate(_fields(excerpt(item)))
    return _fields(item)


def _without_links(spans: Sequence[Span]) -> Iterator[Span]:
    for style, group in groupby(spans, lambda span: span.style):
        yield Span(", ".join(span.text for span in group), style)


def _fields(item: object) -> dict[str, Any]:
    return {
        name: entry if name in ("anchor", "link", "file") else _prepared(entry) for name, entry in vars(item).items()
    }


@lru_cache(4096)
def _text(text: str, _fonts: tuple[Font, ...]) -> str:
    """What is printable depends on the fonts."""
    return breakable(printable(visible(text)))
