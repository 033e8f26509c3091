"""The decision page. Its lists and texts are bounded, so that it stays one page; later sections have them whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from reports.clauses import CLAUSES, STANDARD, coverage
from reports.content.blocks import Content, Span
from reports.content.result import anchor_of, badge
from reports.status import (
    OPEN,
    STATUSES,
    Json,
    Status,
    count_statuses,
    flagged_changes,
    headline,
    overall_status,
    status_of,
)
from reports.text import clip, counted, one_line

_MOST_FILES, _MOST_OPEN, _MOST_WAIVERS, _MOST_SIGNATORIES = 3, 5, 3, 3
_ROLES = ("Prepared by", "Reviewed by", "Approved by")


@dataclass
class Excerpt:
    title: str
    rows: list[tuple[Span, Span, str]]
    rest: str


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
    hashes: list[tuple[str, Content]]
    excerpts: list[Excerpt]
    signatories: list[tuple[str, str]]


def signatories(evidence: Json) -> list[tuple[str, str]]:
    named = [(entry["role"], entry["name"] or "") for entry in evidence["signatories"]]
    return named or [(role, "") for role in _ROLES]


def make_cover(evidence: Json, digest: str) -> Cover:
    counts, records = count_statuses(evidence), evidence["records"]
    unresolved = [record for status in OPEN for record in records if status_of(record) == status]
    waived = [record for record in records if status_of(record) == "waived"]
    facts = [
        ("Item", evidence["item"] or ", ".join(evidence["models"]) or evidence["title"]),
        ("Life-cycle stage", evidence["stage"] or "not stated"),
        ("Date", evidence["created"].replace("T", " ").replace("Z", " UTC")),
        ("Tool", f"{evidence['tool']['name']} {evidence['tool']['version']}"),
    ]
    return Cover(
        title=clip(one_line(evidence["title"]), 44),
        organisation=clip(one_line(evidence["organisation"]), 32),
        standard=STANDARD,
        created=evidence["created"],
        reference=digest[:12],
        status=overall_status(evidence),
        headline=headline(evidence),
        summary=_summary(evidence),
        counts=[(status, counts[status]) for status in STATUSES],
        facts=[(name, clip(one_line(text), 36)) for name, text in facts],
        hashes=_hashes(evidence, digest),
        excerpts=[
            _excerpt("Open findings", unresolved, [record["reason"] for record in unresolved], _MOST_OPEN),
            _excerpt("Waivers", waived, [_terms(record) for record in waived], _MOST_WAIVERS),
        ],
        signatories=[
            (clip(one_line(role), 17), clip(one_line(name), 15))
            for role, name in signatories(evidence)[:_MOST_SIGNATORIES]
        ],
    )


def more_signatories(evidence: Json) -> list[tuple[str, str]]:
    return signatories(evidence)[_MOST_SIGNATORIES:]


def _summary(evidence: Json) -> str:
    records = evidence["records"]
    gaps = sum(coverage(number, evidence)[0] in ("not done", "no conclusion") for number in CLAUSES)
    flagged = len(flagged_changes(evidence))
    real = sum(status_of(record) == "holds" and record["details"].get("arithmetic") == "real" for record in records)
    failed = sum(test["outcome"] != "holds" for test in evidence["tool"]["selftest"] or [])
    sentences = [
        f"{counted(len(records), 'requirement')}; exit status {evidence['decision']['exit_status']}.",
        f"{gaps} of {len(CLAUSES)} clauses not covered." if gaps else "",
        f"{counted(real, 'proof')} over the real numbers only." if real else "",
        f"{counted(flagged, 'change')} since the baseline to review." if flagged else "",
        f"{counted(failed, 'self-test')} of the tool failed." if failed else "",
    ]
    return " ".join(filter(None, sentences))


def _hashes(evidence: Json, digest: str) -> list[tuple[str, Content]]:
    names = dict.fromkeys(name for model in evidence["models"].values() for name in model["files"])
    files = [(name, evidence["files"][name]["sha256"]) for name in names if name in evidence["files"]]
    shown = [*files[:_MOST_FILES], (evidence["plan"]["name"], evidence["plan"]["sha256"]), ("evidence.json", digest)]
    rows: list[tuple[str, Content]] = [(clip(one_line(name), 20), Span(value, "hash")) for name, value in shown]
    if rest := len(files[_MOST_FILES:]):
        rows.insert(_MOST_FILES, (counted(rest, "more model file"), Span("see the appendix of input files", "muted")))
    return rows


def _terms(record: Json) -> str:
    waiver = record["waiver"]
    return f"{record['outcome'].capitalize()}; until {waiver['expires']}, by {waiver['approver']}: {waiver['reason']}"


def _excerpt(title: str, records: Sequence[Json], texts: Sequence[str], most: int) -> Excerpt:
    room = 68 if len(records) <= most // 2 else 40  # two lines each for a few, otherwise one
    rows = [
        (Span(clip(one_line(record["id"]), 9), "strong", anchor_of(record)), badge(record), clip(one_line(text), room))
        for record, text in zip(records[:most], texts, strict=False)
    ]
    rest = f"And {len(records) - most} more, under “Findings, waivers and limits”." if len(records) > most else ""
    return Excerpt(title, rows, rest if records else "None.")
