"""Merges a source's requirements into the text of a plan, three ways.

Each requirement's `imported` key has a hash of every value that the last import gave it. A value whose hash is there
is the source's, and any other is the user's.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from specs.errors import InputError
from specs.files import sha256
from specs.plan.document import Places, validate
from specs.plan.hierarchy import children_first
from specs.plan.schema import Plan, Requirement
from specs.plan.yaml_reader import parse_yaml
from specs.requirements.editing import Editor, value_of, written
from specs.requirements.fields import Entry, Source

OUTSIDE_PARENT = "Parent outside the plan"
Field = tuple[str, ...]  # the keys that lead to a value in a requirement
_OUTSIDE: Field = ("attributes", OUTSIDE_PARENT)


@dataclass
class Imported:
    """What an import did. The lists hold IDs, but for the last two."""

    columns: dict[str, str]  # the source's name for each role
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    reworded: list[str] = field(default_factory=list)  # these got `previous_text`
    absent: list[str] = field(default_factory=list)  # imported earlier, and not in this source; they are kept
    outside_parents: list[str] = field(default_factory=list)  # their parent is in neither the source nor the plan
    conflicts: list[str] = field(default_factory=list)  # values that both the source and the plan changed
    skipped: list[str] = field(default_factory=list)  # the rows or objects that are no requirements


def merge(text: str, file: str, source: Source, source_file: str) -> tuple[str, Imported]:
    data, places = parse_yaml(text, file)
    if not isinstance(data, dict):
        raise InputError("this is not a plan", file)
    expected = json.loads(json.dumps(data))  # a copy that parts what an alias joined
    items = expected["requirements"] = expected.get("requirements") or []
    present = validate(Plan, {"requirements": items}, places).requirements
    indices = {requirement.id: index for index, requirement in enumerate(present)}
    report, editor = Imported(source.columns, skipped=source.skipped), Editor(text)
    ids, new = {entry.id for entry in source.entries}, []
    for entry in source.entries:
        if outside := [name for name in entry.parent if name not in ids and name not in indices]:
            entry.parent = [name for name in entry.parent if name not in outside]
            entry.attributes[OUTSIDE_PARENT] = ", ".join(outside)
            report.outside_parents.append(entry.id)
        if (index := indices.get(entry.id)) is None:
            new.append(_new_item(entry))
            report.added.append(entry.id)
            continue
        node = value_of(editor.root, "requirements").value[index]
        _keep_unstated(present[index], entry, source.unstated)
        changes, remarks = _changes(present[index], entry, report)
        for remark in remarks:
            editor.comment(node, remark)
        _apply(changes, items[index], node, editor)
    for index, requirement in enumerate(present):
        if requirement.id not in ids and (changes := _late_parents(requirement, ids)):
            _apply(changes, items[index], value_of(editor.root, "requirements").value[index], editor)
            report.updated.append(requirement.id)
    if new:
        editor.append("requirements", new)
        items += new
    report.absent = [each.id for each in present if each.imported and each.id not in ids]
    return _confirmed(editor.edited(), expected, file, source_file), report


def _fields(item: Entry | Requirement) -> dict[Field, Any]:
    own: dict[Field, Any] = {(name,): getattr(item, name) for name in ("text", "parent", "hazard", "level")}
    values = own | {("attributes", name): value for name, value in (item.attributes or {}).items()}
    return {keys: value for keys, value in values.items() if value}


def _digest(keys: Field, value: Any) -> str:
    words = sorted(value) if isinstance(value, list) else (value or "").split()
    return sha256(json.dumps([keys, words]).encode())[:8]


def _stamp(entry: Entry) -> str:
    return " ".join(sorted(_digest(*pair) for pair in _fields(entry).items()))


def _short(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _new_item(entry: Entry) -> dict[str, Any]:
    own = {keys[0]: _short(value) for keys, value in _fields(entry).items() if len(keys) == 1}
    attributes = {"attributes": entry.attributes} if entry.attributes else {}
    return {"id": entry.id, **own, **attributes, "imported": _stamp(entry)}


def _keep_unstated(requirement: Requirement, entry: Entry, roles: set[str]) -> None:
    """A source without a column for a role takes away nothing that an earlier one gave."""
    for keys, value in _fields(requirement).items():
        if _digest(keys, value) in (requirement.imported or "").split():
            if keys[0] in roles:
                setattr(entry, keys[0], value)
            elif keys == _OUTSIDE and "parent" in roles:
                entry.attributes[OUTSIDE_PARENT] = value


def _late_parents(requirement: Requirement, arrived: set[str]) -> dict[Field, Any]:
    """The changes that link it to parents which were outside the plan. Else they could hold while it fails."""
    ours = _fields(requirement)
    outside = ours.get(_OUTSIDE, "").split(", ")
    if arrived.isdisjoint(outside):
        return {}
    parents = list(dict.fromkeys([*(requirement.parent or ()), *(name for name in outside if name in arrived)]))
    values = {("parent",): parents, _OUTSIDE: ", ".join(name for name in outside if name not in arrived) or None}
    base = set((requirement.imported or "").split())
    for keys, value in values.items():
        if (old := _digest(keys, ours.get(keys))) in base or keys not in ours:  # it stays the source's
            base = base - {old} | ({_digest(keys, value)} if value else set())
    return values | {("parent",): _short(parents), ("imported",): " ".join(sorted(base)) or None}


def _changes(requirement: Requirement, entry: Entry, report: Imported) -> tuple[dict[Field, Any], list[str]]:
    """The values to set, or with `None` to remove, and comments on those that had to give way."""
    base, ours, theirs = (requirement.imported or "").split(), _fields(requirement), _fields(entry)
    changes: dict[Field, Any] = {}
    remarks = []
    for keys in ours | theirs:
        old, new = ours.get(keys), theirs.get(keys)
        is_edited = old is not None and _digest(keys, old) not in base
        if _digest(keys, old) == _digest(keys, new) or _digest(keys, new) in base or (new is None and is_edited):
            continue
        if keys == ("text",):
            changes[keys] = new
            report.reworded.append(entry.id)  # also without a check: another source may merely use the same ID
            if requirement.previous_text:
                remarks.append(f"Before an import, its text was {written(old)}")
            else:
                changes[("previous_text",)] = old
        elif is_edited:
            report.conflicts.append(f"{entry.id}: {keys[-1]} stays {written(old)}; the source has {written(new)}")
            remarks.append(f"The source has {written(keys[-1])}: {written(new)}")
        else:
            changes[keys] = _short(new)
    if changes and entry.id not in report.reworded[-1:]:
        report.updated.append(entry.id)
    if requirement.imported != _stamp(entry):
        changes[("imported",)] = _stamp(entry)
    return changes, remarks


def _apply(changes: dict[Field, Any], item: dict[str, Any], node: Any, editor: Editor) -> None:
    """To the data and to the text alike."""
    own = {keys[0]: value for keys, value in changes.items() if len(keys) == 1}
    if attributes := {keys[1]: value for keys, value in changes.items() if len(keys) == 2}:
        merged = {name: value for name, value in ((item.get("attributes") or {}) | attributes).items() if value}
        if merged and item.get("attributes") and (mapping := value_of(node, "attributes")):
            item["attributes"] = merged
            for name, value in attributes.items():
                editor.change(node, mapping, name, value)
        else:
            own["attributes"] = merged or None
    for key, value in own.items():
        if value is not None or value_of(node, key):
            editor.change(node, node, key, value)
        item[key] = value
        if value is None:
            del item[key]


def _confirmed(text: str, expected: Any, file: str, source_file: str) -> str:
    """The edited text must say exactly what was meant, and nothing else may have changed with it."""
    try:
        found = parse_yaml(text, file)[0]
    except InputError as error:
        if error.cause.startswith(("more than", "larger than")):
            raise InputError(f"with these requirements it would be too large: {error.cause}", file) from None
        found = None
    if found != expected:
        cause = "it is left alone, since it cannot be edited in place: write `requirements` as a list of `- id: ...`"
        raise InputError(f"{cause}, without anchors or aliases in the imported keys", file)
    requirements = validate(Plan, {"requirements": found["requirements"]}, Places(source_file)).requirements
    children_first(
        {each.id: each.parent or [] for each in requirements}, lambda cause, _: InputError(cause, source_file)
    )
    return text
