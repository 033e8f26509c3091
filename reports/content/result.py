"""The blocks that show one record."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from analyses.evidence import Cell, Frame, Image, Plot, Series, Side
from analyses.outward import bound_text, column_side
from reports.content.blocks import (
    Block,
    Brief,
    Bullets,
    Content,
    Facts,
    Figure,
    Figures,
    Grid,
    Measures,
    Paragraph,
    Result,
    Span,
    stated,
)
from reports.plots.figure import FULL_WIDTH, HALF_WIDTH, draw, needs_full_width
from reports.plots.raster import draw_image
from reports.status import Json, Status, basis_text, status_of, waiver_text
from reports.text import cell_text, counted, shorten, time_text, value_text

MOST_ROWS, MOST_COLUMNS = 1000, 40
ARITHMETIC = {
    "model": "real numbers and the model's floating point",
    "real": "real numbers only; rounding is not covered",
}
_ARITHMETIC_DETAILS = ("arithmetic", "element_type", "runtime_gap")
_UNITS = {"tensor": ", as in the tensors", "plan": ", in the plan's units"}
_MOST_LISTED = 12
_IMAGES_IN_A_ROW, _IMAGE_WIDTH = 4, 114


def anchor_of(record: Json) -> str:
    """IDs are unique but can hold anything."""
    return "r-" + record["id"].encode(errors="backslashreplace").hex()


def link_to(record: Json) -> Span:
    return Span(record["id"], "strong", anchor_of(record))


def links_to(records: Sequence[Json]) -> list[Span]:
    links = [Span(record["id"], link=anchor_of(record)) for record in records[:_MOST_LISTED]]
    if len(records) > _MOST_LISTED:
        links.append(Span(f"{len(records) - _MOST_LISTED} more", "muted"))
    return links


def badge(record: Json) -> Span:
    return Span(status_of(record), status_of(record))


def describe(value: Any, length: int = 400) -> str:
    """JSON data as a short line."""
    if isinstance(value, dict):
        entries = (f"{name}: {_nested(entry, length)}" for name, entry in value.items() if entry not in (None, {}))
        text = "; ".join(entries)
    elif isinstance(value, list):
        text = "[" + ", ".join(_nested(entry, length) for entry in value[: length // 2]) + "]"
    else:
        text = cell_text(value, None)
    return shorten(text, length)


def _nested(value: Any, length: int) -> str:
    return f"{{{describe(value, length)}}}" if isinstance(value, dict) else describe(value, length)


def show_result(record: Json, domain: Json) -> Result:
    """A record from a plan with this operating domain, or a bare one without its requirement."""
    requirement, bounds = record.get("requirement", {}), record.get("bounds", {})
    blocks: list[Block] = [Paragraph(Span(waiver_text(record), "alert"))] if record.get("waiver") else []
    blocks.append(_facts(record, requirement, domain))
    if record["values"]:
        blocks.append(Measures([_measure(name, record) for name in record["values"]]))
    blocks += [_grid(table, bounds) for table in record["tables"] if _is_counterexample(table)]
    blocks += _images(record.get("images", []))
    blocks += _figures(record["plots"])
    blocks += [_grid(table, bounds) for table in record["tables"] if not _is_counterexample(table)]
    if record["assumptions"]:
        blocks.append(Bullets("Assumptions", record["assumptions"]))
    return Result(*_heading(record), requirement.get("kind", ""), requirement.get("text", ""), record["reason"], blocks)


def show_briefly(record: Json, domain: Json, assumptions: Mapping[str, str]) -> Brief:
    """`assumptions` gives the short name of each, as most are shared by many results."""
    requirement, measures = record["requirement"], [_measure(name, record) for name in record["values"]]
    rows: list[tuple[str, Content]] = [
        ("Waiver", Span(waiver_text(record), "alert")),
        *_facts(record, requirement, domain, between="; ").rows,
        ("Values", "; ".join(f"{name}: {value} {interval}".strip() for name, value, interval in measures)),
        ("Assumptions", ", ".join(assumptions[text] for text in record["assumptions"])),
    ]
    return Brief(*_heading(record), requirement["text"], record["reason"], stated(rows).rows)


def _heading(record: Json) -> tuple[str, str, Status, str]:
    """The anchor, ID, status and basis."""
    basis = "" if record["basis"] == "none" and not record.get("reused") else basis_text(record)
    return anchor_of(record), record["id"], status_of(record), basis


def _facts(record: Json, requirement: Json, domain: Json, between: str = "\n") -> Facts:
    usual = {name: [entry["low"], entry["high"]] for name, entry in domain.items()}
    changed = {name: ends for name, ends in requirement.get("domain", {}).items() if ends != usual.get(name)}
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
    rows: list[tuple[str, Content]] = [
        ("Hazards", ", ".join(requirement.get("hazards", []))),
        ("Check", Span(between.join(f"{name}: {describe(value, 4000)}" for name, value in settings.items()), "code")),
        ("Own domain", Span(describe(changed, 1000), "alert")),
        ("Method", record["method"]),
        ("Arithmetic", _arithmetic(details)),
        ("Rules that no checker saw", "; ".join(record.get("rules", []))),
        ("Read as", between.join(f"{role}: {describe(facts)}" for role, facts in record.get("bound", {}).items())),
        *_details(details),
        *_replay(record["counterexample"]),
        ("Files read", _inputs(record["hashes"])),
        ("Evidence files", describe(", ".join(record.get("attachments", [])))),
        ("Run", ", ".join(filter(None, run))),
    ]
    return stated(rows)


def _arithmetic(details: Json) -> str:
    arithmetic, element_type, gap = map(details.get, _ARITHMETIC_DETAILS)
    parts = [
        ARITHMETIC.get(str(arithmetic), str(arithmetic or "")),
        f"the model runs in {element_type}" if element_type else "",
        "" if gap is None else f"on samples, the analysed model is within {gap_text(gap)} of the runtime",
    ]
    return "; ".join(filter(None, parts))


def gap_text(gap: float) -> str:
    return bound_text(gap, ".2g", "upper")


def _details(details: Json) -> Iterator[tuple[str, Content]]:
    """Bulky structures are for programs; a person has the record's tables and plots."""
    variants, bulky = [], []
    for name, value in details.items():
        text = cell_text(value) if isinstance(value, float) else describe(value)
        if name in _ARITHMETIC_DETAILS:
            continue
        if name.endswith("_variant"):
            variants.append(f"{name.removesuffix('_variant')}: {text}")
        elif isinstance(value, dict | list) and len(text) > 100:
            bulky.append(name.replace("_", " "))
        else:
            yield name.replace("_", " ").capitalize(), f"{100 * value:g}%" if name == "confidence" else text
    yield "Definitions", "; ".join(variants)
    yield "In the record", ", ".join(bulky)


