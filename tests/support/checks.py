"""Runs a formal kind of check, and rechecks what it stored."""

from dataclasses import replace

from pydantic import TypeAdapter

from analyses.agreement import differences
from analyses.context import Context
from analyses.kinds import kind_named
from specs.errors import EvidenceError
from specs.plan.document import Places, validate
from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions


def prepared(kind, settings, models, domain=None, **options):
    """The kind, its settings and a context. `models` is one declaration, or several by name."""
    declared = {"m": models} if "path" in models else models
    context = Context(
        {name: ModelDeclaration.model_validate(each) for name, each in declared.items()},
        TypeAdapter(Domain).validate_python(domain or {}),
        RunOptions(**{"timeout": 60, **options}),
        threads=1,
    )
    return kind_named(kind), validate(kind_named(kind).settings, settings, Places()), context


def rechecked(kind, settings, record, context):
    """What a recheck confirms, given the record's context. It raises where the record does not stand."""
    again = replace(
        context, stored=dict(context.attachments), attachments={}, bound={}, searches={}, confirmed=[], unrepeated=[]
    )
    for difference in differences(record.to_json(), kind_named(kind).answer(settings, again).to_json()):
        raise EvidenceError(difference)
    return again.confirmed + again.unrepeated


def checked(kind, settings, models, domain=None, **options):
    """The record, which must also pass its recheck."""
    _, parsed, context = prepared(kind, settings, models, domain, **options)
    record = kind_named(kind).answer(parsed, context)
    assert record.outcome != "error", record.reason
    rechecked(kind, parsed, record, context)
    return record
