"""The sections after the results: changes, findings, clause coverage, the tool and the input files."""

from collections import defaultdict
from collections.abc import Sequence

from reports.clauses import CLAUSES, STANDARD, coverage
from reports.content.blocks import Block, Bullets, Content, Facts, Grid, Paragraph, Section, Span, filled
from reports.content.links import anchor, badge, bundled, by_outcome, input_link, link_to
from reports.status import Json, bases_used, findings, reuse_text, waiver_text
from reports.text import describe, time_text

_LIMITS = (
    "The results apply to the files with the stated hashes. A retrained, converted or quantised model needs a new run.",
    "The report shows whether the written requirements hold, not whether they are the right ones or enough.",
    "A result on sample points or traces says nothing about the rest of the operating domain.",
    "Numbers are rounded for print, bounds and intervals outward, and long series are thinned, keeping their "
    "extremes; evidence.json has them in full. A character that cannot be printed appears as its code point, such as "
    "[U+0007].",
)
_CONFIDENTIAL = (
    "Confidential files are not in the bundle, and the details of the results that come from them are encrypted. "
    "Whoever holds those files can recheck these results too, by adding --against PLAN.yaml."
)
# For each basis, what must be right for the verdict to be right.
_TRUSTED = {
    "certified": "The import of the ONNX file, the reading of the requirement, the certificate checker, and IEEE 754 "
    "arithmetic. Not the search.",
    "proved": "The import of the ONNX file, the reading of the requirement, the search or solver that found the proof, "
    "and IEEE 754 arithmetic.",
    "counterexample": "The reading of the requirement, and the runtime that replayed the case. Not the search.",
    "statistical": "The reading of the data and its labels, the runtime, and the code of the statistics.",
    "observed": "The reading of the data, the source that produced it, and the code that evaluates the requirement.",
    "reviewed": "The reviewers, and whoever entered their result in the plan.",
    "aggregated": "All that its checks and children trust, and the breakdown of the requirement into them.",
}
_FILES_OF_A_FOLDER = 20


def changes_section(evidence: Json) -> Section:
    section = Section("Changes since the baseline", "Clause 5.2")
    if not (baseline := evidence["baseline"]):
        section.blocks.append(Paragraph("No baseline was given, so a removed or weakened requirement would not show."))
        return section
    facts = [
        ("Baseline", baseline["title"]),
        ("Date", baseline["created"]),
        ("SHA-256", Span(baseline["sha256"], "hash")),
    ]
    links = {record["id"]: link_to(record) for record in evidence["records"]}
    rows: list[list[Content]] = [
        [
            links.get(change["id"], Span(change["id"] or "plan", "strong")),
            Span(change["change"], "alert" if change["flagged"] else ""),
            "yes" if change["flagged"] else "no",
            change["detail"],
        ]
        for change in sorted(baseline["changes"], key=lambda change: not change["flagged"])
    ]
    changes = Grid("", ["ID", "Change", "To review", "Detail"], rows) if rows else Paragraph("Nothing has changed.")
    section.blocks += [Facts(facts), changes]
    return section


def findings_section(evidence: Json) -> Section:
    records = evidence["records"]
    rows: list[list[Content]] = [[link_to(record), badge(record), record["reason"]] for record in findings(evidence)]
    waivers = [_waiver(record) for record in records if record["waiver"]]
    blocks: list[Block] = [
        Grid("Open findings", ["ID", "Outcome", "Reason"], rows) if rows else Paragraph("No finding is open."),
        Grid("Waivers", ["ID", "Outcome", "Terms", "Bound to"], waivers)
        if waivers
        else Paragraph("Nothing is waived."),
        Bullets("Limits", _LIMITS),
    ]
    return Section("Findings, waivers and limits", "Clause 5.2", blocks)


def signatures_section(title: str, signatories: Sequence[tuple[str, str]]) -> Section:
    lines = [[role, name, "_" * 12, "_" * 22] for role, name in signatories]
    return Section(title, "", [Grid("", ["Role", "Name", "Date", "Signature"], lines)])


def _waiver(record: Json) -> list[Content]:
    hashes = Span("\n".join(digest[:12] for digest in record["waiver"]["hashes"]), "code")
    return [link_to(record), badge(record), waiver_text(record), hashes]


