"""Turns a plan that was built in Python into files, so that its bundle is like any other."""

import io
import os
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import yaml

from specs.errors import InputError
from specs.tables.arrays import unmasked


def as_files(plan: Mapping[str, Any]) -> tuple[bytes, dict[str, bytes]]:
    """The plan's YAML, and the content of the files that it now names in place of objects."""
    files: dict[str, bytes] = {}
    names: dict[int, str] = {}

    def written(item: Any, key: str) -> Any:
        if isinstance(item, np.generic):
            item = item.item()
        if item is None or isinstance(item, str | int | float | date):
            return item
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, list | tuple):
            return [written(entry, key) for entry in item]
        if isinstance(item, Mapping) and not (item and all(hasattr(entry, "shape") for entry in item.values())):
            return {str(name): written(entry, str(name)) for name, entry in item.items()}
        if isinstance(item, Mapping) and any(hasattr(entry, "columns") for entry in item.values()):
            return {str(name): written(entry, str(name)) for name, entry in item.items()}
        if id(item) not in names:
            suffix, content = _saved(item, key)
            names[id(item)] = f"supplied/{len(names) + 1}{suffix}"
            files[names[id(item)]] = content
        return names[id(item)]

    return yaml.safe_dump(written(plan, "plan"), sort_keys=False, allow_unicode=True).encode(), files


def _saved(item: Any, key: str) -> tuple[str, bytes]:
    if hasattr(item, "SerializeToString"):
        return ".onnx", item.SerializeToString()
    if hasattr(item, "to_parquet"):
        return ".parquet", item.to_parquet()
    stream = io.BytesIO()
    if isinstance(item, np.ndarray) and item.dtype.names:
        item = {name: item[name] for name in item.dtype.names}
    if isinstance(item, np.ndarray):
        np.save(stream, _storable(item), allow_pickle=False)
        return ".npy", stream.getvalue()
    if isinstance(item, Mapping):
        np.savez(stream, **{str(name): _storable(column) for name, column in item.items()})
        return ".npz", stream.getvalue()
    raise InputError(f"a {type(item).__name__} cannot be kept as evidence; give a path, a model or a table", place=key)


def _storable(column: Any) -> Any:
    """NumPy's files hold neither masks nor objects. What is missing must stay so."""
    array = unmasked(column) if np.ma.isMaskedArray(column) else np.asarray(column)
    if array.dtype != object:
        return array
    return np.array(["" if cell is None else str(cell) for cell in array.flat]).reshape(array.shape)
