"""One check of a plan's kind, without a plan."""

from collections.abc import Mapping
from typing import Any

from analyses.binding.default_inputs import default_inputs
from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import kind_named
from specs.files import file_sha256
from specs.plan.document import Places, combined, validate
from specs.plan.domain import stray_ranges, stray_ranges_by_files
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.settings import BaseSettings
from workbench.executors.base import local_map
from workbench.pipeline.certificate_rule import with_certificate_rule


class _Surroundings(BaseSettings):
    models: dict[str, ModelDeclaration]
    domain: Domain
    options: RunOptions


def check(
    kind: str,
    settings: Mapping[str, Any],
    *,
    models: Mapping[str, Any] | None = None,
    domain: Mapping[str, Any] | None = None,
    allow_code: bool = False,
    **options: Any,
) -> Record:
    """Answer one requirement. The arguments are the parts of a plan, and any file may be an in-memory object.

    `options` are those of a plan: `timeout`, `budget`, `arithmetic`, `certificates` and `seed`.
    """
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
    record = named.answer(asked, context)
    record.hashes.update({name: file_sha256(path) for name, path in context.used.items()})
    return with_certificate_rule(record, plan.options)
