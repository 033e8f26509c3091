"""Rows of text cells, from CSV or a worksheet, as a table."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice

from specs.errors import InputError
from specs.tables.columns import ArrowColumn, TextColumn
from specs.tables.layout import (
    HEAD_ROWS,
    Cells,
    Layout,
    find_layout,
    find_separator,
    is_blank,
    is_fence,
    is_remark,
    is_total,
)
from specs.tables.table import MAX_CELLS, MAX_COLUMNS, DataTable, check_size

NumberedRow = tuple[int, Cells]

ARROW_BYTES = 1 << 20  # below this, importing Arrow costs more than it saves
HEAD_BYTES = 1 << 18


def read_delimited(content: bytes, source: str, header: bool) -> DataTable:
    separator = _separator(content, source)
    if len(content) > ARROW_BYTES and (table := _read_with_arrow(content, source, separator, header)):
        return table
    # A space can be part of a category. It is dropped only where it would hide a quotation mark or a comment.
    drops_spaces = separator == " " or bool(re.search(rb' "|(^|[\r\n]) +#', content))
    return from_rows(list(_rows(content, source, separator, drops_spaces)), source, header, "line", separator == ";")


def read_cells(content: bytes, source: str) -> list[NumberedRow]:
    """The rows that are not blank, for a caller that must carry on past a ragged one."""
    return list(_rows(content, source, _separator(content, source)))


def from_rows(
    rows: Sequence[NumberedRow], source: str, header: bool, row_word: str, semicolons: bool = False
) -> DataTable:
    """`rows` are those that are not blank, each with the number that the user's editor shows."""
    if not rows:
        raise InputError("the table is empty", source)
    layout = find_layout([cells for _, cells in rows[:HEAD_ROWS]], header)
    width = max((position + 1 for position, name in enumerate(layout.names) if name), default=0)
    body = [row for row in rows[layout.start :] if not (row[1][0].startswith("#") and _is_comment(row[1], width))]
    if len(body) > 1 and is_total(body[-1][1]) and not any(is_total(cells) for _, cells in body[:-1]):
        body.pop()
    check_size(width, len(body) * width, source)
    for number, cells in body:
        if len(cells) != width and (len(cells) < width or not is_blank(cells[len(layout.names) :])):
            hint = "; is a decimal comma unquoted?" if len(cells) > width and row_word == "line" else ""
            cause = f"the row has {len(cells)} cells, but the table has {width} columns{hint}"
            raise InputError(cause, source, f"{row_word} {number}")
    columns = [TextColumn(cells) for cells in zip(*(cells for _, cells in body), strict=False)]
    numbers = [number for number, _ in body]
    return DataTable(
        source, *_named(layout, columns), lambda row: f"{row_word} {numbers[row]}", layout.headed, semicolons
    )


def _is_comment(cells: Cells, width: int) -> bool:
    return is_remark(cells) or (width > 1 and is_blank(cells[1:]))


def _named(layout: Layout, columns: Sequence[TextColumn]) -> tuple[list[str], list[TextColumn]]:
    """A column without a name, such as the row numbers that pandas and R write, cannot be asked for."""
    kept = [(name, column) for name, column in zip(layout.names, columns, strict=False) if name]
    if not layout.headed:
        filled = [column for _, column in kept if not is_blank(column.cells(HEAD_ROWS))]
        kept = [(str(position), column) for position, column in enumerate(filled)]
    return [name for name, _ in kept], [column for _, column in kept]


def _lines(content: bytes, source: str) -> Iterator[str]:
    try:
        yield from io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text; save it as CSV in UTF-8", source) from None


def _separator(content: bytes, source: str) -> str:
    lines = list(islice(filter(str.strip, _lines(content, source)), HEAD_ROWS))
    if not lines:
        raise InputError("the table is empty", source)
    if declared := re.fullmatch(r"sep=([\t;|,])\s*", lines[0]):
        return declared[1]
    return find_separator([line[: csv.field_size_limit()] for line in lines[: max(5, HEAD_BYTES // len(lines[-1]))]])


def _quotes_pair(content: bytes) -> bool:
    return b'"' not in content or content.count(b'"') % 2 == 0


def _rows(content: bytes, source: str, separator: str, drops_spaces: bool = True) -> Iterator[NumberedRow]:
    lines = _lines(content, source)
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=drops_spaces
    )
    number, paired = 1, _quotes_pair(content)
    try:
        for cells in reader:
            if reader.line_num > number and not paired:
                raise csv.Error("a quotation mark is never closed")
            if len(cells) > MAX_COLUMNS:
                check_size(len(cells), len(cells), source)
            if not is_blank(cells) and not (number == 1 and cells[0].startswith("sep=")) and not is_fence(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"the row cannot be read: {error}", source, f"line {number}") from None


def _read_with_arrow(content: bytes, source: str, separator: str, header: bool) -> DataTable | None:
    """The compiled reading of a regular body. None leaves the file to `from_rows`, which mends or explains it."""
    head = list(islice(_rows(content, source, separator), HEAD_ROWS))
    layout = find_layout([cells for _, cells in head], header) if head else None
    if layout is None or layout.start >= len(head):
        return None
    first_line, first_cells = head[layout.start]
    if len(content) > MAX_CELLS:  # a cell takes a byte at least, so only a very long file needs its rows counted
        check_size(len(first_cells), (content.count(b"\n") or content.count(b"\r")) * len(first_cells), source)
    oddly_quoted = not _quotes_pair(content) or f'{separator} "'.encode() in content[:HEAD_BYTES]
    if oddly_quoted or len(first_cells) != len(layout.names):
        return None
    columns = _arrow_columns(content, separator, first_line, len(first_cells))
    if columns is None:
        return None

    def place(row: int) -> str:
        return f"line {next(islice(_rows(content, source, separator), layout.start + row, None))[0]}"

    return DataTable(source, *_named(layout, columns), place, layout.headed, separator == ";")


def _arrow_columns(content: bytes, separator: str, first_line: int, width: int) -> list[ArrowColumn] | None:
    """The rows that are not blank, unless one is ragged, a comment or a total."""
    import pyarrow as arrow
    import pyarrow.compute as compute
    import pyarrow.csv

    positions = [str(position) for position in range(width)]
    try:
        body = pyarrow.csv.read_csv(
            arrow.BufferReader(content),
            pyarrow.csv.ReadOptions(skip_rows=first_line - 1, column_names=positions, block_size=8 << 20),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in content,
                invalid_row_handler=lambda row: "skip" if is_blank(row.text.split(separator)) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, arrow.string())),
        )
    except arrow.ArrowInvalid:
        return None
    if compute.any(compute.match_substring_regex(body[0], r"^(\s*$|#)")).as_py():
        if compute.any(compute.match_substring_regex(body[0], "^#")).as_py():
            return None
        body = body.filter(reduce(compute.or_, (compute.match_substring_regex(cells, r"\S") for cells in body.columns)))
    return None if is_total([cells[-1].as_py() for cells in body.columns]) else list(map(ArrowColumn, body.columns))
