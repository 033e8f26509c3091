"""Reads YAML as plain data that remembers its lines.

YAML's own guesses are not made: a scalar is a number only if it reads back as written, and is otherwise text for the
schema to convert. So `1e-3` can be a number, `no` a class and `1.10` an ID.
"""

import re
from collections.abc import Iterator
from os import PathLike
from typing import Any

import yaml

from specs.errors import InputError
from specs.plan.document import LARGEST_DOCUMENT, Key, Places

DEEPEST_NESTING = 50
MOST_VALUES = 250_000  # with every alias written out

_NUMBER = re.compile(r"-?\d{1,17}(\.\d{1,20})?")
_NULLS = ("", "~", "null", "Null", "NULL")


def parse_yaml(content: bytes | str, file: str | PathLike[str] | None = None) -> tuple[Any, Places]:
    if len(content) > LARGEST_DOCUMENT:
        raise InputError(f"larger than the limit of {LARGEST_DOCUMENT // 2**20} MiB", file)
    try:
        return _Reader(yaml.parse(content, yaml.CBaseLoader), file).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, file) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not UTF-8 text ({error.reason}); save it as UTF-8", file, f"byte {error.position}") from None


def _syntax_error(error: yaml.MarkedYAMLError, file: str | PathLike[str] | None) -> InputError:
    problem = error.problem or ""
    unfinished = "end of stream" in problem or "expected ':'" in problem or "expected ','" in problem
    mark = (error.context_mark if unfinished else None) or error.problem_mark
    if "tab" in problem or "cannot start any token" in problem:
        problem += "; indent with spaces, and put text that starts with a symbol in quotes"
    elif "mapping values" in problem or "alphabetic or numeric" in problem or "expected comment" in problem:
        problem += "; check the indentation, and put quotes around text that has ': ' in it or starts with a symbol"
    return InputError(f"not valid YAML: {problem}", file, f"line {mark.line + 1}" if mark else None)


class _Reader:
    """Builds data from the parser's events, so that the limits apply before anything is expanded."""

    def __init__(self, events: Iterator[Any], file: str | PathLike[str] | None) -> None:
        self.events, self.places = events, Places(file)
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its count of values and its depth
        self.count = self.deepest = 0

    def document(self) -> tuple[Any, Places]:
        data = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, ())
                if data is not None and value is not None:
                    raise self.fail("a second YAML document starts here; one is expected", event)
                data = value if data is None else data
        return data, self.places

    def fail(self, cause: str, event: Any) -> InputError:
        return InputError(cause, self.places.file, f"line {event.start_mark.line + 1}")

    def charge(self, count: int, depth: int, event: Any) -> None:
        self.count, self.deepest = self.count + count, max(self.deepest, depth)
        if self.count > MOST_VALUES:
            raise self.fail(f"more than {MOST_VALUES:,} values, counting what aliases repeat", event)
        if depth > DEEPEST_NESTING:
            raise self.fail(f"nested more than {DEEPEST_NESTING} deep", event)

    def value(self, event: Any, keys: tuple[Key, ...]) -> Any:
        self.places.lines.setdefault(keys, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fail(f"unknown alias '*{event.anchor}'; put a pattern that starts with * in quotes", event)
            value, count, depth = self.anchors[event.anchor]
            self.charge(count, len(keys) + depth, event)
            return value
        if event.tag is not None:
            cause = f"YAML tags such as '{event.tag}' are not read; put text that starts with ! in quotes"
            raise self.fail(cause, event)
        count_before, deepest_before, self.deepest = self.count, self.deepest, 0
        self.charge(1 + len(getattr(event, "value", "")) // 64, len(keys), event)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*keys, index)) for index, item in enumerate(self.members())]
        else:
            value = self.mapping(keys)
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - count_before, self.deepest - len(keys)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, keys: tuple[Key, ...]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for event in self.members():
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fail("a key must be plain text", event)
            path = (*keys, event.value)
            if event.value in entries:
                raise self.fail(f"'{event.value}' is given twice, first on line {self.places.lines[path]}", event)
            self.places.lines[path] = line
            entries[event.value] = self.value(next(self.events), path)
        merged = entries.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self.places.error("'<<' merges mappings only", *keys, "<<")
            entries = base | entries
        return entries


def _scalar(text: str) -> Any:
    if text in _NULLS:
        return None
    if _NUMBER.fullmatch(text):
        number = float(text) if "." in text else int(text)
        return number if repr(number) == text else text
    return text
