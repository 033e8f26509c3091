"""Turns the fields of messages on topics into channels."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from specs.tables.json_lines import flattened, parents
from specs.tables.recordings.channels import Channel, Recording, Wanted, as_values
from specs.tables.times import NANO

LONGEST_ARRAY = 64  # the elements of a longer one, such as an image, are no signals

Message = tuple[str, int, Callable[[], Any]]  # its topic, its time in nanoseconds, and what decodes it
Path = tuple[str | int, ...]


def recording_of(messages: Iterable[Message], wanted: Wanted, source: str) -> Recording:
    """A typed topic's first message shows its fields, so a topic that is not wanted is decoded only once."""
    may_mean = cache(wanted.may_mean)
    known: dict[str, None] = {}
    paths: dict[str, dict[str, Path]] = {}
    times, values = defaultdict[str, list[int]](list), defaultdict[str, list[object]](list)
    nulls = defaultdict[str, list[int]](list)
    start, end = math.inf, -math.inf
    for topic, time, decode in messages:
        start, end = min(start, time), max(end, time)
        if paths.get(topic) == {}:
            continue
        message = decode()
        if isinstance(message, dict):  # JSON, whose keys may differ from one message to the next
            fields = flattened(message, _prefix(topic))
            known |= dict.fromkeys(fields)
            found = {name: value for name, value in fields.items() if may_mean(name)}
            for name in (name for name, value in fields.items() if value is None):
                nulls[name].append(time)
        else:
            if topic not in paths:
                named = {_name(topic, path): path for path in _leaves(message)}
                known |= dict.fromkeys(named)
                paths[topic] = {name: path for name, path in named.items() if may_mean(name)}
            found = {name: _at(message, path) for name, path in paths[topic].items()}
        for name, value in found.items():
            times[name].append(time)
            values[name].append(value)
    channels = {}
    for name, field in wanted.among(known, source).items():
        lost = [time for parent in parents(field) for time in nulls.get(parent, ())]
        clock, cells = np.array(times[field] + lost), as_values(values[field] + [None] * len(lost))
        order = np.argsort(clock, kind="stable")
        channels[name] = Channel((clock - start)[order] / NANO, cells[order])
    return Recording(source, channels, (0.0, (end - start) / NANO))


def _prefix(topic: str) -> str:
    return topic.strip("/").replace("/", ".")


def _name(topic: str, path: Path) -> str:
    return _prefix(topic) + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


def _leaves(value: Any, path: Path = ()) -> Iterator[Path]:
    """Of a ROS or Protobuf message. Protobuf types may contain themselves, so parts that are not set end there."""
    if isinstance(value, str | int | float | np.generic):
        yield path
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if not field.name.startswith("__"):
                yield from _leaves(getattr(value, field.name), (*path, field.name))
    elif hasattr(value, "DESCRIPTOR"):
        for each in value.DESCRIPTOR.fields:
            if each.name not in path or value.ListFields():
                yield from _leaves(getattr(value, each.name), (*path, each.name))
    elif hasattr(value, "__len__") and not isinstance(value, bytes) and not hasattr(value, "keys"):
        for index in range(len(value) if len(value) <= LONGEST_ARRAY else 0):
            yield from _leaves(value[index], (*path, index))


def _at(value: Any, path: Path) -> object:
    """None for an element past an array's end, and for a Protobuf field that can be and is left unset."""
    for step in path:
        if isinstance(step, int):
            if step >= len(value):
                return None
            value = value[step]
            continue
        if hasattr(value, "HasField") and value.DESCRIPTOR.fields_by_name[step].has_presence:  # noqa: SIM102
            if not value.HasField(step):
                return None
        value = getattr(value, step)
    return value
