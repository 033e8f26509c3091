"""ASAM MDF, through asammdf."""

import gc
import re
import sys
from collections import Counter
from typing import Any

import numpy as np
from asammdf import MDF
from numpy.typing import NDArray

from specs.errors import InputError
from specs.tables.recordings.channels import Channel, Recording, Wanted
from specs.time_units import SECONDS, UNITS

FRAGMENT_BYTES = 16 << 20
TIME_SYNC = 1  # a master channel may also count an angle, a distance or rows
ALL_INVALID = 1  # among a channel's flags
ENCODINGS = {6: "latin-1", 8: "utf-16-le", 9: "utf-16-be"}  # by a data type of MDF 4; asammdf calls them all UTF-8
_NO_VALUE = re.compile(rb"(?i)(?<![a-z])(sna|n/a|(not?|un)[ _]?avail|invalid|not[ _]?valid)")


def read(path: str, wanted: Wanted) -> Recording:
    # Given a path, asammdf maps the file, and all that it reads then counts as this process's memory.
    with open(path, "rb") as file, _opened(file) as mdf:
        mdf.configure(read_fragment_size=FRAGMENT_BYTES)
        places = _places(mdf)
        chosen = {name: places[channel] for name, channel in wanted.among(places, path).items()}
        for name, (group, _) in chosen.items():
            if not _is_timed(mdf, group):
                raise InputError(f"the channel '{name}' is not recorded over time", path)
        signals = mdf.select([(None, *place) for place in chosen.values()], raw=True, copy_master=False)
        channels = {
            name: Channel(
                _in_seconds(mdf, at[0], signal.timestamps),
                _values(signal, name in wanted.texts, mdf.groups[at[0]].channels[at[1]]),
                _unit(mdf, *at),
                _states(signal, mdf.groups[at[0]].channels[at[1]]),
            )
            for (name, at), signal in zip(chosen.items(), signals, strict=True)
        }
        ends = [
            float(_in_seconds(mdf, number, mdf.get_master(number, record_offset=record, record_count=1))[0])
            for number, group in enumerate(mdf.groups)
            if group.channel_group.cycles_nr and _is_timed(mdf, number)
            for record in (0, group.channel_group.cycles_nr - 1)
        ]
    return Recording(path, channels, (min(ends, default=0), max(ends, default=0)))


def _opened(file: Any) -> Any:
    """On a damaged file asammdf leaves a half-made object, which would print a traceback when it is collected."""
    options: dict[str, Any] = {"process_bus_logging": False}
    try:
        return MDF(file, **options)
    except Exception as error:
        cause, hook, sys.unraisablehook = str(error), sys.unraisablehook, lambda _: None
    gc.collect()
    sys.unraisablehook = hook
    raise ValueError(cause)


def _is_timed(mdf: Any, group: int) -> bool:
    master = mdf.masters_db.get(group)
    return master is not None and getattr(mdf.groups[group].channels[master], "sync_type", TIME_SYNC) == TIME_SYNC


def _unit(mdf: Any, group: int, index: int) -> str:
    return str(mdf.get_channel_unit(group=group, index=index)).strip("[]() ")


def _in_seconds(mdf: Any, group: int, time: NDArray[Any]) -> NDArray[np.float64]:
    """The standard asks for seconds, but a master channel may state another unit."""
    unit = SECONDS[UNITS.get(_unit(mdf, group, mdf.masters_db[group]).casefold(), "s")]
    return np.asarray(time, float) if unit == 1 else np.asarray(time, float) * unit.numerator / unit.denominator


def _places(mdf: Any) -> dict[str, tuple[int, int]]:
    """Each channel's group and index. A name that several channels have starts with the group's number.

    Where that is not enough, the channel's number follows.
    """
    found = [
        (channel.name, number, index)
        for number, group in enumerate(mdf.groups)
        for index, channel in enumerate(group.channels)
        if index != mdf.masters_db.get(number)
    ]
    counts, places = Counter(name for name, _, _ in found), {}
    in_group = Counter((name, group) for name, group, _ in found)
    for name, group, index in found:
        unit = _unit(mdf, group, index)
        start = f"group{group}." * (counts[name] > 1) + f"channel{index}." * (in_group[name, group] > 1)
        places[start + name + (f" ({unit})" if unit else "")] = group, index
    return places


def _encoding(channel: Any, converted: bool) -> str:
    if channel.id != b"##CN":  # MDF 3
        return "latin-1"
    return "utf-8" if converted else ENCODINGS.get(channel.data_type, "utf-8")


def _states(signal: Any, channel: Any) -> tuple[str, ...]:
    """The names in a channel's table of values."""
    blocks = getattr(signal.conversion, "referenced_blocks", {}).values()
    if not all(isinstance(block, bytes) for block in blocks):
        return ()
    return tuple(block.decode(_encoding(channel, converted=True), "replace") for block in blocks if block)


def _numbers(codes: NDArray[Any], texts: NDArray[Any], conversion: Any) -> NDArray[Any]:
    """The codes of states are numbers. In a measurement, the few codes that have a text stand for no value."""
    blocks = getattr(conversion, "referenced_blocks", None) or {}
    default = blocks.get("default_addr") or b""
    if any(hasattr(block, "convert") for block in blocks.values()) or b"{X}" in default:  # a scale, never used
        return np.full(len(codes), np.nan)
    names = set(np.unique(texts).tolist()) - {default, b""}
    if len(np.unique(codes[~np.isin(texts, list(names))])) <= len(names):
        names = set(filter(_NO_VALUE.search, names))
    return np.where(np.isin(texts, list(names)), np.nan, codes) if names else codes


def _values(signal: Any, as_text: bool, channel: Any) -> NDArray[Any]:
    """Physical values. One that is marked invalid is missing, as is a text such as `not available` among numbers."""
    values, conversion = signal.samples, signal.conversion
    if conversion is not None:
        physical = conversion.convert(values)
        values = physical if physical.dtype.kind != "S" or as_text else _numbers(values, physical, conversion)
    if values.dtype.kind == "S":
        encoding = _encoding(channel, converted=signal.samples.dtype.kind != "S")
        texts, codes = np.unique(values, return_inverse=True)
        ended = ((text + bytes(3)).decode(encoding, "replace") for text in texts)
        values = np.array([text.partition("\0")[0] for text in ended], object)[codes]  # NumPy drops closing zeros
    invalid = np.asarray(False if signal.invalidation_bits is None else signal.invalidation_bits, bool)
    if (invalid := invalid | bool(getattr(channel, "flags", 0) & ALL_INVALID)).any():
        values = np.where(invalid, np.array(None) if values.dtype == object else np.nan, values)
    return np.asarray(values)
