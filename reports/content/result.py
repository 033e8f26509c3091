"""The blocks that show one record: what was asked and found, the pictures and figures, and last the settings."""

import posixpath
from collections.abc import Iterator

from analyses.outward import bound_text
from reports.clauses import clause_name, listed_clause
from reports.content.asked import asked
from reports.content.blocks import Block, Brief, Content, Figures, Grid, Notes, Paragraph, Result, Span, filled
from reports.content.counterexample import is_counterexample, replay_command, with_units
from reports.content.figures import figure_rows
from reports.content.links import anchor, anchor_of, bundled, by_outcome, input_link
from reports.content.surroundings import Surroundings
from reports.content.tables import grid, measures
from reports.status import Json, Status, basis_text, is_goal, status_of, waiver_text
from reports.text import counted, describe, time_text

ARITHMETIC = {
    "model": "real numbers and the model's floating point",
    "real": "real numbers only; rounding is not covered",
}
_ARITHMETIC_DETAILS = ("arithmetic", "element_type", "runtime_gap")
_UNITS = {"tensor": ", as in the tensors", "plan": ", in the plan's units"}
_MOST_FILES = 12
_MOST_BESIDE = 14  # values that fit beside a plot
_Row = tuple[str, Content]


def show_result(record: Json, around: Surroundings) -> Result:
    """A record from a plan, or a bare one without its requirement."""
    requirement, bounds, tables = record.get("requirement", {}), record.get("bounds", {}), record["tables"]
    rows, values = figure_rows(record), measures(record) if record["values"] else None
    if values and rows and _has_room(rows[-1]) and len(values.rows) <= _MOST_BESIDE:
        rows[-1].beside, values = values, None
    replayed = [grid(with_units(table, record, around), bounds) for table in tables if is_counterexample(table)]
    others = [grid(table, bounds) for table in tables if not is_counterexample(table)]
    for table in others:
        table.minor = status_of(record) in ("holds", "measured")
    blocks: list[Block] = [
        *(Paragraph(Span(text, "alert")) for text in _warnings(record, around)),
        *rows[:1],
        *replayed,
        *([Notes(replay, "replay")] if (replay := filled(_replay(record, around, replayed))) else []),
        *rows[1:],
        *([values] if values else []),
        *others,
        *([Notes(assumed, "assumptions")] if (assumed := filled(_assumptions(record, around))) else []),
        Notes(filled(_settings(record, around))),
    ]
    kind, text, trace = requirement.get("kind", ""), requirement.get("text", ""), _trace(record, around)
    return Result(*_heading(record), kind, text, asked(requirement), record["reason"], trace, blocks)


def show_briefly(record: Json, around: Surroundings) -> Brief:
    values = measures(record)
    listed = "; ".join(f"{words}: {value} {interval}".strip() for words, value, interval, _ in values.rows)
    rows: list[_Row] = [
        ("Note", Span(" ".join(_warnings(record, around)), "alert")),
        ("Values", ". ".join(filter(None, [listed, values.note]))),
        *_replay(record, around, []),
        ("Traces to", ", ".join(span.text for span in _trace(record, around))),
        ("Assumptions", ", ".join(around.assumptions[text] for text in record["assumptions"])),
        *((name, _plain(content)) for name, content in _settings(record, around)),
    ]
    return Brief(*_heading(record), record["requirement"]["text"], record["reason"], filled(rows))


def _plain(content: Content) -> Content:
    return ", ".join(span.text for span in content) if isinstance(content, list) else content


def _has_room(row: Figures) -> bool:
    return row.columns == 2 and len(row.figures) == 1


def _heading(record: Json) -> tuple[str, str, Status, str]:
    """The anchor, ID, status and basis."""
    basis = "" if record["basis"] == "none" and not record.get("reused") else basis_text(record)
    return anchor_of(record), record["id"], status_of(record), basis


def _trace(record: Json, around: Surroundings) -> list[Span]:
    """The result's hazards and its clause."""
    if not around.in_bundle:
        return []
    spans = [Span(f"hazard {name}", link=anchor("h", name)) for name in record["requirement"]["hazards"]]
    requirement = record["requirement"]
    spans += [Span(f"parent {name}", link=anchor("r", name)) for name in requirement.get("parents", ())]
    if whole := requirement.get("check_of"):
        spans.append(Span(f"requirement {whole}", link=anchor("r", whole)))
    if level := requirement.get("level"):
        spans.append(Span(f"level {level}"))
    if clause := record["clause"]:
        listed = listed_clause(clause)
        spans.append(Span(clause_name(clause), link=anchor("c", listed) if listed else ""))
    return spans


