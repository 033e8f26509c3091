"""Tables whose columns already have types: arrays, data frames and Parquet."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from specs.errors import InputError
from specs.tables.columns import ArrowColumn, TextColumn
from specs.tables.table import Column, DataTable, check_size


def from_array(array: np.ndarray, source: str) -> DataTable:
    """Rows run along the first axis. Rows with axes of their own, such as images, keep them in one column, `x`."""
    if array.dtype.names:
        return from_mapping({name: array[name] for name in array.dtype.names}, source)
    if array.ndim == 0 or array.size == 0:
        raise InputError("the table is empty: it has no rows of data", source)
    if sum(length > 1 for length in array.shape[1:]) > 1:
        check_size(1, array.size, source)
        return from_mapping({"x": array}, source)
    flat = array.reshape(len(array), -1)
    check_size(flat.shape[1], flat.size, source)
    names = [str(position) for position in range(flat.shape[1])]
    columns = [as_column(values, name, source) for name, values in zip(names, flat.T, strict=True)]
    return DataTable(source, names, columns, headed=False)


def from_mapping(entries: Mapping[Any, Any], source: str) -> DataTable:
    names = [str(name) for name in entries]
    return DataTable(source, names, [as_column(values, str(name), source) for name, values in entries.items()])


def from_frame(frame: Any, source: str) -> DataTable:
    """A pandas frame or series. Its index is a column too, if it has a name or holds times."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if frame.index.name is None and frame.index.dtype.kind in "mM":
        frame = frame.rename_axis("time")
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    names, columns = [], []
    for name, series in frame.items():
        if getattr(series.dtype, "tz", None):
            series = series.dt.tz_convert(None)
        names.append(str(name))
        columns.append(as_column(series.to_numpy(), str(name), source))
    return DataTable(source, names, columns)


def from_arrow(table: Any, source: str) -> DataTable:
    import pyarrow as arrow

    names, columns = [], []
    for name, values in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_") and not arrow.types.is_temporal(values.type):
            continue
        if arrow.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        textual = values.type in (arrow.string(), arrow.large_string())
        names.append("time" if name.startswith("__index_level_") else name)
        columns.append(ArrowColumn(values.fill_null("")) if textual else as_column(values.to_numpy(), name, source))
    return DataTable(source, names, columns)


def unmasked(values: "np.ma.MaskedArray") -> np.ndarray:
    """What lies under a mask, such as netCDF's fill value, is no measurement: it becomes a missing value."""
    if not values.mask.any():
        return np.asarray(values)
    missing = {"m": "NaT", "M": "NaT", "O": "", "S": "", "U": ""}.get(values.dtype.kind, np.nan)
    return np.ma.filled(values.astype(float) if values.dtype.kind in "biu" else values, missing)


def as_column(values: Any, name: str, source: str) -> Column:
    try:
        array = unmasked(values) if hasattr(values, "filled") else np.asarray(values)
        if array.dtype == object and array.size and isinstance(array.flat[0], list | tuple | np.ndarray):
            array = np.array(array.tolist(), dtype=np.float64)
    except (ValueError, TypeError):
        raise InputError("the rows are not lists of numbers of one length", source, f"column '{name}'") from None
    if array.ndim == 0:
        raise InputError("this is one value, but a column has one for each row", source, f"column '{name}'")
    if array.dtype.kind in "biufmM":
        return array
    if array.size != len(array):
        raise InputError("an entry with several values a row must hold numbers", source, f"column '{name}'")
    cells = (array.astype(str) if array.dtype.kind == "S" else array).reshape(-1).tolist()
    return TextColumn(["" if cell is None else str(cell) for cell in cells])
