"""Tells a recording by its first bytes, and hands it to the library for its format."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from specs.errors import InputError, MissingLibrary
from specs.tables.recordings.channels import Wanted
from specs.tables.table import DataTable

BAG_INDEX, BAG_START = "metadata.yaml", b"rosbag2_bagfile_information"
# A file's first bytes: its format's name, the module that reads it, and the libraries for that.
_BAG = ("a ROS bag", "bags", "rosbags")
_FORMATS = {
    b"MDF     ": ("an MDF file", "mdf", "asammdf"),
    b"UnFinMF ": ("an MDF file", "mdf", "asammdf"),
    b"\x89MCAP0\r\n": ("an MCAP file", "mcap", "mcap rosbags"),
    b"ULog\x01\x12\x35": ("a ULog file", "ulog", "pyulog"),
    b"#ROSBAG V2.0": _BAG,
    b"SQLite format 3\0": _BAG,
    BAG_START: _BAG,
}


def _start(path: str | os.PathLike[str]) -> bytes:
    """Nothing of a pipe, whose bytes can be read only once."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(32)


def read_recording(path: str, wanted: Wanted | None) -> DataTable | None:
    """None if the file is no recording."""
    start = _start(path)
    found = next((found for magic, found in _FORMATS.items() if start.startswith(magic)), None)
    if found is None:
        return None
    name, module, libraries = found
    if not wanted or not wanted.names:
        raise InputError(f"{name} is read only as a log, for the signals that a check names", path)
    try:
        table: DataTable = import_module(f"specs.tables.recordings.{module}").read(path, wanted)
    except InputError:
        raise
    except ImportError as error:
        raise MissingLibrary(f"reading {name} needs an extra: pip install {libraries}", path) from error
    except Exception as error:  # on a damaged file these libraries raise whatever their parsing runs into
        cause = str(error) or type(error).__name__
        raise InputError(f"this starts like {name}, but is cut short or cannot be read: {cause}", path) from error
    return table


def with_whole_bags(sources: Mapping[str, Any]) -> dict[str, Any]:
    """The files of a ROS 2 bag's folder are one run, for which its index stands."""
    files = {name: Path(source) for name, source in sources.items() if isinstance(source, str | os.PathLike)}
    parts: set[str] = set()
    for name, index in files.items():
        if index.name == BAG_INDEX and _start(index).startswith(BAG_START):
            stored = {part for part in index.parent.iterdir() if {".db3", ".mcap"} & set(part.suffixes)}
            if not stored <= set(files.values()):  # the evidence must have the hash of all that is read
                raise InputError("this is only the index of a ROS 2 bag; name the bag's folder", name)
            parts |= {other for other, path in files.items() if path in stored}
    return {name: source for name, source in sources.items() if name not in parts}
