"""Tells which of a source's columns or attributes hold a requirement's ID, text, parent, level and hazards."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from specs.errors import InputError, suggest

MOST_REQUIREMENTS = 10_000
_SCALES = ("asil", "sil", "dal", "idal", "fdal")
# The usual names of each role. An earlier group outranks a later one; two names of one group are ambiguous.
ROLES = {
    "id": (
        ("requirement id", "req id", "reqid", "uid", "puid", "ie puid", "requirement number", "req no"),
        ("id", "identifier", "object identifier", "object id", "key", "issue key"),
        ("reqif foreignid",),
    ),
    "text": (
        ("text", "requirement text", "req text", "object text", "statement", "requirement statement", "reqif text"),
        ("requirement", "description", "requirement description", "primary text", "reqif description"),
    ),
    "parent": (("parent", "parents", "parent id", "parent ids", "parent requirement", "derived from", "refines"),),
    "level": (
        ("integrity level", "safety integrity level", "safety level", "assurance level", *_SCALES),
        ("level", "criticality"),
    ),
    "hazard": (("hazard id", "hazard ids"), ("hazard", "hazards")),
}
_NOTHING = ("", "-", "–", "—", "n/a", "none")
_TYPE_COLUMNS = ("type", "object type", "ie object type", "artifact type", "item type")
_NOT_REQUIREMENTS = ("heading", "section", "chapter", "folder", "information", "info", "note", "comment")


@dataclass
class Entry:
    id: str
    text: str
    place: str
    parent: list[str] = field(default_factory=list)
    hazard: list[str] = field(default_factory=list)
    level: str = ""
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass
class Source:
    entries: list[Entry]
    columns: dict[str, str]  # by role
    skipped: list[str]  # each heading or other row that is no requirement, with its place
    unstated: set[str] = field(default_factory=set)  # the roles of which it says nothing


def plain(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def tidy(text: str) -> str:
    """Without the blank lines and the runs of spaces that editors leave."""
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def candidates(role: str, names: Iterable[str], chosen: Mapping[str, str]) -> list[str]:
    names = list(names)
    if role in chosen:
        return [name for name in names if name and tidy(name).casefold() == tidy(chosen[role]).casefold()]
    taken = set(map(plain, chosen.values()))
    groups = ([name for name in names if plain(name) in set(group) - taken] for group in ROLES[role])
    return next(filter(None, groups), [])


def find_columns(names: Iterable[str], chosen: Mapping[str, str], file: str) -> dict[str, str]:
    """The name for each role that the source has. A role that is chosen as empty has none."""
    names, columns = list(names), {}
    for role in chosen.keys() - ROLES.keys():
        raise InputError(f"a column cannot be the '{role}'; {suggest(role, ROLES)}")
    for role in (role for role in ROLES if chosen.get(role) != ""):
        found = candidates(role, names, chosen)
        if role in chosen and not found:
            raise InputError(f"there is no column '{chosen[role]}'; {suggest(chosen[role], names)}", file)
        if len(found) > 1:
            cause = f"'{found[0]}' and '{found[1]}' could both be the {role}; choose with --column {role}=NAME"
            raise InputError(cause, file)
        if found:
            columns[role] = found[0]
    return columns


def unstated_roles(columns: Mapping[str, str], chosen: Mapping[str, str]) -> set[str]:
    return ROLES.keys() - columns.keys() - chosen.keys()


def is_other_type(name: str) -> bool:
    return plain(name) in _NOT_REQUIREMENTS


def is_marked_as_other(values: Mapping[str, str]) -> bool:
    """Whether its type says that it is a heading or a note."""
    return any(plain(name) in _TYPE_COLUMNS and is_other_type(value) for name, value in values.items())


def entry_of(values: Mapping[str, str], columns: Mapping[str, str], place: str) -> Entry:
    given = {role: values.get(columns.get(role, ""), "") for role in ROLES}
    level, scale = given["level"], plain(columns.get("level", ""))
    if level.casefold() in _NOTHING:
        level = ""
    elif scale in _SCALES and len(level) == 1:
        level = f"{scale.upper()} {level}"
    attributes = {name: value for name, value in values.items() if value and name not in columns.values()}
    name = " ".join(given["id"].split())
    return Entry(name, given["text"], place, _names(given["parent"]), _names(given["hazard"]), level, attributes)


def _names(cell: str) -> list[str]:
    parts = (part.strip() for part in re.split(r"[,;\n]", cell))
    return list(dict.fromkeys(part for part in parts if part.casefold() not in _NOTHING))


def require_sound(source: Source, file: str) -> None:
    if not source.entries:
        raise InputError("no requirement with a text was found; name its column with --column text=NAME", file)
    if len(source.entries) > MOST_REQUIREMENTS:
        raise InputError(f"more than {MOST_REQUIREMENTS:,} requirements", file)
    seen: dict[str, Entry] = {}
    for entry in source.entries:
        if (first := seen.setdefault(entry.id, entry)) is not entry:
            raise InputError(f"the ID '{entry.id}' is used twice, first in {first.place}", file, entry.place)
        if len(entry.id) > 200:
            raise InputError("the ID is longer than 200 characters; choose with --column id=NAME", file, entry.place)
