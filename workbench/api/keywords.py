"""Ties a function's keywords to the settings that a plan has for the same check.

A function spells out its keywords and their defaults, so that editors show them. The `Settings` class checks them and
describes them. This module imports no such class until it is asked about one.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal, TypeAlias, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# A path, an `onnx.ModelProto`, or a plan's declaration of a model: {"path": ..., "inputs": ..., "outputs": ...}.
ModelOrDeclaration: TypeAlias = Any
# A path, a pattern, a folder, a data frame, a mapping of name to array, or a list of these.
Runs: TypeAlias = Any
Number: TypeAlias = float | Fraction | str  # text is exact, and may be a percentage
Amounts: TypeAlias = Number | Mapping[str, Number]
Extent: TypeAlias = Number | Sequence[Number]  # the most, or the lowest and the highest
Ranges: TypeAlias = Mapping[str, Sequence[Number] | Number]
Names: TypeAlias = str | Sequence[str]
Variables: TypeAlias = str | Sequence[str | Mapping[str, Any]]
Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Method: TypeAlias = Literal["auto", "bounds", "smt", "milp", "cegar"]
Certificates: TypeAlias = Literal["off", "store", "require"]
OnEvent: TypeAlias = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Takes:
    """`sources` are kinds of check, or other classes of settings as "module:Class"."""

    sources: tuple[str, ...]
    renamed: Mapping[str, str]  # the setting that a parameter of another name stands for

    def settings_fields(self) -> dict[str, Any]:
        from analyses.kinds import kind_named

        classes = [resolve_name(source) if ":" in source else kind_named(source).settings for source in self.sources]
        return {name: field for settings in classes for name, field in settings.model_fields.items()}


TAKES: dict[Callable[..., Any], Takes] = {}


def takes(*sources: str, **renamed: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TAKES[function] = Takes(sources, renamed)
        return function

    return register


def chosen_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Of a call's `locals()`, the arguments that the caller chose, by their names in a plan."""
    return {
        TAKES[function].renamed.get(name, name): arguments[name]
        for name, parameter in inspect.signature(function).parameters.items()
        if arguments[name] is not None and arguments[name] is not parameter.default
    }


@cache
def describe(function: Callable[..., Any]) -> None:
    """Add to the docstring what the plan's schema says of each keyword."""
    from specs.plan.models import ModelDeclaration
    from specs.plan.options import RunOptions

    fields = ModelDeclaration.model_fields | RunOptions.model_fields | TAKES[function].settings_fields()
    fields.pop("model", None)  # a name in a plan, but the model itself here
    lines = [inspect.cleandoc(function.__doc__ or ""), "", "Settings, as in a plan:"]
    for name in inspect.signature(function).parameters:
        field = fields.get(TAKES[function].renamed.get(name, name))
        if field is not None and field.description:
            lines += textwrap.wrap(f"{name}: {field.description}", 100, initial_indent="  ", subsequent_indent="      ")
    function.__doc__ = "\n".join(lines)
