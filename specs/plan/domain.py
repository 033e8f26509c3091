"""Matches the names in a domain with the models' inputs."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from specs.errors import InputError, suggest
from specs.plan.document import Key, Places
from specs.plan.models import MOST_VARIABLES, Domain, ModelDeclaration
from specs.plan.settings import BaseSettings, File, files_in

NUMBERED_INPUT = re.compile(r"X(_\d+)?")


class DefaultInputs(NamedTuple):
    """What a model's inputs are called where the plan does not name them."""

    numbered: int  # how many there are of X_0, X_1, ...
    ports: Sequence[str]  # each stands for all its elements


def requirement_domain(
    domain: Domain, added: Domain, models: Collection[ModelDeclaration], places: Places, keys: tuple[Key, ...]
) -> Domain:
    """The plan's domain with a requirement's own ranges. One for `pixel` also replaces the plan's for `pixel_3`."""
    new = [name for name in added if name not in domain and not NUMBERED_INPUT.fullmatch(name)]
    if new and all(model.inputs for model in models):
        known = {*domain, *(name for model in models for name in _input_names(model))}
        for name in new:
            if name not in known:
                raise places.error(f"unknown input '{name}'; {suggest(name, sorted(known))}", *keys, name)
    elements = {name for name in domain if (match := re.fullmatch(r"(.+)_\d+", name)) and match[1] in added}
    return {name: added[name.rpartition("_")[0]] if name in elements else ends for name, ends in domain.items()} | added


def stray_ranges(
    domain: Domain, models: Collection[ModelDeclaration], checks: Sequence[BaseSettings], places: Places
) -> Iterator[InputError]:
    """A range that bounds nothing would leave a proof covering less than the plan says.

    This opens no model, so it leaves a plan with unnamed inputs to `stray_ranges_by_files`.
    """
    if models and all(model.inputs for model in models):
        inputs = {name for model in models for name in _input_names(model)}
        for name, cause in _strays(domain, inputs, 0, checks, any(files_in(list(checks)))):
            yield places.error(cause, "domain", name)


def stray_ranges_by_files(
    domain: Iterable[str],
    models: Collection[ModelDeclaration],
    checks: Sequence[BaseSettings],
    default_inputs: Callable[[File], DefaultInputs | None],
    of_requirements: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """Each name that bounds nothing, and the cause. Names that only requirements give must be inputs."""
    inputs = {name for model in models for name in _input_names(model)}
    if doubtful := [name for name in domain if name not in inputs and name not in ("X", "X_0")]:
        files = [default_inputs(model.path) for model in models if not model.inputs]
        if None in files:  # its own requirements say why a model cannot be read, and its ports may have any name
            doubtful = [name for name in doubtful if re.fullmatch(r"[xy]\d+", _bare(name))]
        if models:
            inputs.update(name for file in files if file for name in file.ports)
            numbered = max((file.numbered if file else MOST_VARIABLES for file in files), default=0)
            of_columns = any(files_in([check for check in checks if check.domain_bounds_columns]))
            yield from _strays(doubtful, inputs, numbered, checks, of_columns, of_requirements if files else ())


def _strays(
    names: Iterable[str],
    inputs: set[str],
    numbered: int,
    checks: Sequence[BaseSettings],
    of_columns: bool,
    strict: Collection[str] = (),
) -> Iterator[tuple[str, str]]:
    """`numbered` is how many of X_0, X_1, ... there are. With `of_columns`, a name may bound a table's column."""

    def is_input(name: str) -> bool:
        return name in inputs or (NUMBERED_INPUT.fullmatch(name) is not None and int(name[2:] or 0) < numbered)

    if not (stray := [name for name in names if not is_input(name)]):
        return
    states = {name for check in checks for name in _keys(check.model_dump(mode="json"))}
    bare = {_bare(name) for name in inputs}
    for name in stray:
        misspelt = _bare(name) in bare or (numbered and re.fullmatch(r"x\d*", _bare(name)))
        if name in strict or (name not in states and (misspelt or not of_columns)):
            if numbered and NUMBERED_INPUT.fullmatch(name):
                hint = f"they are numbered from X_0 to X_{numbered - 1}"
            else:
                hint = suggest(name, [*sorted(inputs), *(["X", "X_0", "X_1"] if numbered else [])])
            yield name, f"'{name}' is no model's input; {hint}"


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _keys(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from (key, *_keys(value))


def _input_names(model: ModelDeclaration) -> list[str]:
    return [name for variable in model.inputs or [] for name in (variable.name, *variable.names)]
