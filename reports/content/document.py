"""The outline of the report."""

from collections.abc import Iterator
from dataclasses import dataclass

from reports.clauses import CHAPTERS, clause_name, is_under
from reports.content import closing, scope
from reports.content.argument import argument_sections
from reports.content.blocks import Brief, Paragraph, Result, Section, Span
from reports.content.cover import Cover, make_cover, more_signatories, signatories
from reports.content.links import badge, link_to
from reports.content.result import show_briefly, show_result
from reports.content.surroundings import Surroundings
from reports.status import OPEN, Json, findings, is_goal, severity, status_of
from reports.text import counted, shorten

MOST_IN_FULL = 100  # results: each takes most of a page and a megabyte of memory, so a longer PDF is abridged
_GOALS, _UNFILED = "Aggregated and unchecked requirements", "Other results"


@dataclass
class Document:
    title: str  # whole, where the cover may cut it
    cover: Cover
    sections: list[Section]
    results: list[Result | Brief]  # those of the sections, in the order of the plan
    findings: list[tuple[Span, Span, str]]  # all that are open, worst first: ID, outcome and reason
    signatures: Section  # of everyone
    further_signatures: Section | None  # of those for whom the decision page has no room


def compose(evidence: Json, digest: str, *, abridged: bool = False) -> Document:
    """`digest` is the SHA-256 of evidence.json. Abridged, only findings and waivers keep their plots and tables."""
    records = evidence["records"]
    brief = _briefly_shown(records) if abridged else {}
    around = Surroundings.of(evidence, brief)
    results = [(show_briefly if record["id"] in brief else show_result)(record, around) for record in records]
    sections = [
        scope.scope_section(evidence),
        scope.matrix_section(evidence, brief),
        *scope.hazard_sections(evidence),
        scope.methods_section(evidence, around.assumptions),
        *argument_sections(evidence, around.assumptions, abridged=abridged),
        *([_brief_section(len(brief))] if brief else []),
        *_chapters(records, results),
        closing.changes_section(evidence),
        closing.findings_section(evidence),
        closing.coverage_section(evidence),
        closing.tool_section(evidence),
        closing.recheck_section(evidence, digest),
    ]
    others = more_signatories(evidence)
    return Document(
        evidence["title"],
        make_cover(evidence, digest),
        sections,
        results,
        [(link_to(record), badge(record), shorten(record["reason"], 160)) for record in findings(evidence)],
        closing.signatures_section("Signatures", signatories(evidence)),
        closing.signatures_section("Further signatures", others) if others else None,
    )


def _briefly_shown(records: list[Json]) -> dict[str, Json]:
    worst = sorted((record for record in records if status_of(record) in (*OPEN, "waived")), key=severity)
    in_full = {record["id"] for record in worst[:MOST_IN_FULL]}
    return {record["id"]: record for record in records if record["id"] not in in_full}


def _brief_section(count: int) -> Section:
    introduction = Paragraph(
        f"To keep this report to a usable length, it shows {counted(count, 'result')} in brief: with settings, values "
        "and assumptions, but without plots and tables. Those are in report.html and in the attached evidence.json. "
        f"Open findings and waived results are shown in full, up to the worst {MOST_IN_FULL}."
    )
    return Section("Results shown in brief", "", [introduction])


def _chapters(records: list[Json], results: list[Result | Brief]) -> Iterator[Section]:
    filed: dict[str, list[tuple[str, Result | Brief]]] = {title: [] for title in (_GOALS, *CHAPTERS, _UNFILED)}
    for record, result in zip(records, results, strict=True):
        title = next((title for title, clauses in CHAPTERS.items() if is_under(record["clause"], clauses)), _UNFILED)
        filed[_GOALS if is_goal(record) else title].append((record["clause"], result))
    for title, entries in filed.items():
        if entries:
            numbers = sorted({clause for clause, _ in entries if clause})
            clauses = ", ".join(map(clause_name, numbers))
            yield Section(title, clauses, [result for _, result in entries], lists_results=True)
