"""Reads a table from wherever the user has it. A file's format is told by its content, not by its name."""

import io
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any, Protocol

import numpy as np

from specs.errors import InputError
from specs.files import FilePath, read_bytes
from specs.tables.arrays import from_array, from_arrow, from_frame, from_mapping
from specs.tables.delimited import read_delimited
from specs.tables.json_lines import is_json_lines, read_json_lines
from specs.tables.recordings.channels import Wanted
from specs.tables.recordings.formats import read_recording
from specs.tables.table import MAX_BYTES, DataTable, check_size
from specs.tables.workbook import read_workbook

OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class Frame(Protocol):
    """A pandas or Polars data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


TableSource = FilePath | DataTable | Frame | Mapping[str, Any] | np.ndarray


def read_table(
    source: TableSource,
    name: str = "table",
    *,
    sheet: str | None = None,
    header: bool = True,
    wanted: Wanted | None = None,
) -> DataTable:
    """`name` stands for in-memory data in messages. With `header=False`, no row of a file is taken for names.

    Of a recording, such as an MDF file, only the `wanted` signals are read.
    """
    if isinstance(source, DataTable):
        return source
    if isinstance(source, str | os.PathLike):
        return read_recording(os.fspath(source), wanted) or _read_file(os.fspath(source), sheet, header)
    if isinstance(source, Mapping):
        return from_mapping(source, name)
    if isinstance(source, np.ndarray):
        return from_array(source, name)
    if hasattr(source, "iloc"):
        return from_frame(source, name)
    if hasattr(source, "__arrow_c_stream__"):
        import pyarrow

        return from_arrow(pyarrow.table(source), name)
    kinds = "a path, a data frame, an array or a mapping of column name to array"
    raise InputError(f"a table is {kinds}, not {type(source).__name__}", name)


def _read_file(path: str, sheet: str | None, header: bool) -> DataTable:
    content = read_bytes(path, MAX_BYTES)
    if content.startswith(b"PAR1") and not path.lower().endswith(".csv"):
        return _read_parquet(content, path)
    if content.startswith(OLD_EXCEL):
        return read_workbook(content, path, sheet, header)
    if is_json_lines(content):
        return read_json_lines(content, path)
    if not content.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return read_delimited(content, path, header)
    try:
        if content.startswith(b"PK"):
            archive = _open_archive(content, path)
            if not all(name.endswith(".npy") for name in archive.namelist()):
                return read_workbook(content, path, sheet, header)
            arrays = [_stated_size(archive.open(name)) for name in archive.namelist()]
        else:
            arrays = [_stated_size(io.BytesIO(content))]
        check_size(len(arrays), sum(arrays), path)
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return from_array(loaded, path) if isinstance(loaded, np.ndarray) else from_mapping(dict(loaded), path)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the file cannot be read: {error}", path) from error


def _open_archive(content: bytes, path: str) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise InputError(f"the unpacked content is larger than the limit of {MAX_BYTES >> 20} MiB", path)
    return archive


def _stated_size(array: IO[bytes]) -> int:
    """The number of values in a npy file, from its header."""
    form = np.lib.format
    read_header = form.read_array_header_1_0 if form.read_magic(array) == (1, 0) else form.read_array_header_2_0
    shape, _, dtype = read_header(array)
    return math.prod(shape) * len(dtype.names or [""])


def _read_parquet(content: bytes, path: str) -> DataTable:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        columns, groups = file.metadata.num_columns, map(file.metadata.row_group, range(file.num_row_groups))
        check_size(columns, sum(group.column(at).num_values for group in groups for at in range(columns)), path)
        return from_arrow(file.read(), path)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"the Parquet file cannot be read: {error}", path) from error
