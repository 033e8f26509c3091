"""Loads a plan, and gives each requirement its check, models, domain and options."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from analyses.binding.default_inputs import default_inputs
from analyses.kinds import is_kind, kind_named, kind_names
from reports.clauses import CLAUSES
from specs.errors import InputError, suggest
from specs.files import FilePath, read_bytes, sha256
from specs.plan.document import LARGEST_DOCUMENT, Key, Places, combined, validate
from specs.plan.domain import requirement_domain, stray_ranges, stray_ranges_by_files
from specs.plan.hierarchy import children_first
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.schema import CheckEntry, Plan, Requirement
from specs.plan.settings import BaseSettings, File, files_in, texts_in
from specs.plan.yaml_reader import parse_yaml

PlanSource = FilePath | Mapping[str, Any]


@dataclass(frozen=True)
class Check:
    """One check of a requirement, with all that its answer depends on."""

    id: str
    text: str
    hazards: list[str]
    kind: str
    settings: BaseSettings
    models: Mapping[str, ModelDeclaration]  # those that it may use
    domain: Domain
    options: RunOptions
    keys: tuple[Key, ...]  # those that lead to the requirement in the plan
    stakes: str = ""  # a hash of the levels and hazards of its requirement and of all above it, if they have any
    doubt: str = ""  # why it may no longer answer the requirement
    part: int = 0  # its number, if it does not answer the requirement alone

    def files(self, *, with_models: bool = True) -> list[tuple[tuple[Key, ...], File]]:
        own = files_in(self.settings, (*self.keys, self.kind))
        return [*own, *files_in(dict(self.models) if with_models else {}, ("models",))]


@dataclass(frozen=True)
class Goal:
    """A requirement that no single check answers. Its record follows from those of its checks and children."""

    requirement: Requirement
    index: int  # in the plan
    checks: list[str]
    children: list[str]


@dataclass(frozen=True)
class LoadedPlan:
    plan: Plan
    checks: list[Check]
    places: Places
    path: Path
    content: bytes
    supplied: Mapping[str, bytes] = field(default_factory=dict)  # files that a Python caller gave as objects
    goals: Sequence[Goal] = ()  # each before its parents

    def ids(self) -> list[str]:
        """Of the records: in the plan's order, each requirement before its checks."""
        places: list[tuple[int, int, str]] = [(int(check.keys[1]), check.part, check.id) for check in self.checks]
        return [name for *_, name in sorted(places + [(goal.index, 0, goal.requirement.id) for goal in self.goals])]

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
    children = defaultdict(list)
    for requirement in plan.requirements:
        for parent in dict.fromkeys(requirement.parent or ()):
            children[parent].append(requirement.id)
    checks, errors = [], list(_cross_reference_errors(plan, places))
    for index, requirement in enumerate(plan.requirements):
        with _collected(errors):
            keys = ("requirements", index)
            checks += checks_of(plan, requirement, places, keys, has_children=requirement.id in children)
    errors = errors or list(_name_errors(plan, checks, places))
    if errors := errors or list(
        stray_ranges(plan.domain, plan.models.values(), [check.settings for check in checks], places)
    ):
        raise combined(errors)
    order = _children_first(plan, places)
    stakes = _stakes([plan.requirements[index] for index in reversed(order)])
    checks = [replace(check, stakes=stakes[plan.requirements[int(check.keys[1])].id]) for check in checks]
    return LoadedPlan(plan, checks, places, path, content, supplied, _goals(plan, checks, children, order))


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


def checks_of(
    plan: Plan, requirement: Requirement, places: Places, keys: tuple[Key, ...], *, has_children: bool = False
) -> list[Check]:
    """A check that answers the requirement alone has its ID. Any other has the ID REQUIREMENT/NAME."""
    entries: list[tuple[str, Requirement | CheckEntry, tuple[Key, ...]]]
    entries = [(kind, requirement, keys) for kind in _kinds_in(requirement, places, keys)]
    for index, listed in enumerate(requirement.checks):
        if len(kinds := _kinds_in(listed, places, place := (*keys, "checks", index))) != 1:
            raise places.error(f"each entry of `checks` has exactly one of: {', '.join(kind_names())}", *place)
        entries.append((kinds[0], listed, place))
    checks = [_check(plan, requirement, kind, entry, places, place) for kind, entry, place in entries]
    if len(checks) == 1 and not has_children:
        return checks
    seen: Counter[str] = Counter()
    for index, (kind, entry, _) in enumerate(entries):
        seen[name := getattr(entry, "name", None) or kind] += 1
        suffix = name if seen[name] == 1 else f"{name}-{seen[name]}"
        checks[index] = replace(checks[index], id=f"{requirement.id}/{suffix}", part=index + 1)
    return checks