def coverage_section(evidence: Json) -> Section:
    rows: list[list[Content]] = []
    for number, clause in CLAUSES.items():
        state, records = coverage(number, evidence)
        where: Content = by_outcome(records) or ("Stated under “Scope”." if state == "addressed" else "–")
        if state == "not applicable":
            where = evidence["not_applicable"][number]
        style = {"addressed": "", "not applicable": "muted"}.get(state, "alert")
        name = Span(number.replace(" ", "\u00a0"), "strong", anchor=anchor("c", number))
        rows.append([name, clause.topic, Span(state, style), where])
    introduction = Paragraph(
        f"This report is structured after {STANDARD}, an unpublished draft of guidance, and claims no conformity with "
        "it. Where a method is filed is this tool's choice: the draft does not name STL, the proportional "
        "chance criterion or ONNX. “Addressed” means that there is evidence, not that the evidence is favourable."
    )
    grid = Grid("", ["Clause", "Topic", "Coverage", "Evidence or reason"], rows)
    return Section("Clause coverage", "", [introduction, grid], annex=True)


def tool_section(evidence: Json) -> Section:
    tool = evidence["tool"]
    facts = [
        ("Tool", f"{tool['name']} {tool['version']}"),
        ("Platform", f"Python {tool['python']}, {tool['platform']}"),
        ("Libraries", ", ".join(f"{name} {version}" for name, version in tool["libraries"].items())),
        ("Options", describe(evidence["options"])),
    ]
    used = bases_used(evidence)
    if "certified" in used and (lines := tool.get("trusted_lines")):
        facts.append(
            (
                "Trusted source",
                f"At most {lines['plan']:,} lines for a certified result; {lines['vnnlib']:,} for VNN-LIB alone",
            )
        )
    trusted: list[list[Content]] = [[Span(basis, "strong"), text] for basis, text in _TRUSTED.items() if basis in used]
    blocks: list[Block] = [Facts(filled(facts))]
    if trusted:
        blocks.append(Grid("Trusted parts", ["Basis", "What must be right"], trusted))
    return Section("The tool", "", [*blocks, _self_test(tool["selftest"]), _reuse(evidence)], annex=True)


def _self_test(tests: list[Json] | None) -> Block:
    if not tests:
        return Paragraph("The tool's self-test was not run with this evidence.")
    rows: list[list[Content]] = [
        [test["id"], "passed" if test["outcome"] == "holds" else Span("failed", "alert"), test["reason"]]
        for test in tests
    ]
    return Grid("Self-test on this machine", ["Test", "Result", "Detail"], rows)


def _reuse(evidence: Json) -> Block:
    runs = defaultdict(list)
    for record in evidence["records"]:
        if record["reused"]:
            runs[record["reused"]].append(record)
    if not runs:
        return Paragraph("Every result was computed in this run; none came from the cache.")
    rows: list[list[Content]] = [[time_text(run), str(len(runs[run])), by_outcome(runs[run])] for run in sorted(runs)]
    note = (
        f"{reuse_text(evidence)}, each marked where it is shown. A result is reused only if its requirement, the files "
        "that it read and the tool are unchanged, and a proof only if it has a certificate."
    )
    return Grid("Results reused from the cache", ["Computed in the run of", "Results", "Requirements"], rows, note, [1])


def recheck_section(evidence: Json, digest: str) -> Section:
    signer = evidence["signer"]
    facts: list[tuple[str, Content]] = [
        ("Command", Span("workbench recheck DIR" + (" --key PUBLIC.pem" if signer else ""), "code")),
        ("Hashes alone", Span("sha256sum --check SHA256SUMS", "code")),
        ("Signing key", Span(signer["keyid"], "hash") if signer else "none: hashes show damage, but not who made this"),
    ]
    files = {evidence["plan"]["name"]: evidence["plan"], **evidence["files"]}
    unlisted = {name for names in evidence["patterns"].values() for name in names[_FILES_OF_A_FOLDER:]}
    rows: list[list[Content]] = [
        [
            input_link(f"{name} (confidential)" if "confidential" in file else name, file),
            Span(file["sha256"] or "not read", "hash"),
        ]
        for name, file in files.items()
        if name not in unlisted
    ]
    if unlisted:
        rows.append([f"and {len(unlisted):,} more from folders", "listed in evidence.json"])
    rows.append([bundled("evidence.json", "evidence.json"), Span(digest, "hash")])
    introduction = Paragraph(
        "This report is a view of evidence.json, which is attached to the PDF. The command below checks the hashes, "
        "the signature, the certificates and the counterexamples of the bundle DIR on any machine. It runs no code "
        "from the bundle."
    )
    note = _CONFIDENTIAL if any("confidential" in file for file in files.values()) else ""
    blocks: list[Block] = [introduction, Facts(facts), Grid("Input files", ["File", "SHA-256"], rows, note)]
    return Section("Input files, and how to recheck", "", blocks, annex=True)
