"""Matches the names in a domain with the models' inputs."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from specs.errors import InputError, suggest
from specs.plan.document import Key, Places
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.settings import BaseSettings, File, files_in

_UNNAMED = re.compile(r"X(_\d+)?")


def requirement_domain(
    domain: Domain, own: Domain, models: Iterable[ModelDeclaration], places: Places, keys: tuple[Key, ...]
) -> Domain:
    """The plan's domain with a requirement's own ranges. One for `pixel` also replaces the plan's for `pixel_3`."""
    if new := [name for name in own if name not in domain and not _UNNAMED.fullmatch(name)]:
        known = {*domain, *(name for model in models for name in _input_names(model))}
        for name in (name for name in new if name not in known):
            raise places.error(f"unknown input '{name}'; {suggest(name, sorted(known))}", *keys, name)
    elements = {name for name in domain if (match := re.fullmatch(r"(.+)_\d+", name)) and match[1] in own}
    return {name: own[name.rpartition("_")[0]] if name in elements else ends for name, ends in domain.items()} | own


def stray_ranges(
    domain: Domain, models: Collection[ModelDeclaration], checks: Sequence[BaseSettings], places: Places
) -> Iterator[InputError]:
    """A range that bounds nothing would leave a proof covering less than the plan says."""
    inputs = {name for model in models for name in _input_names(model)}
    unnamed = any(not model.inputs for model in models)
    stray = [name for name in domain if name not in inputs and not (unnamed and _UNNAMED.fullmatch(name))]
    if not stray or not models:
        return
    reads_tables = any(files_in(list(checks)))  # the domain can also bound their columns
    states = {name for check in checks for name in _keys(check.model_dump(mode="json"))}
    bare = {_bare(name) for name in inputs}
    for name in stray:
        misspelt = _bare(name) in bare or (unnamed and re.fullmatch(r"x\d*", _bare(name)))
        if name not in states and (misspelt or not reads_tables):
            hint = suggest(name, [*sorted(inputs), *(["X", "X_0", "X_1"] if unnamed else [])])
            yield places.error(f"'{name}' is no model's input; {hint}", "domain", name)


def beyond_last_input(
    domain: Iterable[str],
    models: Collection[ModelDeclaration],
    checks: Sequence[BaseSettings],
    input_count: Callable[[File], float],
) -> Iterator[tuple[str, str]]:
    """Each name such as `X_2` that `stray_ranges` lets pass but no model has, and the cause. This opens the models."""
    named = {name for model in models for name in _input_names(model)}
    numbered = [name for name in domain if _UNNAMED.fullmatch(name) and name not in ("X", "X_0", *named)]
    if numbered and (count := max((input_count(model.path) for model in models if not model.inputs), default=0)):
        states = {name for check in checks for name in _keys(check.model_dump(mode="json"))}
        for name in numbered:
            if name not in states and int(name[2:]) >= count:
                yield name, f"'{name}' is no model's input; they are numbered from X_0 to X_{count - 1}"


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _keys(data: Any) -> Iterator[str]:
    for key, value in data.items() if isinstance(data, dict) else ():
        yield from (key, *_keys(value))


def _input_names(model: ModelDeclaration) -> list[str]:
    return [name for variable in model.inputs or [] for name in (variable.name, *variable.names)]
