"""One check of a plan's kind, without a plan."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from analyses.binding.default_inputs import default_inputs
from analyses.context import Context, with_files
from analyses.evidence import Record
from analyses.kinds import kind_named
from encoders.network import Arithmetic
from specs.plan.document import Places, combined, validate
from specs.plan.domain import stray_ranges, stray_ranges_by_files
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.settings import BaseSettings
from workbench.api.keywords import TAKES, Certificates, chosen_arguments, takes
from workbench.executors.choice import local_map


class _Surroundings(BaseSettings):
    models: dict[str, ModelDeclaration]
    domain: Domain
    options: RunOptions


@takes()
def check(
    kind: str,
    settings: Mapping[str, Any],
    *,
    models: Mapping[str, Any] | None = None,
    domain: Mapping[str, Any] | None = None,
    allow_code: bool = False,
    timeout: float = 300.0,
    budget: int | None = None,
    arithmetic: Arithmetic = "model",
    certificates: Certificates = "store",
    seed: int = 0,
) -> Record:
    """Answer one requirement. The arguments are the parts of a plan, and any file may be an in-memory object."""
    options = {
        name: value for name, value in chosen_arguments(check, locals()).items() if name in RunOptions.model_fields
    }
    return _answered(kind, settings, models, domain, options, allow_code)[0]


def _answered(
    kind: str,
    settings: Mapping[str, Any],
    models: Mapping[str, Any] | None,
    domain: Mapping[str, Any] | None,
    options: Mapping[str, Any],
    allow_code: bool,
) -> tuple[Record, Context]:
    named = kind_named(kind)
    parts = {"models": dict(models or {}), "domain": dict(domain or {}), "options": options}
    plan = validate(_Surroundings, parts, Places())
    context = Context(plan.models, plan.domain, plan.options, allow_code, map=local_map(), keys=(kind,))
    asked = validate(named.settings, dict(settings), Places(), kind)
    if errors := list(stray_ranges(plan.domain, plan.models.values(), [asked], Places())):
        raise combined(errors)
    for name, cause in stray_ranges_by_files(
        plan.domain, plan.models.values(), [asked], lambda file: default_inputs(file.content or file.name)
    ):
        raise Places().error(cause, "domain", name)
    return with_files(named.answer(asked, context), context), context


def check_from_call(function: Callable[..., Record], arguments: Mapping[str, Any], kind: str | None = None) -> Record:
    return answer_call(function, arguments, kind)[0]


def answer_call(
    function: Callable[..., Any], arguments: Mapping[str, Any], kind: str | None = None
) -> tuple[Record, Context]:
    """Sort a call's `locals()` into the parts of a plan. `kind` is needed where the function takes several."""
    kind, keywords = kind or TAKES[function].sources[0], chosen_arguments(function, arguments)
    fields = kind_named(kind).settings.model_fields

    def taken(names: Iterable[str]) -> dict[str, Any]:
        return {name: keywords.pop(name) for name in names if name in keywords}

    options, domain = taken(RunOptions.model_fields), keywords.pop("domain", None)
    declaration = taken(name for name in ModelDeclaration.model_fields if name not in fields)
    sources = taken(["model", *["reference"] * (kind == "equivalence")] if "model" in keywords else [])
    models = {
        name: declaration | (dict(source) if isinstance(source, Mapping) else {"path": source})
        for name, source in sources.items()
    }
    is_optional = "model" in models and inspect.signature(function).parameters["model"].default is None
    names = {name: name for name in models} if len(models) > 1 or is_optional else {}
    allow_code = keywords.pop("allow_code", False)
    return _answered(kind, keywords | names, models, domain, options, allow_code)
