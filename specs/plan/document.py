"""Validates a document with errors that name its lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from specs.errors import InputError, suggest

LARGEST_DOCUMENT = 16 * 2**20  # bytes
MOST_ERRORS_SHOWN = 10

Key = str | int
Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Places:
    """The line of each value in a file, by the keys that lead to it."""

    file: str | PathLike[str] | None = None
    lines: dict[tuple[Key, ...], int] = field(default_factory=dict)

    def line(self, *keys: Key) -> int | None:
        prefixes = (keys[:length] for length in range(len(keys), -1, -1))
        return next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)

    def error(self, cause: str, *keys: Key) -> InputError:
        line = self.line(*keys)
        return InputError(cause, self.file, f"line {line}" if line else ".".join(map(str, keys)) or None)

    def under(self, *prefixes: tuple[Key, ...]) -> "Places":
        """Only the lines at and below these keys."""
        lines = {keys: self.lines[keys] for prefix in prefixes for keys in self._below.get(prefix, ())}
        return Places(self.file, lines)

    @cached_property
    def _below(self) -> dict[tuple[Key, ...], list[tuple[Key, ...]]]:
        below = defaultdict(list)
        for keys in self.lines:
            for length in range(len(keys) + 1):
                below[keys[:length]].append(keys)
        return below


def validate(schema: type[Schema], data: Any, places: Places, *keys: Key) -> Schema:
    """`data`, which stands at `keys` in its file, as an instance of `schema`."""
    try:
        return schema.model_validate({} if data is None else data)
    except ValidationError as failure:
        raise combined(_explain(failure.errors(), schema, data, places, keys)) from None


def combined(errors: list[InputError]) -> InputError:
    """One error that lists the first few of several."""
    first, *others = errors
    lines = [first.cause, *map(str, others[: MOST_ERRORS_SHOWN - 1])]
    if len(errors) > MOST_ERRORS_SHOWN:
        lines.append(f"and {len(errors) - MOST_ERRORS_SHOWN} more")
    return InputError("\n".join(lines), first.file, first.place)


def _explain(
    details: list[ErrorDetails], schema: type[BaseModel], data: Any, places: Places, keys: tuple[Key, ...]
) -> list[InputError]:
    """One error for each place. A union fails once for each of its branches: the one that got furthest is kept."""
    located = [(_path_in(data, detail), detail) for detail in details]
    misspelt_in = {path[:-1] for path, detail in located if detail["type"] == "extra_forbidden"}
    parents = {path[:length] for path, _ in located for length in range(len(path))}
    causes: dict[tuple[Key, ...], str] = {}
    for path, detail in located:
        if path in parents or (detail["type"] == "missing" and path[:-1] in misspelt_in):
            continue
        if path not in causes or detail["type"] == "value_error":
            causes[path] = _cause(detail, (*keys, *path), schema, path)
    ordered = sorted(causes, key=lambda path: places.line(*keys, *path) or 0)
    return [_named_once(places.error(causes[path], *keys, *path)) for path in ordered]


def _named_once(error: InputError) -> InputError:
    """Without a line, the place is the path of keys, which already ends in the name that starts the cause."""
    name = (error.place or "").rpartition(".")[2]
    return InputError(error.cause.removeprefix(f"{name}: "), error.file, error.place)


def _path_in(data: Any, detail: ErrorDetails) -> tuple[Key, ...]:
    """The error's location without the labels that pydantic gives to the branches of a union."""
    path: list[Key] = []
    for key in detail["loc"]:
        in_list = isinstance(data, list) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, dict) and key in data):
            data = data[key]
            path.append(key)
    return (*path, detail["loc"][-1]) if detail["type"] == "missing" else tuple(path)


def _cause(detail: ErrorDetails, keys: tuple[Key, ...], schema: type[BaseModel], path: tuple[Key, ...]) -> str:
    name = next((key for key in reversed(keys) if isinstance(key, str)), "")
    given = detail["input"]
    match detail["type"]:
        case "extra_forbidden":
            hint = "; inside {...}, put text that has a comma in quotes" if given is None else ""
            return f"unknown key '{name}'; {suggest(name, _keys_at(schema, path[:-1]))}{hint}"
        case "missing":
            return f"'{name}' is missing"
        case "literal_error":
            options = re.findall(r"'([^']*)'", detail["ctx"]["expected"])
            message = f"'{given}' is not allowed; {suggest(str(given), options)}" if options else detail["msg"]
        case "model_type" | "dict_type":
            message = "expected keys with values, such as {name: value}"
        case "too_short" if not given:
            message = "the list is empty; give at least one entry, or leave the key out"
        case "value_error":
            message = str(detail["ctx"]["error"])
        case _:
            shown = f", not '{str(given)[:40]}'" if isinstance(given, str | int | float) else ""
            message = "has no value" if given is None else detail["msg"].replace("Input should", "should") + shown
    return f"{name}: {message}" if name else message


def _keys_at(schema: type[BaseModel], path: tuple[Key, ...]) -> list[str]:
    """The keys that the schema allows in the mapping at `path`."""
    schemas = [schema]
    for key in path:
        fields = [info for each in schemas for name, info in each.model_fields.items() if key in (name, info.alias)]
        schemas = [inner for info in fields for inner in schemas_in(info.annotation)] or schemas
    return [info.alias or name for each in schemas for name, info in each.model_fields.items()]


def schemas_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from schemas_in(argument)