def _replay(counterexample: Json | None) -> Iterator[tuple[str, Content]]:
    if not counterexample:
        return
    units = _UNITS.get(counterexample.get("units") or "", "")
    for side in ("inputs", "outputs"):
        values = counterexample[side]
        listed = json.dumps(values) if len(values) <= _MOST_LISTED else f"{len(values):,} values in the record"
        yield f"Replayed {side}", listed + units


def _inputs(hashes: dict[str, str]) -> str:
    listed = [f"{name} ({digest[:12]})" for name, digest in list(hashes.items())[:4]]
    return ", ".join(listed) + (f" and {counted(len(hashes) - 4, 'more file')}" if len(hashes) > 4 else "")


def _measure(name: str, record: Json) -> tuple[str, str, str]:
    ends = record["intervals"].get(name)
    interval = f"[{cell_text(ends[0], 4, 'lower')}, {cell_text(ends[1], 4, 'upper')}]" if ends else ""
    return name, value_text(record, name), interval


def _is_counterexample(table: Json) -> bool:
    return "counterexample" in table["title"].lower()


def _grid(table: Json, bounds: Mapping[str, Side]) -> Grid:
    digits = None if _is_counterexample(table) else 6  # rounded, it might not replay
    width = max([len(table["columns"]), *map(len, table["rows"])])
    shown = min(width, MOST_COLUMNS)
    columns = [*map(cell_text, table["columns"]), *[""] * shown][:shown]
    rows = [[*row, *[None] * shown][:shown] for row in table["rows"][:MOST_ROWS]]
    numeric = [index for index in range(shown) if not any(isinstance(row[index], str | bool) for row in rows)]
    cut = f" The first {shown} of {width:,} columns are shown." if width > shown else ""
    named = zip(columns, zip(*rows, strict=True), strict=False)
    texts = list(zip(*(_column_texts(cells, digits, column_side(name, bounds)) for name, cells in named), strict=True))
    return Grid(table["title"], columns, texts, (table["note"] + cut).strip(), numeric, len(table["rows"]))


def _column_texts(cells: Sequence[Cell], digits: int | None, side: Side | None) -> list[str]:
    """A column of shares lines up at four decimals, unless one would then read as none or all."""
    shares = [cell for cell in cells if isinstance(cell, float) and 0.001 <= cell <= 0.9999]
    if digits and shares and len(shares) + sum(cell in (None, 0, 1) for cell in cells) == len(cells):
        return [bound_text(cell, ".4f", side) if isinstance(cell, int | float) else cell_text(cell) for cell in cells]
    return [shorten(cell_text(cell, digits, side), 1000) for cell in cells]


def _figures(plots: Sequence[Json]) -> Iterator[Block]:
    """Neighbours share a row where both read well at half the width."""
    waiting = [Plot(**{**plot, "series": [Series(**series) for series in plot["series"]]}) for plot in plots]
    while waiting:
        paired = len(waiting) > 1 and not any(map(needs_full_width, waiting[:2]))
        count, width = (2, HALF_WIDTH) if paired else (1, FULL_WIDTH)
        yield Figures([_figure(plot, width) for plot in waiting[:count]], count)
        del waiting[:count]


def _images(images: Sequence[Json]) -> Iterator[Block]:
    for start in range(0, len(images), _IMAGES_IN_A_ROW):
        yield Figures([_image(image) for image in images[start : start + _IMAGES_IN_A_ROW]], _IMAGES_IN_A_ROW)


def _image(image: Json) -> Figure:
    try:
        frames = [Frame(**frame) for frame in image["frames"]]
        return Figure("", image["caption"], draw_image(Image(image["caption"], image["png"], frames), _IMAGE_WIDTH))
    except (ValueError, OSError, SyntaxError):  # Pillow raises each of these
        return Figure("", f"{image['caption']} (This picture is damaged.)", None)


def _figure(plot: Plot, width: int) -> Figure:
    try:
        return Figure(plot.title, plot.note, draw(plot, width))
    except (ValueError, TypeError, IndexError) as error:  # one check's bad plot must not cost the whole report
        return Figure(plot.title, f"This plot could not be drawn ({error}). Its data is in the record.", None)