def _warnings(record: Json, around: Surroundings) -> list[str]:
    """What limits the verdict, and so cannot wait for the settings."""
    usual = {name: entry.get("declared", [entry["low"], entry["high"]]) for name, entry in around.domain.items()}
    own = {
        name: ends for name, ends in record.get("requirement", {}).get("domain", {}).items() if ends != usual.get(name)
    }
    is_real = record["outcome"] == "holds" and record["details"].get("arithmetic") == "real"
    tied = () if "target_of" in record["details"] else around.ties.get(record["id"], ())
    left = ", ".join(target["id"] for target in tied if target["outcome"] == "violated")
    texts = [
        waiver_text(record),
        f"Its text was: {earlier}" if (earlier := record.get("requirement", {}).get("previous_text")) else "",
        f"The proof does not cover the target of {left}, which leaves the envelope that it assumes." if left else "",
        f"Own domain {describe(own, 1000)}." if own else "",
        "The proof is over the real numbers only; rounding is not covered." if is_real else "",
    ]
    return list(filter(None, texts))


def _replay(record: Json, around: Surroundings, tables: list[Grid]) -> Iterator[_Row]:
    if (counterexample := record["counterexample"]) and not tables:
        units = _UNITS.get(counterexample.get("units") or "", "")
        for side in ("inputs", "outputs"):
            yield f"Replayed {side}", describe(counterexample[side], 200, digits=9) + units
    if around.in_bundle and not is_goal(record) and record["basis"] != "reviewed":
        yield "To replay it, in the evidence folder", Span(replay_command(record), "command")


def _assumptions(record: Json, around: Surroundings) -> Iterator[_Row]:
    shared = [around.assumptions[text] for text in record["assumptions"] if text in around.assumptions]
    yield "Assumptions", " ".join(text for text in record["assumptions"] if text not in around.assumptions)
    yield "Shared assumptions", [Span(name, link=anchor("a", name)) for name in shared]
    label = "Proofs that rest on it" if "target_of" in record["details"] else "Checked on the target"
    yield label, by_outcome(around.ties.get(record["id"], ()))
    yield "Rules that no checker saw", "; ".join(record.get("rules", []))


def _settings(record: Json, around: Surroundings) -> Iterator[_Row]:
    requirement = record.get("requirement", {})
    settings = {name: value for name, value in requirement.get("settings", {}).items() if value not in (None, [], {})}
    details = {
        name: value for name, value in record["details"].items() if value not in (None, "", [], settings.get(name))
    }
    details.pop("status", None)  # the outcome and the reason say it
    subproblems = details.pop("subproblems", 0)
    run = [
        f"plan line {requirement['line']}" if requirement.get("line") else "",
        counted(subproblems, "subproblem") if subproblems else "",
        "" if record["seed"] is None else f"seed {record['seed']}",
        f"{record['seconds']:.2f} s" if "seconds" in record else "",
        f"reused from the run of {time_text(record['reused'])}" if record.get("reused") else "",
    ]
    yield "Rests on", [Span(name, link=anchor("r", name)) for name in requirement.get("parts", ())]
    yield "Attributes", describe(requirement.get("attributes", {}), 4000)
    yield "Method", "; ".join(filter(None, [record["method"], *_arithmetic(details)]))
    yield "Settings", "; ".join(f"{name}: {describe(value, 4000)}" for name, value in settings.items())
    yield "Read as", "; ".join(f"{role} ({describe(facts)})" for role, facts in record.get("bound", {}).items())
    yield "Details", "; ".join(_details(details))
    yield "Files", _files(record, around)
    yield "Run", ", ".join(filter(None, run))


def _arithmetic(details: Json) -> list[str]:
    arithmetic, element_type, gap = map(details.get, _ARITHMETIC_DETAILS)
    return [
        ARITHMETIC.get(str(arithmetic), str(arithmetic or "")),
        f"the model runs in {element_type}" if element_type else "",
        "" if gap is None else f"on samples, the analysed model is within {gap_text(gap)} of the runtime",
    ]


def gap_text(gap: float) -> str:
    return bound_text(gap, ".2g", "upper")


def _details(details: Json) -> Iterator[str]:
    """Bulky structures are for programs; a person has the record's tables and plots."""
    for name, value in details.items():
        if name in _ARITHMETIC_DETAILS:
            continue
        text = f"{100 * value:g}%" if name == "confidence" else describe(value, digits=6)
        is_bulky = isinstance(value, dict | list) and len(text) > 100
        yield f"{name.removesuffix('_variant').replace('_', ' ')}: {'in the record' if is_bulky else text}"


def _files(record: Json, around: Surroundings) -> list[Span]:
    """Those that the check read, and then its attachments."""
    hashes = list(record["hashes"].items())
    spans = [input_link(f"{name} ({digest[:12]})", around.files.get(name)) for name, digest in hashes[:_MOST_FILES]]
    if rest := len(hashes[_MOST_FILES:]):
        spans.append(Span(f"{counted(rest, 'more input file')} in evidence.json", "muted"))
    return spans + attachment_links(record, linked=around.in_bundle)


def attachment_links(record: Json, *, linked: bool = True) -> list[Span]:
    paths = record.get("attachments", [])
    return [bundled(posixpath.basename(path), path) if linked else Span(path) for path in paths]
