"""Rewrites the list in operators.md from the table of operators: `python docs/make_operator_list.py`."""

import re
from pathlib import Path

from encoders.operators.table import FAMILIES

PAGE = Path(__file__).with_name("operators.md")
TABLE = re.compile(r"^\| Family \|.*?\n\n", re.MULTILINE | re.DOTALL)


def current_page() -> str:
    rows = ["| Family | Operators | Conditions |", "|---|---|---|"]
    for family, operators in FAMILIES.items():
        by_note: dict[str, list[str]] = {"": []}
        for name, lowering in sorted(operators.items()):
            by_note.setdefault(lowering.__doc__ or "", []).append(name)
        groups = [(note, names) for note, names in by_note.items() if names]
        rows += [f"| {'' if n else family} | {', '.join(names)} | {note} |" for n, (note, names) in enumerate(groups)]
    return TABLE.sub(lambda _: "\n".join(rows) + "\n\n", PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(current_page())
