"""The table in a spreadsheet."""

import datetime
import io
import re
import zipfile
from typing import Any

from specs.errors import InputError, suggest
from specs.tables.delimited import NumberedRow, from_rows
from specs.tables.layout import is_blank
from specs.tables.table import DataTable, check_size

Grid = list[list[Any]]


def read_workbook(content: bytes, source: str, sheet: str | None, header: bool) -> DataTable:
    """Without a sheet's name, the only visible sheet that has rows of numbers."""
    grids = read_sheets(content, source, sheet)
    filled = [name for name, grid in grids.items() if grid]
    tables = [name for name in filled if sum(float in map(type, row) for row in grids[name][:100]) > 1] or filled
    if len(tables) > 1:
        raise InputError(f"several sheets hold a table ({', '.join(tables)}); name one, or save it alone", source)
    return from_rows([row for name in tables for row in sheet_rows(grids[name])], source, header, "row")


def read_sheets(content: bytes, source: str, sheet: str | None, *, fill_merged: bool = False) -> dict[str, Grid]:
    """That sheet, or else all that are visible. `fill_merged` repeats a cell in each row that it is merged over."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    _check_extent(content, source)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is None:
            names = [entry.name for entry in book.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
        elif not (names := [name for name in book.sheet_names if name.casefold() == sheet.casefold()]):
            raise InputError(f"there is no sheet '{sheet}'; {suggest(sheet, book.sheet_names)}", source)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=fill_merged) for name in names}
        grids = {name: each.to_python(skip_empty_area=False) for name, each in sheets.items()}
    except CalamineError as error:
        raise InputError(f"the workbook cannot be read: {error}", source) from error
    for name, grid in grids.items() if fill_merged else ():
        for (top, left), (bottom, _) in sheets[name].merged_cell_ranges or ():
            for row in (row for row in grid[top + 1 : bottom + 1] if left < len(row)):
                row[left] = grid[top][left]
    return grids


def sheet_rows(grid: Grid) -> list[NumberedRow]:
    """Those that are not blank, as text."""
    rows = ((number, [_text(value) for value in row]) for number, row in enumerate(grid, 1))
    return [row for row in rows if not is_blank(row[1])]


def _check_extent(content: bytes, source: str) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away would exhaust the memory."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in archive.namelist():
            with archive.open(name) as entry:
                if extent := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', entry.read(4096)):
                    columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(extent[1])))
                    check_size(columns, int(extent[2]) * columns, source)


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)
