"""Links to results, hazards, clauses and files."""

from collections.abc import Iterable
from itertools import groupby
from urllib.parse import quote

from reports.content.blocks import Span
from reports.status import Json, severity, status_of


def anchor(kind: str, name: str) -> str:
    """Names are unique within their kind, but can hold anything."""
    return f"{kind}-{name.encode(errors='backslashreplace').hex()}"


def anchor_of(record: Json) -> str:
    return anchor("r", record["id"])


def link_to(record: Json) -> Span:
    return Span(record["id"], "strong", anchor_of(record))


def badge(record: Json) -> Span:
    return Span(status_of(record), status_of(record))


def by_outcome(records: Iterable[Json]) -> list[Span]:
    """Every record, worst first, each group after its badge."""
    spans = []
    for status, group in groupby(sorted(records, key=severity), status_of):
        spans += [Span(status, status), *(Span(record["id"], link=anchor_of(record)) for record in group)]
    return spans


def bundled(text: str, path: str) -> Span:
    """Opens this entry of the bundle from the HTML report."""
    return Span(text, file="./" + quote(path, errors="replace"))


def input_link(text: str, file: Json | None) -> Span:
    """`file` is an entry of the evidence's `files`. The bundle has no copy of a confidential one."""
    return bundled(text, file["copy"]) if file and file.get("copy") and "confidential" not in file else Span(text)
