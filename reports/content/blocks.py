"""The blocks of a report. Their text is plain: a template never reads it as markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from reports.plots.canvas import Picture
from reports.status import Status


@dataclass
class Span:
    text: str
    style: str = ""  # "code", "command", "hash", "alert", "muted", "strong", or a status, shown as a badge
    link: str = ""  # an anchor in the report
    anchor: str = ""  # its own, for links to it
    file: str = ""  # an address in the bundle, which only the HTML report can open


Content = str | Span | list[Span]  # a list is shown with commas, but for a badge, which heads those after it


@dataclass
class Paragraph:
    text: Content
    kind: str = "paragraph"


@dataclass
class Bullets:
    title: str
    entries: Sequence[Content]
    kind: str = "bullets"


@dataclass
class Facts:
    rows: Sequence[tuple[str, Content]]
    kind: str = "facts"


@dataclass
class Notes:
    """Facts in small print, each running on from its name."""

    rows: Sequence[tuple[str, Content]]
    style: str = "settings"  # or "assumptions" or "replay", which have a line each
    kind: str = "notes"


@dataclass
class Measures:
    rows: Sequence[tuple[str, str, str, str]]  # words, value, interval, and the name in the record
    note: str = ""
    kind: str = "measures"


@dataclass
class Grid:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Content]]
    note: str = ""
    numeric: Sequence[int] = ()  # the columns to align right
    length: int | None = None  # of a record's own table, which a report may cut short
    minor: bool = False  # it explains no finding, so the PDF cuts it shorter
    kind: str = "grid"


@dataclass
class Figure:
    title: str
    note: str
    picture: Picture | None


@dataclass
class Figures:
    """One row."""

    figures: list[Figure]
    columns: int
    beside: Measures | None = None  # in the column that is left over
    kind: str = "figures"


@dataclass
class Diagram:
    """One tall picture in strips, each with what it shows in words."""

    strips: list[tuple[Picture, str]]
    kind: str = "diagram"


@dataclass
class Result:
    anchor: str
    id: str
    status: Status
    basis: str
    check: str
    text: str
    asked: str
    reason: str
    trace: list[Span]  # its hazards and its clause
    blocks: "list[Block]"
    kind: str = "result"


@dataclass
class Brief:
    """A result without its plots and tables, in the PDF of a long plan."""

    anchor: str
    id: str
    status: Status
    basis: str
    text: str
    reason: str
    facts: Sequence[tuple[str, Content]]
    kind: str = "brief"


Block = Paragraph | Bullets | Facts | Notes | Measures | Grid | Figures | Diagram | Result | Brief


@dataclass
class Section:
    title: str
    clauses: str
    blocks: list[Block] = field(default_factory=list)
    annex: bool = False
    lists_results: bool = False  # the HTML report has one list to filter in place of these sections


def filled(rows: Iterable[tuple[str, Content]]) -> list[tuple[str, Content]]:
    """The facts that have something to say."""
    return [(name, content) for name, content in rows if getattr(content, "text", content)]
