"""A column of text cells. Long ones stay in Arrow's memory, where the common conversions are compiled."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray


class TextColumn:
    def __init__(self, cells: Sequence[str]) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def cells(self, limit: int | None = None) -> Sequence[str]:
        return self._cells[:limit]

    def spread(self, count: int) -> Sequence[str]:
        """Up to so many cells, from all along the column."""
        return self._cells[:: -(-len(self) // count)]

    def distinct(self) -> tuple[Sequence[str], NDArray[np.int64]]:
        """The different cells in order of appearance, and which of them each row has."""
        seen: dict[str, int] = {}
        codes = [seen.setdefault(cell, len(seen)) for cell in self._cells]
        return list(seen), np.array(codes, dtype=np.int64)

    def is_one_of(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Apart from spaces around it."""
        cells, codes = self.distinct()
        return np.array([cell.strip(" ") in texts for cell in cells])[codes]

    def plain_numbers(self, mark: str) -> NDArray[np.float64] | None:
        """The numbers, if each has this decimal mark and nothing else that needs interpreting."""
        joined = "\0".join(self._cells)
        if "_" not in joined and (mark == "." or "." not in joined):
            with suppress(ValueError):
                return np.array(joined.replace(mark, ".").split("\0"), dtype=np.float64).reshape(len(self))
        return None

    def iso_instants(self) -> NDArray[np.int64] | None:
        """Nanoseconds, where the column is long enough to be worth a compiled reading."""
        return None


class ArrowColumn(TextColumn):
    """Values leave through DLPack, because Arrow's `to_numpy` imports pandas."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def cells(self, limit: int | None = None) -> Sequence[str]:
        return list(self._array[:limit].to_pylist())

    def spread(self, count: int) -> Sequence[str]:
        return [self._array[row].as_py() for row in range(0, len(self), -(-len(self) // count))]

    def distinct(self) -> tuple[Sequence[str], NDArray[np.int64]]:
        encoded = self._array.dictionary_encode().combine_chunks()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices).astype(np.int64)

    def is_one_of(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        import pyarrow.compute as compute

        found = compute.match_substring_regex(self._array, f"^ *({'|'.join(map(re.escape, texts))}) *$")
        return _as_numpy(found.cast("uint8")).astype(bool)

    def plain_numbers(self, mark: str) -> NDArray[np.float64] | None:
        import pyarrow as arrow
        import pyarrow.compute as compute

        array = self._array
        if mark != ".":
            array = compute.replace_substring(compute.replace_substring(array, ".", "grouped"), mark, ".")
        with suppress(arrow.ArrowInvalid):
            return _as_numpy(array.cast(arrow.float64()))
        with suppress(arrow.ArrowInvalid):
            trimmed = compute.ascii_trim_whitespace(array)
            return _as_numpy(compute.replace_substring_regex(trimmed, "^(NA|N/A|n/a|)$", "nan").cast(arrow.float64()))
        return None

    def iso_instants(self) -> NDArray[np.int64] | None:
        import pyarrow as arrow

        for zone in (None, "UTC"):
            with suppress(arrow.ArrowInvalid):
                return _as_numpy(self._array.cast(arrow.timestamp("ns", zone)).cast(arrow.int64()))
        return None


def _as_numpy(array: Any) -> NDArray[Any]:
    return np.concatenate([np.from_dlpack(chunk) for chunk in array.chunks if len(chunk)])
