"""The decision page. Its lists and texts are bounded, so that it stays one page; later sections have them whole."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from reports.clauses import CLAUSES, STANDARD, coverage
from reports.content.blocks import Content, Span
from reports.content.links import anchor_of, badge, input_link
from reports.fonts import text_width
from reports.named_files import model_files
from reports.status import (
    WORST_FIRST,
    Json,
    Status,
    caveats,
    count_statuses,
    findings,
    flagged_changes,
    headline,
    is_goal,
    overall_status,
    requirements_in,
    reuse_text,
    status_of,
)
from reports.text import counted, one_line, shorten, time_text

_MOST_FILES, _MOST_SIGNATORIES, _MOST_WAIVERS = 6, 3, 3
_LINES = 18  # for the hashes and the excerpts together
_ROLES = ("Prepared by", "Reviewed by", "Approved by")


@dataclass
class Excerpt:
    title: str
    rows: list[tuple[Span, Span, str]]
    rest: str

    @property
    def lines(self) -> int:
        return len(self.rows) + bool(self.rest)


@dataclass
class Cover:
    title: str
    organisation: str
    standard: str
    created: str
    reference: str
    status: Status
    headline: str
    summary: str
    counts: list[tuple[Status, int]]
    facts: list[tuple[str, Content]]
    hashes: list[tuple[Content, Content]]
    excerpts: list[Excerpt]
    signatories: list[tuple[str, str]]


def signatories(evidence: Json) -> list[tuple[str, str]]:
    named = [(entry["role"], entry["name"] or "") for entry in evidence["signatories"]]
    return named or [(role, "") for role in _ROLES]


def make_cover(evidence: Json, digest: str) -> Cover:
    counts, hashes = count_statuses(evidence), _hashes(evidence, digest)
    facts = [
        ("Item", evidence["item"] or ", ".join(evidence["models"]) or evidence["title"]),
        ("Life-cycle stage", evidence["stage"] or "not stated"),
        ("Date", time_text(evidence["created"])),
        ("Tool", f"{evidence['tool']['name']} {evidence['tool']['version']}"),
    ]
    return Cover(
        title=_line(evidence["title"], 44),
        organisation=_line(evidence["organisation"], 32),
        standard=STANDARD,
        created=evidence["created"],
        reference=digest[:12],
        status=overall_status(evidence),
        headline=headline(evidence),
        summary=_summary(evidence),
        counts=[(status, counts[status]) for status in WORST_FIRST],
        facts=[(name, _line(text, 36)) for name, text in facts],
        hashes=hashes,
        excerpts=_excerpts(evidence, _LINES - len(hashes)),
        signatories=[(_line(role, 17), _line(name, 15)) for role, name in signatories(evidence)[:_MOST_SIGNATORIES]],
    )


def more_signatories(evidence: Json) -> list[tuple[str, str]]:
    return signatories(evidence)[_MOST_SIGNATORIES:]


def _line(text: str, width: float) -> str:
    """The start of the text, up to a printed width in units of the font size."""
    text = one_line(text)
    lengths = range(1, min(len(text), int(4 * width)) + 1)
    return shorten(text, bisect_right(lengths, width, key=lambda length: text_width(text[:length])))


def _summary(evidence: Json) -> str:
    records = evidence["records"]
    gaps = sum(coverage(number, evidence)[0] in ("not done", "no conclusion") for number in CLAUSES)
    flagged = len(flagged_changes(evidence))
    real = sum(status_of(record) == "holds" and record["details"].get("arithmetic") == "real" for record in records)
    failed = sum(test["outcome"] != "holds" for test in evidence["tool"]["selftest"] or [])
    erring = sum(status_of(record) == "error" and not is_goal(record) for record in records)
    counts, total = count_statuses(evidence), counted(len(requirements_in(evidence)), "requirement")
    remarks = [
        f"{counts['violated']:,} of {total} violated" if counts["violated"] else total,
        f"{counted(erring, 'check')} could not run" if erring else "",
        *caveats(evidence),
        f"exit status {evidence['decision']['exit_status']}",
        reuse_text(evidence),
        f"{gaps} of {len(CLAUSES)} clauses not covered" if gaps else "",
        f"{counted(real, 'proof')} over the real numbers only" if real else "",
        f"{counted(flagged, 'change')} since the baseline to review" if flagged else "",
        f"{counted(failed, 'self-test')} of the tool failed" if failed else "",
    ]
    return " · ".join(filter(None, remarks))


def _hashes(evidence: Json, digest: str) -> list[tuple[Content, Content]]:
    files = [(name, evidence["files"][name]) for name in model_files(evidence)]
    record = {"sha256": digest, "copy": "evidence.json"}
    shown = [*files[:_MOST_FILES], (evidence["plan"]["name"], evidence["plan"]), ("evidence.json", record)]
    rows: list[tuple[Content, Content]] = [
        (input_link(_line(name, 20), file), Span(file["sha256"] or "not read", "hash")) for name, file in shown
    ]
    if rest := len(files[_MOST_FILES:]):
        rows.insert(_MOST_FILES, (counted(rest, "more model file"), Span("see the appendix of input files", "muted")))
    return rows


def _terms(record: Json) -> str:
    waiver = record["waiver"]
    return f"{record['outcome'].capitalize()}; until {waiver['expires']}, by {waiver['approver']}: {waiver['reason']}"


def _excerpts(evidence: Json, lines: int) -> list[Excerpt]:
    """Findings and waivers come first; the other requirements get the lines that are left."""
    records, open_records = evidence["records"], findings(evidence)

    def having(*statuses: Status) -> list[Json]:
        return [record for status in statuses for record in records if status_of(record) == status]

    waivers = _excerpt("Waivers", having("waived"), _terms, _MOST_WAIVERS + 1)
    worst = _excerpt("Open findings", open_records, lambda record: record["reason"], lines - waivers.lines)
    lines -= waivers.lines + worst.lines + 2  # a title takes two
    if lines < 2 or not (others := having("holds", "measured")):
        return [worst, waivers]
    title = "Requirements" if len(others) == len(records) else "Other requirements"
    return [worst, waivers, _excerpt(title, others, lambda record: record["requirement"]["text"], lines)]


def _excerpt(title: str, records: list[Json], text_of: Callable[[Json], str], lines: int) -> Excerpt:
    shown = records if len(records) <= lines else records[: lines - 1]
    names = [_line(record["id"], 9) for record in shown]
    width = 48 - max(map(text_width, names), default=0)
    rows = [
        (Span(name, "strong", anchor_of(record)), badge(record), _line(text_of(record), width))
        for name, record in zip(names, shown, strict=True)
    ]
    where = "the traceability matrix" if title.lower().endswith("requirements") else "“Findings, waivers and limits”"
    rest = f"And {len(records) - len(shown):,} more: see {where}." if len(shown) < len(records) else ""
    return Excerpt(title, rows, rest if records else "None.")
