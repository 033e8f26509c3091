"""Finds a column whatever the letter case, spacing or unit of its name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from specs.errors import InputError, suggest

_UNIT = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]*[^()\[\]\d][^()\[\]]*)[)\]]")


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """`gap (m)` as `gap` and `m`. An index, as in `x[3]`, is no unit."""
    match = _UNIT.fullmatch(unicodedata.normalize("NFKC", name).strip()) if len(name) < 200 else None
    return (match[1], match[2].strip()) if match else (name, "")


def caseless(text: str) -> str:
    """The same for any letter case, width, or way of writing an accent."""
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Separators count only between digits, where `x_1_12` differs from `x_11_2`."""
    words = re.sub(r"[\s_.\-()\[\]]+", "_", caseless(name))
    return re.sub(r"(?<!\d)_|_(?!\d)", "", words)


class Header:
    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names, self.source = list(names), source
        self._spellings: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
        for index, name in enumerate(names):
            for spelling, key in zip(self._spellings, (name, fold(name), fold(split_unit(name)[0])), strict=True):
                spelling[key].append(index)

    def find(self, *names: str) -> int | None:
        """The position of the first of these names that is a column. An exact spelling outranks a loose one."""
        for name in names:
            for spelling, key in zip(self._spellings, (name, fold(name), fold(name)), strict=True):
                found = spelling.get(key, [])
                if len(found) > 1:
                    listed = " and ".join(f"'{self.names[index]}'" for index in found[:3])
                    raise InputError(f"more than one column is named '{name}' ({listed}); rename one", self.source)
                if found:
                    return found[0]
        return None

    def index(self, name: str) -> int:
        index = self.find(name)
        if index is None:
            raise InputError(f"there is no column '{name}'; {suggest(name, self.names)}", self.source)
        return index
