"""The sections before the results: what was analysed, the traceability matrix, and what each method can show."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from reports.content.blocks import Block, Content, Facts, Grid, Paragraph, Section, Span, filled
from reports.content.links import anchor, badge, by_outcome, input_link, link_to
from reports.content.result import ARITHMETIC, attachment_links, gap_text
from reports.named_files import data_sets
from reports.status import WORST_FIRST, Json, bases_used, basis_text, severity
from reports.text import cell_text, counted, describe, shorten

_UNSTATED = Span("not stated in the plan", "alert")
_MOST_FILES = 8
_UNTRACED = WORST_FIRST.index("inconclusive")  # the place of a hazard without a requirement
_ORIGINS: dict[str, Content] = {"unstated": Span("not stated", "alert"), "mixed": "real and simulated"}
# For each basis: what it is, what can be relied on, and what it can miss.
_BASES = {
    "certified": (
        "A proof over the stated region, whose certificate a separate checker accepted.",
        "Sound in the stated arithmetic. The search need not be trusted.",
        "Incomplete: a true property can stay inconclusive at the time limit or within rounding error of its bound.",
    ),
    "proved": (
        "A proof over the stated region by a search or a solver. No certificate was checked.",
        "Sound in the stated arithmetic, provided that the search or solver is correct.",
        "Incomplete: a true property can stay inconclusive at the time limit or within rounding error of its bound.",
    ),
    "counterexample": (
        "A concrete case that was replayed and breaks the requirement.",
        "The violation is real.",
        "Shows one violation, not all of them. Finding none is never reported as a proof.",
    ),
    "statistical": (
        "An estimate from a sample. A threshold holds only if the whole interval meets it.",
        "Right with the stated confidence, if the sample represents operation.",
        "Says nothing of inputs unlike the sample. Too little data is inconclusive.",
    ),
    "observed": (
        "What happened on the given traces or points.",
        "True of those traces or points.",
        "Says nothing of other runs or inputs.",
    ),
    "reviewed": (
        "A person's judgement in a review or a user test, recorded in a hashed document. Not a proof.",
        "As sound as that judgement. The tool does not read the document.",
        "Lapses when the requirement's text or the document changes.",
    ),
    "aggregated": (
        "Follows from the results of the requirement's checks and children. Not a proof of its own text.",
        "No stronger than the weakest of them, and only if together they cover the text.",
        "One that is open leaves the requirement open.",
    ),
    "none": ("No verdict was reached.", "Nothing is claimed.", "Never counts as a pass."),
}


def scope_section(evidence: Json) -> Section:
    facts = [
        ("Title", evidence["title"]),
        ("Item", evidence["item"]),
        ("Organisation", evidence["organisation"]),
        ("Intended use", evidence["scope"] or _UNSTATED),
        ("Life-cycle stage", evidence["stage"] or _UNSTATED),
        ("Train/test overlap", _overlap(evidence)),
    ]
    grids = [_models(evidence), _scaling(evidence), _domain(evidence), _data(evidence)]
    return Section("Scope", "Clauses 5.1, 5.2, 7.1", [Facts(filled(facts)), *(grid for grid in grids if grid.rows)])


def _overlap(evidence: Json) -> Content:
    found = [
        f"{record['id']}: {cell_text(100.0 * record['values']['overlap'], 3)}% of the test rows"
        for record in evidence["records"]
        if "overlap" in record["values"]
    ]
    sampled = any(record["basis"] == "statistical" for record in evidence["records"])
    return shorten("; ".join(found), 1000) or (Span("not measured", "alert") if sampled else "")


def _signature(side: list[Json] | str | None) -> str:
    if not isinstance(side, list):
        return side or "not named"
    names = (
        entry["name"]
        + (f"[{entry['size']}]" if (entry["size"] or 1) > 1 else "")
        + (f" ({entry['unit']})" if entry["unit"] else "")
        for entry in side
    )
    return shorten(", ".join(names), 400)


def _models(evidence: Json) -> Grid:
    rows: list[list[Content]] = [
        [
            Span(name, "strong"),
            [input_link(file, evidence["files"].get(file)) for file in model["files"][:_MOST_FILES]]
            + [Span("and others", "muted")] * (len(model["files"]) > _MOST_FILES),
            model["description"] or "–",
            _signature(model["inputs"]),
            _signature(model["outputs"]) + (f" of {describe(model['classes'])}" if model["classes"] else ""),
        ]
        for name, model in evidence["models"].items()
    ]
    return Grid("Models", ["Model", "Files", "Description", "Inputs", "Outputs"], rows)


def _scaling(evidence: Json) -> Grid:
    """Models that scale a quantity alike share its row."""
    models = defaultdict(list)
    for name, model in evidence["models"].items():
        for side in (model["inputs"], model["outputs"]):
            for entry in side if isinstance(side, list) else ():
                if (scaling := (describe(entry["mean"]), describe(entry["std"]))) != ("0", "1"):
                    models[entry["name"], entry["unit"] or "", *scaling].append(name)
    rows = [[", ".join(names), *quantity] for quantity, names in models.items()]
    note = "The tensor holds (value − mean) / std."
    return Grid("Scaling", ["Model", "Quantity", "Unit", "Mean", "Std"], rows, note, [3, 4], len(rows))


def _domain(evidence: Json) -> Grid:
    columns, entries = ["Quantity", "Unit", "From", "To"], evidence["domain"]
    coded = any("declared" in entry for entry in entries.values())
    rows = []
    for name, entry in entries.items():
        declared = entry.get("declared", {})
        ends = ["", ""] if "values" in declared else [describe(entry["low"]), describe(entry["high"])]
        words = [*map(describe, declared.get("values", [])), *(["whole numbers"] if "integer" in declared else [])]
        words += ["or missing"] if "missing" in declared else []
        rows.append([name, entry["unit"] or "", *ends, *([", ".join(words)] if coded else [])])
    note = "A proof says nothing about inputs outside the region that it names."
    return Grid("Operating domain", columns + ["Values"] * coded, rows, note, [2, 3], len(rows))


def _data(evidence: Json) -> Grid:
    by_id = {record["id"]: record for record in evidence["records"]}
    rows: list[list[Content]] = [
        [
            f"{entry['name']} ({counted(len(entry['files']), 'file')})"
            if len(entry["files"]) > 1
            else input_link(entry["name"], evidence["files"].get("".join(entry["files"]))),
            _ORIGINS.get(entry["origin"], str(entry["origin"])),
            entry["description"] or "–",
            by_outcome(by_id[name] for name in entry["used_by"] if name in by_id),
        ]
        for entry in data_sets(evidence)
    ]
    return Grid("Data and its provenance", ["Data", "Origin", "Description", "Used by"], rows)


def matrix_section(evidence: Json, unlinked: Container[str]) -> Section:
    """Typst lays out a cell with a link twice and keeps both, so a long report links only some results."""
    rows: list[list[Content]] = [
        [
            Span(record["id"], "strong") if record["id"] in unlinked else link_to(record),
            _placing(record["requirement"]) + shorten(record["requirement"]["text"], 220),
            badge(record),
            basis_text(record),
            shorten(record["method"] or record["requirement"]["kind"], 100),
            attachment_links(record) or "the record",
        ]
        for record in evidence["records"]
    ]
    columns = ["ID", "Requirement", "Outcome", "Basis", "Method", "Evidence"]
    return Section("Traceability matrix", "Clause 7.2.1", [Grid("", columns, rows)])


def _placing(requirement: Json) -> str:
    parents = requirement.get("parents", [])
    facts = [requirement.get("level"), f"under {', '.join(parents)}" if parents else ""]
    return f"[{shorten('; '.join(filter(None, facts)), 80)}] " if any(facts) else ""


def hazard_sections(evidence: Json) -> Iterator[Section]:
    traced: dict[str, list[Json]] = {name: [] for name in evidence["hazards"]}
    for record in evidence["records"]:
        for name in record["requirement"]["hazards"]:
            traced.setdefault(name, []).append(record)
    rows: list[list[Content]] = [
        [
            Span(name, "strong", anchor=anchor("h", name)),
            evidence["hazards"].get(name, "–"),
            by_outcome(records) or Span("no requirement", "alert"),
        ]
        for name, records in sorted(traced.items(), key=lambda pair: min(map(severity, pair[1]), default=_UNTRACED))
    ]
    if rows:
        yield Section("Hazards", "", [Grid("", ["Hazard", "Description", "Requirements, worst first"], rows)])


def methods_section(evidence: Json, assumptions: Mapping[str, str]) -> Section:
    """`assumptions` gives the short name of each that results share."""
    used = bases_used(evidence)
    rows: list[list[Content]] = [[Span(basis, "strong"), *texts] for basis, texts in _BASES.items() if basis in used]
    blocks: list[Block] = [Grid("What each basis means", ["Basis", "Meaning", "Soundness", "Completeness"], rows)]
    formal = defaultdict(list)
    for record in evidence["records"]:
        if "arithmetic" in record["details"]:
            formal[record["method"], str(record["details"]["arithmetic"])].append(record)
    if formal:
        methods: list[list[Content]] = [
            [method, ARITHMETIC.get(arithmetic, arithmetic), _largest_gap(records), by_outcome(records)]
            for (method, arithmetic), records in formal.items()
        ]
        note = "The gap is the largest difference between the analysed model and the runtime on sample inputs."
        blocks += [
            Grid("Formal methods used", ["Method", "Arithmetic", "Gap to runtime", "Requirements"], methods, note),
            Paragraph(
                "A proof that covers the model's floating point holds for inputs rounded to the model's element type, "
                "in any order of summation, with or without fused multiply-add. It does not carry over to a quantised "
                "or otherwise converted copy of the model."
            ),
        ]
    if assumptions:
        shared: list[list[Content]] = [
            [Span(name, "strong", anchor=anchor("a", name)), text] for text, name in assumptions.items()
        ]
        blocks.append(Grid("Shared assumptions", ["Name", "Assumption"], shared))
    return Section("Methods and their limits", "Clause 7.2.2", blocks)


def _largest_gap(records: list[Json]) -> str:
    gaps = [gap for record in records if (gap := record["details"].get("runtime_gap")) is not None]
    return gap_text(max(gaps)) if gaps else "not recorded"
