"""The blocks of a report. Their text is plain: a template never reads it as markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reports.plots.canvas import Picture
from reports.status import Status


@dataclass
class Span:
    text: str
    style: str = ""  # "code", "hash", "alert", "muted", "strong", or a status, shown as a badge
    link: str = ""  # the anchor of a result


Content = str | Span | list[Span]  # a list is shown with commas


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
class Measures:
    rows: Sequence[tuple[str, str, str]]  # name, value, interval
    kind: str = "measures"


@dataclass
class Grid:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Content]]
    note: str = ""
    numeric: Sequence[int] = ()  # the columns to align right
    length: int | None = None  # of a record's own table, which a report may cut short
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
    kind: str = "figures"


@dataclass
class Result:
    anchor: str
    id: str
    status: Status
    basis: str
    check: str
    text: str
    reason: str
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


Block = Paragraph | Bullets | Facts | Measures | Grid | Figures | Result | Brief


@dataclass
class Section:
    title: str
    clauses: str
    blocks: list[Block] = field(default_factory=list)
    annex: bool = False
    lists_results: bool = False  # the HTML report has one list to filter in place of these sections


def stated(rows: Sequence[tuple[str, Content]]) -> Facts:
    """The facts that have something to say."""
    return Facts([(name, content) for name, content in rows if getattr(content, "text", content)])
