"""Loads a plan, and gives each requirement its check, models, domain and options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analyses.binding.default_inputs import default_inputs
from analyses.kinds import is_kind, kind_named, kind_names
from reports.clauses import CLAUSES
from specs.errors import InputError, suggest
from specs.files import FilePath, read_bytes
from specs.plan.document import LARGEST_DOCUMENT, Key, Places, combined, parse_yaml, validate
from specs.plan.domain import requirement_domain, stray_ranges, stray_ranges_by_files
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.schema import Plan, Requirement
from specs.plan.settings import BaseSettings, File, files_in, texts_in

PlanSource = FilePath | Mapping[str, Any]


@dataclass(frozen=True)
class Check:
    """One requirement, with all that its answer depends on."""

    id: str
    text: str
    hazards: list[str]
    kind: str
    settings: BaseSettings
    models: Mapping[str, ModelDeclaration]  # those that it may use
    domain: Domain
    options: RunOptions
    keys: tuple[Key, ...]  # those that lead to the requirement in the plan

    def files(self, *, with_models: bool = True) -> list[tuple[tuple[Key, ...], File]]:
        own = files_in(self.settings, (*self.keys, self.kind))
        return [*own, *files_in(dict(self.models) if with_models else {}, ("models",))]


@dataclass(frozen=True)
class LoadedPlan:
    plan: Plan
    checks: list[Check]
    places: Places
    path: Path
    content: bytes
    supplied: Mapping[str, bytes] = field(default_factory=dict)  # files that a Python caller gave as objects

    def source(self, file: File) -> bytes | Path:
        return self.supplied.get(file.name) or self.path.parent / file.name


def load_plan(source: PlanSource) -> LoadedPlan:
    """Every mistake that can be seen without opening the plan's files is reported at once."""
    if isinstance(source, Mapping):
        from workbench.pipeline.in_memory import as_files

        path, (content, supplied) = Path("plan.yaml"), as_files(source)
        data, places = parse_yaml(content)[0], Places()
    else:
        path, content, supplied = Path(source), read_bytes(source, LARGEST_DOCUMENT), {}
        data, places = parse_yaml(content, source)
    plan = validate(Plan, _without_empty_sections(data), places)
    if not plan.requirements:
        raise places.error("the plan has no requirements", "requirements")
    checks, errors = [], list(_cross_reference_errors(plan, places))
    for index, requirement in enumerate(plan.requirements):
        with _collected(errors):
            checks.append(check_of(plan, requirement, places, ("requirements", index)))
    if errors := errors or list(
        stray_ranges(plan.domain, plan.models.values(), [check.settings for check in checks], places)
    ):
        raise combined(errors)
    return LoadedPlan(plan, checks, places, path, content, supplied)


def require_numbered_inputs(plan: Plan, checks: Sequence[Check], places: Places, source: Callable[[File], Any]) -> None:
    """Apart from `load_plan`, which opens no model and must still take the plan of any stored evidence."""
    ranges = {name: (*check.keys, "domain", name) for check in checks for name in check.domain}
    ranges |= {name: ("domain", name) for name in plan.domain}
    settings = [check.settings for check in checks]
    own = ranges.keys() - plan.domain.keys()
    strays = stray_ranges_by_files(
        ranges, plan.models.values(), settings, lambda file: default_inputs(source(file)), own
    )
    if errors := [places.error(cause, *ranges[name]) for name, cause in strays]:
        raise combined(errors)


def _without_empty_sections(data: Any) -> Any:
    """A heading such as `waivers:` whose entries were all deleted means none. Keys in `x-` only hold anchors."""
    if not isinstance(data, dict):
        return data
    empty = {key for key in Plan.model_fields if data.get(key) is None}
    return {key: value for key, value in data.items() if key not in empty and not key.startswith("x-")}


@contextmanager
def _collected(errors: list[InputError]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors.append(error)


def check_of(plan: Plan, requirement: Requirement, places: Places, keys: tuple[Key, ...]) -> Check:
    kind, given = _kind_of(requirement, places, keys)
    settings = validate(kind_named(kind).settings, given, places, *keys, kind)
    name = getattr(settings, "model", None)
    if isinstance(name, str) and name not in plan.models:
        raise places.error(f"unknown model '{name}'; {suggest(name, plan.models)}", *keys, kind, "model")
    models = _models_for(settings, plan)
    own_options = requirement.model_fields_set & RunOptions.model_fields.keys()
    options = plan.options.model_copy(update={name: getattr(requirement, name) for name in own_options})
    domain = requirement_domain(plan.domain, requirement.domain, models.values(), places, (*keys, "domain"))
    return Check(
        requirement.id, requirement.text, requirement.hazard or [], kind, settings, models, domain, options, keys
    )


def _kind_of(requirement: Requirement, places: Places, keys: tuple[Key, ...]) -> tuple[str, Any]:
    given = requirement.model_extra or {}
    for key in given:
        if not is_kind(key):
            hint = "; inside {...}, put text that has a comma in quotes" if given[key] is None else ""
            raise places.error(
                f"unknown key '{key}'; {suggest(key, [*kind_names(), *Requirement.model_fields])}{hint}", *keys, key
            )
    if not given:
        raise places.error(f"{requirement.id} has no check; give one of: {', '.join(kind_names())}", *keys)
    if len(given) > 1:
        cause = f"{requirement.id} has several checks ({', '.join(given)}); give each a requirement of its own"
        raise places.error(cause, *keys)
    return next(iter(given.items()))


def _models_for(settings: BaseSettings, plan: Plan) -> dict[str, ModelDeclaration]:
    """A check that says which model it means sees those that it names. Any other check sees them all."""
    texts = set(texts_in(settings.model_dump(mode="json")))
    if not any(key == "model" for key, _ in texts):
        return plan.models
    words = {text for _, text in texts}
    return {name: model for name, model in plan.models.items() if name in words} or plan.models


def _cross_reference_errors(plan: Plan, places: Places) -> Iterator[InputError]:
    ids: dict[str, int] = {}
    for index, requirement in enumerate(plan.requirements):
        if (first := ids.setdefault(requirement.id, index)) != index:
            line = places.line("requirements", first)
            cause = f"the ID '{requirement.id}' is used twice" + (f", first on line {line}" if line else "")
            yield places.error(cause, "requirements", index, "id")
        for hazard in requirement.hazard or []:
            if plan.hazards and hazard not in plan.hazards:
                cause = f"unknown hazard '{hazard}'; {suggest(hazard, plan.hazards)}"
                yield places.error(cause, "requirements", index, "hazard")
    for clause in plan.not_applicable:
        if clause not in CLAUSES:
            yield places.error(f"unknown clause '{clause}'; {suggest(clause, CLAUSES)}", "not_applicable", clause)
    for index, waiver in enumerate(plan.waivers):
        if waiver.requirement not in ids:
            cause = f"unknown requirement '{waiver.requirement}'; {suggest(waiver.requirement, ids)}"
            yield places.error(cause, "waivers", index, "requirement")
