"""Runs a formal kind of check, and rechecks what it stored."""

from pydantic import TypeAdapter

from analyses.context import Context
from analyses.kinds import kind_module
from specs.plan.document import Places, validate
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions


def prepared(kind, settings, models, domain=None, **options):
    """The kind's module, its settings and a context. `models` is one declaration, or several by name."""
    module = kind_module(kind)
    declared = {"m": models} if "path" in models else models
    context = Context(
        {name: ModelDeclaration.model_validate(each) for name, each in declared.items()},
        TypeAdapter(Domain).validate_python(domain or {}),
        RunOptions(**{"timeout": 60, **options}),
        threads=1,
    )
    return module, validate(module.Settings, settings, Places()), context


def checked(kind, settings, models, domain=None, **options):
    """The record, which must also pass its recheck."""
    module, parsed, context = prepared(kind, settings, models, domain, **options)
    record = module.check(parsed, context)
    module.recheck(parsed, record, context)
    assert record.outcome != "error", record.reason
    return record
