"""Verify and validate ML components. Each function lives in the module of its name in `workbench.api`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from workbench.version import __version__ as __version__


def __getattr__(name: str) -> Any:
    if find_spec(f"workbench.api.{name}") is None:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(import_module(f"workbench.api.{name}"), name)
