"""Reads the signals of a log that are text, such as a mode."""

from collections.abc import Collection, Sequence

import numpy as np

from analyses.binding.time import Floats
from specs.errors import suggest
from specs.expressions.states import state_code, state_in
from specs.expressions.tree import Name
from specs.tables.table import DataTable, category_name


def text_signals(table: DataTable, pairs: Sequence[tuple[Name, Name]], candidates: Collection[str]) -> list[str]:
    """Those of the candidates that are columns of text. Each must be compared with a state, or with another."""

    def is_text(name: Name) -> bool:
        return name.name in candidates and table.find(name.name) is not None and table.has_words(name.name)

    texts = []
    for pair in pairs:
        own = [side.name for side in pair if is_text(side)]
        word = state_in(pair, own)
        if word and own[1:]:
            cause = f"'{word.name}' could be a state or the column of that name"
            raise table.error(f"{cause}; write a column without quotes, or rename it")
        if len(own) == 1 and not word:
            other = next(side.name for side in pair if side.name not in own)
            raise table.error(f"'{own[0]}' is text; write a state in quotes, as in \"{other}\"")
        texts += own
    return list(dict.fromkeys(texts))


def code_of(cell: str) -> float:
    return float(state_code(cell)) if category_name(cell) else np.nan


def read_states(table: DataTable, name: str, pairs: Sequence[tuple[Name, Name]]) -> tuple[Floats, dict[float, str]]:
    """Each row's code, which is NaN for a missing value, and by their codes the states that occur or are declared."""
    cells, rows = table.distinct(name)
    codes = list(map(code_of, cells))
    declared = table.declared_states(name)
    named = zip([*codes, *map(code_of, declared)], [*cells, *declared], strict=True)
    states = {code: cell.strip() for code, cell in named if code == code}
    for word in filter(None, (state_in(pair, [name]) for pair in pairs)):
        if declared and state_code(word.name) not in states:
            raise table.error(
                f"the file declares no state '{word.name}' of '{name}'; {suggest(word.name, states.values())}"
            )
    return np.array(codes)[rows], states
