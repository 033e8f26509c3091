"""Requirements in a workbook or a CSV file, under a header that may follow title rows."""

from collections import Counter
from collections.abc import Mapping, Sequence

from specs.errors import InputError
from specs.requirements.fields import (
    Source,
    candidates,
    entry_of,
    find_columns,
    is_marked_as_other,
    tidy,
    unstated_roles,
)
from specs.tables.delimited import NumberedRow, read_cells
from specs.tables.read import OLD_EXCEL
from specs.tables.workbook import read_sheets, sheet_rows

MOST_TITLE_ROWS = 50


def read_sheet(content: bytes, file: str, sheet: str | None, chosen: Mapping[str, str]) -> Source:
    if is_workbook := content.startswith((b"PK\x03\x04", OLD_EXCEL)):
        grids = read_sheets(content, file, sheet, fill_merged=True)
        sheets = {name: sheet_rows(grid) for name, grid in grids.items()}
    else:
        sheets = {"": read_cells(content, file)}
    headers = {name: index for name, rows in sheets.items() if (index := _header(rows, chosen)) is not None}
    if not headers:
        cause = "no row names both an ID column and a text column; name them with --column id=NAME --column text=NAME"
        raise InputError(cause, file)
    if len(headers) > 1:
        raise InputError(f"several sheets could hold requirements ({', '.join(headers)}); choose with --sheet", file)
    ((name, index),) = headers.items()
    return _source(sheets[name][index:], file, chosen, "row" if is_workbook else "line")


def _header(rows: Sequence[NumberedRow], chosen: Mapping[str, str]) -> int | None:
    for index, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        if candidates("id", cells, chosen) and candidates("text", cells, chosen):
            return index
    return None


def _source(rows: Sequence[NumberedRow], file: str, chosen: Mapping[str, str], row_word: str) -> Source:
    header, *body = ((number, [tidy(cell) for cell in cells]) for number, cells in rows)
    names = [" ".join(name.split()) for name in header[1]]
    source = Source([], find_columns(filter(None, names), chosen, file), [])
    source.unstated = unstated_roles(source.columns, chosen)
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        seen[name] += 1
        names[position] = f"{name} ({seen[name]})" if name and seen[name] > 1 else name
    for number, cells in body:
        place, filled = f"{row_word} {number}", list(filter(None, cells))
        if any(cells[len(names) :]):
            cause = f"the row has more cells than the header's {len(names)}; put quotes around text with a separator"
            raise InputError(cause, file, place)
        values = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        entry = entry_of(values, source.columns, place)
        if cells == header[1] or not filled:
            continue
        is_total = entry.id.casefold() in ("total", "sum") and not any(map(str.isalpha, entry.text))
        if len(filled) == 1 or not entry.text or is_total or is_marked_as_other(values):
            source.skipped.append(f"{place}: {' '.join(' '.join(filled).split())[:60]}")
        elif not entry.id:
            raise InputError(f"this requirement has nothing in '{source.columns['id']}'", file, place)
        else:
            source.entries.append(entry)
    return source
