"""Writes the tables of operators and rewrites into operators.md: `python docs/make_operator_list.py`."""

from pathlib import Path

from encoders.operators.table import FAMILIES
from encoders.rewrites.table import REWRITES

PAGE = Path(__file__).with_name("operators.md")


def _operator_rows() -> list[str]:
    rows = ["| Family | Operators | Conditions |", "|---|---|---|"]
    for family, operators in FAMILIES.items():
        by_note: dict[str, list[str]] = {"": []}
        for name, lowering in sorted(operators.items()):
            by_note.setdefault(lowering.__doc__ or "", []).append(name)
        groups = [(note, names) for note, names in by_note.items() if names]
        rows += [f"| {'' if n else family} | {', '.join(names)} | {note} |" for n, (note, names) in enumerate(groups)]
    return rows


def _rewrite_rows() -> list[str]:
    rows = [f"| {each.name} | {each.optimisers} | {each.change} | {each.cover} |" for each in REWRITES]
    return ["| Rewrite | Optimisers | What onnxruntime does | In a proof |", "|---|---|---|---|", *rows]


def current_page() -> str:
    page = PAGE.read_text()
    for rows in (_operator_rows(), _rewrite_rows()):
        start = page.index(rows[0])
        page = page[:start] + "\n".join(rows) + page[page.index("\n\n", start) :]
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page())
