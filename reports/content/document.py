"""The outline of the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from reports.clauses import CHAPTERS, is_under
from reports.content import closing, scope
from reports.content.blocks import Result, Section
from reports.content.cover import Cover, make_cover
from reports.content.result import show_result
from reports.status import Json

_UNFILED = "Other results"


@dataclass
class Document:
    title: str  # whole, where the cover may cut it
    cover: Cover
    sections: list[Section]
    results: list[Result]  # those of the sections, in the order of the plan


def compose(evidence: Json, digest: str) -> Document:
    """`digest` is the SHA-256 of evidence.json."""
    results = [show_result(record, evidence["domain"]) for record in evidence["records"]]
    sections = [
        scope.scope_section(evidence),
        scope.matrix_section(evidence),
        *scope.hazard_sections(evidence),
        scope.methods_section(evidence),
        *_chapters(evidence["records"], results),
        closing.changes_section(evidence),
        closing.findings_section(evidence),
        closing.coverage_section(evidence),
        closing.tool_section(evidence),
        closing.recheck_section(evidence, digest),
    ]
    return Document(evidence["title"], make_cover(evidence, digest), sections, results)


def _chapters(records: list[Json], results: list[Result]) -> Iterator[Section]:
    filed: dict[str, list[tuple[str, Result]]] = {title: [] for title in (*CHAPTERS, _UNFILED)}
    for record, result in zip(records, results, strict=True):
        title = next((title for title, clauses in CHAPTERS.items() if is_under(record["clause"], clauses)), _UNFILED)
        filed[title].append((record["clause"], result))
    for title, entries in filed.items():
        if entries:
            numbers = sorted({clause for clause, _ in entries if clause})
            clauses = ", ".join(f"Clause {number}" if number[0].isdigit() else number for number in numbers)
            yield Section(title, clauses, [result for _, result in entries], lists_results=True)
