"""ASAM MDF, through asammdf."""

import gc
import sys
from collections import Counter
from typing import Any

import numpy as np
from asammdf import MDF
from numpy.typing import NDArray

from specs.errors import InputError
from specs.tables.recordings.channels import Channel, Recording, Wanted

FRAGMENT_BYTES = 16 << 20
TIME_SYNC = 1  # a master channel may also count an angle, a distance or rows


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
                np.asarray(signal.timestamps, float),
                _values(signal, name in wanted.texts),
                _unit(mdf, *at),
                _states(signal),
            )
            for (name, at), signal in zip(chosen.items(), signals, strict=True)
        }
        ends = [
            float(mdf.get_master(number, record_offset=record, record_count=1)[0])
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


def _places(mdf: Any) -> dict[str, tuple[int, int]]:
    """Each channel's group and index. A name that several channels have starts with the group's number."""
    found = [
        (channel.name, number, index)
        for number, group in enumerate(mdf.groups)
        for index, channel in enumerate(group.channels)
        if index != mdf.masters_db.get(number)
    ]
    counts, places = Counter(name for name, _, _ in found), {}
    for name, group, index in found:
        unit = _unit(mdf, group, index)
        places[(f"group{group}." if counts[name] > 1 else "") + name + (f" ({unit})" if unit else "")] = group, index
    return places


def _states(signal: Any) -> tuple[str, ...]:
    """The names in a channel's table of values."""
    blocks = getattr(signal.conversion, "referenced_blocks", {}).values()
    if not all(isinstance(block, bytes) for block in blocks):
        return ()
    return tuple(block.decode(signal.encoding or "utf-8", "replace") for block in blocks if block)


def _values(signal: Any, as_text: bool) -> NDArray[Any]:
    """Physical values. One that is marked invalid is missing, as is a text such as `not available` among numbers."""
    values, conversion = signal.samples, signal.conversion
    if conversion is not None:
        physical = conversion.convert(values)
        if physical.dtype.kind != "S" or as_text:
            values = physical
        elif any(hasattr(block, "convert") for block in getattr(conversion, "referenced_blocks", {}).values()):
            values = np.full(len(values), np.nan)
    if values.dtype.kind == "S":
        texts, codes = np.unique(values, return_inverse=True)
        values = np.array([text.decode(signal.encoding or "utf-8", "replace") for text in texts], object)[codes]
    if signal.invalidation_bits is not None and (invalid := np.asarray(signal.invalidation_bits, bool)).any():
        values = np.where(invalid, np.array(None) if values.dtype == object else np.nan, values)
    return np.asarray(values)
