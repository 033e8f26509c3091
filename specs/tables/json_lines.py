"""A file of JSON lines as a table: an object a row, and a column for each key."""

import io
import json
import re
from collections import defaultdict
from typing import Any

from specs.errors import InputError
from specs.tables.columns import TextColumn
from specs.tables.table import DataTable, check_size

_OPENING = re.compile(rb'(\xef\xbb\xbf)?(\s*(#|```)[^\n]*\n)*\s*\{\s*"[^\n]*"\s*:')
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)  # the table reads the numbers


def is_json_lines(content: bytes) -> bool:
    return _OPENING.match(content[:10_000]) is not None


def flattened(value: Any, name: str = "") -> dict[str, Any]:
    """What lies inside objects and lists, by names such as `pose.x` and `wheels[2]`."""
    if isinstance(value, dict):
        parts = {f"{name}.{key}": part for key, part in value.items()} if name else value
    else:
        parts = {f"{name}[{index}]": part for index, part in enumerate(value)}
    flat: dict[str, Any] = {}
    for key, part in parts.items():
        if isinstance(part, dict | list):
            flat |= flattened(part, key)
        else:
            flat[key] = part
    return flat


def read_json_lines(content: bytes, source: str) -> DataTable:
    """A key that a line lacks is an empty cell, and `null` is NaN."""
    columns, lines = defaultdict[str, list[str]](list), list[int]()
    for number, line in enumerate(io.BytesIO(content), 1):
        try:
            text = line.decode().lstrip("\ufeff").strip()
            if not text or text.startswith(("#", "```")):
                continue
            if not text.startswith("{"):
                raise ValueError("each line must be one object")
            cells = flattened(_DECODER.decode(text))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"the line is not JSON: {cause}", source, f"line {number}") from None
        row = len(lines)
        for name, cell in cells.items():
            column = columns[name]
            if len(column) < row:
                check_size(len(columns), len(columns) * row, source)
                column += [""] * (row - len(column))
            column.append("NaN" if cell is None else str(cell))
        lines.append(number)
    check_size(len(columns), len(columns) * len(lines), source)
    filled = [TextColumn(column + [""] * (len(lines) - len(column))) for column in columns.values()]
    return DataTable(source, list(columns), filled, lambda row: f"line {lines[row]}")