def _check(
    plan: Plan,
    requirement: Requirement,
    kind: str,
    entry: Requirement | CheckEntry,
    places: Places,
    keys: tuple[Key, ...],
) -> Check:
    settings = validate(kind_named(kind).settings, (entry.model_extra or {})[kind], places, *keys, kind)
    name = getattr(settings, "model", None)
    if isinstance(name, str) and name not in plan.models:
        raise places.error(f"unknown model '{name}'; {suggest(name, plan.models)}", *keys, kind, "model")
    models, options, domain = _models_for(settings, plan), plan.options, plan.domain
    for own in [requirement] if entry is requirement else [requirement, entry]:
        own_options = own.model_fields_set & RunOptions.model_fields.keys()
        options = options.model_copy(update={name: getattr(own, name) for name in own_options})
        domain = requirement_domain(domain, own.domain, models.values(), places, (*keys, "domain"))
    hazards, doubt = requirement.hazard or [], doubt_about(requirement)
    return Check(
        requirement.id,
        requirement.text,
        hazards,
        kind,
        settings,
        models,
        domain,
        options,
        keys,
        doubt=doubt,
    )


def doubt_about(requirement: Requirement) -> str:
    changed = "An import changed the text. If what answers it still fits, delete `previous_text` from the plan."
    return changed if requirement.previous_text else ""


def _kinds_in(entry: Requirement | CheckEntry, places: Places, keys: tuple[Key, ...]) -> list[str]:
    given = entry.model_extra or {}
    for key in given:
        if not is_kind(key):
            hint = "; inside {...}, put text that has a comma in quotes" if given[key] is None else ""
            raise places.error(
                f"unknown key '{key}'; {suggest(key, [*kind_names(), *type(entry).model_fields])}{hint}", *keys, key
            )
    return list(given)


def _children_first(plan: Plan, places: Places) -> list[int]:
    indices = {requirement.id: index for index, requirement in enumerate(plan.requirements)}
    order = children_first(
        {requirement.id: requirement.parent or [] for requirement in plan.requirements},
        lambda cause, name: places.error(cause, "requirements", indices[name], "parent"),
    )
    return [indices[name] for name in order]


def _stakes(parents_first: Sequence[Requirement]) -> dict[str, str]:
    """A waiver of a child waives its parents too, so it must lapse when more comes to depend on them."""
    stakes: dict[str, str] = {}
    for requirement in parents_first:
        above = sorted({stakes[parent] for parent in requirement.parent or ()} - {""})
        facts = [(requirement.level or "").split(), sorted(requirement.hazard or ()), above]
        stakes[requirement.id] = sha256(json.dumps(facts).encode()) if any(facts) else ""
    return stakes


def _goals(plan: Plan, checks: Sequence[Check], children: Mapping[str, list[str]], order: list[int]) -> list[Goal]:
    own: dict[Key, list[str]] = defaultdict(list)
    for check in checks:
        own[check.keys[1]].append(check.id)
    return [
        Goal(requirement, index, own[index], children.get(requirement.id, []))
        for index in order
        if own[index] != [(requirement := plan.requirements[index]).id]
    ]


def _name_errors(plan: Plan, checks: Sequence[Check], places: Places) -> Iterator[InputError]:
    ids = {requirement.id for requirement in plan.requirements}
    for check in (check for check in checks if check.part):
        if check.id in ids:
            yield places.error(f"this check's ID, '{check.id}', is used twice; give it another `name`", *check.keys)
        ids.add(check.id)
    for index, waiver in enumerate(plan.waivers):
        if waiver.requirement not in ids:
            cause = f"unknown requirement '{waiver.requirement}'; {suggest(waiver.requirement, sorted(ids))}"
            yield places.error(cause, "waivers", index, "requirement")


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
    for index, requirement in enumerate(plan.requirements):
        for parent in (parent for parent in requirement.parent or () if parent not in ids):
            yield places.error(f"unknown parent '{parent}'; {suggest(parent, ids)}", "requirements", index, "parent")
