"""A file of JSON lines as a table: an object a row, and a column for each key."""

import json
import re
from collections import defaultdict
from typing import Any

from specs.errors import InputError
from specs.tables.columns import ArrowColumn, TextColumn
from specs.tables.delimited import ARROW_BYTES
from specs.tables.table import DataTable, check_size

_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*((#|//|```)[^\r\n]*[\r\n]\s*)*(?P<list>\[\s*)?\{\s*"[^\r\n]*"\s*:')
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)  # the table reads the numbers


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


def parents(name: str) -> list[str]:
    """`pose` and `pose.x` of `pose.x[1]`. Where one of them is `null`, so is all that it would hold."""
    return [name[: mark.start()] for mark in re.finditer(r"[.\[]", name)]


def _read_with_arrow(content: bytes, source: str) -> DataTable | None:
    """The compiled reading of plain lines. Arrow cannot tell `null` from an absent key, and respells dates."""
    import pyarrow as arrow
    import pyarrow.json

    if b"null" in content:
        return None
    try:
        table = pyarrow.json.read_json(arrow.BufferReader(content))
    except arrow.ArrowException:
        return None
    while any(map(arrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    plain = set(table.schema.types) <= {arrow.int64(), arrow.float64(), arrow.bool_(), arrow.string()}
    if not plain or len(table) != content.count(b"\n") + (not content.endswith(b"\n")):
        return None
    check_size(table.num_columns, table.num_columns * len(table), source)
    columns = [ArrowColumn(column.cast(arrow.string()).fill_null("")) for column in table.columns]
    return DataTable(source, table.column_names, columns, lambda row: f"line {row + 1}")


def read_json_lines(content: bytes, source: str) -> DataTable:
    """A key that a line lacks is an empty cell, and `null` is NaN."""
    if (opening := _OPENING.match(content[:10_000])) and opening["list"]:
        raise InputError("this is one JSON list; save it as JSON lines, with one object a line", source)
    if len(content) > ARROW_BYTES and (table := _read_with_arrow(content, source)):
        return table
    columns, lines = defaultdict[str, list[str]](list), list[int]()
    nulls = defaultdict[str, list[int]](list)
    for number, line in enumerate(content.splitlines(), 1):
        try:
            text = line.decode().lstrip("\ufeff").strip()
            if not text or text.startswith(("#", "//", "```")):
                continue
            if not text.startswith("{"):
                raise ValueError("each line must be one object")
            cells = flattened(DECODER.decode(text))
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
            if cell is None:
                nulls[name].append(row)
        lines.append(number)
    check_size(len(columns), len(columns) * len(lines), source)
    for name, column in columns.items():
        column += [""] * (len(lines) - len(column))
        for row in (row for parent in parents(name) for row in nulls.get(parent, ())):
            column[row] = column[row] or "NaN"
    return DataTable(source, list(columns), list(map(TextColumn, columns.values())), lambda row: f"line {lines[row]}")
