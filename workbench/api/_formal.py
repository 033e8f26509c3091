"""Runs a formal kind of check on one model, from flat keywords."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from analyses.evidence import Record
from specs.plan.models import ModelDeclaration
from specs.plan.options import RunOptions
from workbench.api.check import check

# A path, an `onnx.ModelProto`, or a plan's declaration of a model: {"path": ..., "inputs": ..., "outputs": ...}.
Model: TypeAlias = Any
Number: TypeAlias = float | Fraction | str
Amounts: TypeAlias = Number | Mapping[str, Number]
Ranges: TypeAlias = Mapping[str, Sequence[Number] | Number]
Names: TypeAlias = str | Sequence[str]


def ask(kind: str, models: Mapping[str, Model], domain: Ranges | None, keywords: Mapping[str, Any]) -> Record:
    """`inputs`, `outputs` and `classes` declare the models, a plan's options stay options; the rest are settings."""
    declaration = {key: keywords[key] for key in ModelDeclaration.model_fields if key in keywords}
    options = {key: keywords[key] for key in RunOptions.model_fields if key in keywords}
    settings = {key: value for key, value in keywords.items() if key not in declaration | options and value is not None}
    declared = {
        name: declaration | (dict(each) if isinstance(each, Mapping) else {"path": each})
        for name, each in models.items()
    }
    return check(kind, settings, models=declared, domain=domain, **options)
