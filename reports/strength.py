"""Whether a requirement asks less than it did."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo

from analyses.kinds import is_kind, kind_named
from reports.status import UNCHECKED, Json
from specs.errors import InputError
from specs.expressions.implication import implies
from specs.expressions.parser import parse
from specs.plan.document import schemas_in
from specs.plan.settings import Stricter, exact_number

# `changed` could not be shown to be no weaker; `reworded` is the same demand.
Direction = Literal["strengthened", "weakened", "changed", "reworded"]


@dataclass(frozen=True)
class Edit:
    name: str
    old: Any
    new: Any
    direction: Direction

    def __str__(self) -> str:
        return f"{self.name} was {_shown(self.old)} and is now {_shown(self.new)}"


def _shown(value: Any) -> str:
    text = "not set" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else f"{text[:300]}..."


def _direction(no_weaker: bool, no_stronger: bool) -> Direction:
    if no_weaker:
        return "reworded" if no_stronger else "strengthened"
    return "weakened" if no_stronger else "changed"


def edits(old: Json, new: Json) -> Iterator[Edit]:
    """The differences between the `requirement` of two records."""
    if old["text"].split() != new["text"].split():
        yield Edit("the text", old["text"], new["text"], "changed")
    for key, name in (("hazards", "hazard"), ("parents", "parent"), ("parts", "what it rests on")):
        if (before := set(old.get(key, ()))) != (after := set(new.get(key, ()))):
            yield Edit(name, old.get(key), new.get(key), _direction(before <= after, after <= before))
    if old.get("level") != new.get("level"):
        yield Edit("the level", old.get("level"), new.get("level"), "changed" if "level" in old else "strengthened")
    if old.get("attributes") != new.get("attributes"):
        yield Edit("attributes", old.get("attributes"), new.get("attributes"), "reworded")
    if UNCHECKED in (kinds := (old["kind"], new["kind"])):
        if len(set(kinds)) > 1:
            yield Edit("the check", *kinds, "strengthened" if old["kind"] == UNCHECKED else "weakened")
        return
    kind = kind_named(new["kind"]) if is_kind(new["kind"]) else None
    if old["kind"] != new["kind"]:
        yield Edit("the kind of check", old["kind"], new["kind"], "changed")
    else:
        yield from _setting_edits(old["settings"], new["settings"], [kind.settings] if kind else [], "")
    for edit in _domain_edits(old["domain"], new["domain"]):
        yield replace(edit, direction="changed") if kind and kind.measures_domain else edit
    for name, strictest in (("arithmetic", "model"), ("certificates", "require")):
        was, now = old["options"].get(name), new["options"].get(name)
        if (was == strictest) != (now == strictest):
            yield Edit(name, was, now, _direction(now == strictest, was == strictest))


def _domain_edits(old: Json, new: Json) -> Iterator[Edit]:
    for name in {**old, **new}:
        group = name.rpartition("_")[0]
        was, now = old.get(name, old.get(group)), new.get(name, new.get(group))
        if was == now:
            continue
        if was is None or now is None:  # no range is no limit
            yield Edit(f"the domain of {name}", was, now, _direction(now is None, was is None))
        else:
            yield Edit(f"the domain of {name}", was, now, _direction(_is_inside(was, now), _is_inside(now, was)))


def _is_inside(inner: Any, outer: Any) -> bool:
    """Of two ranges, or two entries of a domain."""
    if isinstance(inner, dict) or isinstance(outer, dict):
        inner, outer = (each if isinstance(each, dict) else {"range": each} for each in (inner, outer))
        if "missing" in inner and "missing" not in outer:
            return False
        if "values" in inner and "values" in outer:
            return all(value in outer["values"] for value in inner["values"])
        as_fine = "range" in inner and "range" in outer and ("integer" in inner or "integer" not in outer)
        return as_fine and _is_inside(inner["range"], outer["range"])
    (low, high), (outer_low, outer_high) = map(exact_number, inner), map(exact_number, outer)
    return outer_low <= low and high <= outer_high


def _setting_edits(old: Json, new: Json, schemas: list[type[BaseModel]], prefix: str) -> Iterator[Edit]:
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if was == now:
            continue
        fields = [info for each in schemas for name, info in each.model_fields.items() if key == (info.alias or name)]
        if key not in old and any(_is_default(info, now) for info in fields):  # a setting that a release has added
            continue
        inner = [schema for info in fields for schema in schemas_in(info.annotation)]
        marker = _marker(fields[0]) if len(fields) == 1 else None
        if marker is None and inner and isinstance(was, dict) and isinstance(now, dict):
            yield from _setting_edits(was, now, inner, f"{prefix}{key}.")
        elif marker is not Stricter.NEUTRAL:
            yield Edit(prefix + key, was, now, _direction(_no_weaker(marker, was, now), _no_weaker(marker, now, was)))


def _is_default(field: FieldInfo, value: Any) -> bool:
    if field.is_required():
        return False
    return TypeAdapter(field.rebuild_annotation()).dump_python(field.default, mode="json") == value


def _marker(field: FieldInfo) -> Stricter | None:
    optional = [note for option in get_args(field.annotation) for note in getattr(option, "__metadata__", ())]
    return next((note for note in (*field.metadata, *optional) if isinstance(note, Stricter)), None)


def _no_weaker(marker: Stricter | None, old: Any, new: Any) -> bool:
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_no_weaker(marker, old[key], new[key]) for key in old)
    try:
        match marker:
            case Stricter.HIGHER:
                return exact_number(new) >= exact_number(old)
            case Stricter.HIGHER_BELOW_ONE:
                return exact_number(old) <= exact_number(new) < 1
            case Stricter.LOWER:
                return exact_number(new) <= exact_number(old)
            case Stricter.NARROWER:
                return old is not None and _implies(new, old)  # a first condition may replace a default one
            case Stricter.WIDER:
                return _implies(old, new)
    except (ValueError, InputError):
        pass
    return False


def _implies(strong: Any, weak: Any) -> bool:
    if weak is None:
        return True
    if isinstance(strong, list) and isinstance(weak, list):
        return _is_inside(strong, weak)
    return isinstance(strong, str) and isinstance(weak, str) and implies(parse(strong), parse(weak))
