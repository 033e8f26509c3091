"""Which inputs a model's answers rest on."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Record
from encoders.model import ModelSource
from specs.tables.read import TableSource
from workbench.api.check import check


def attribution(
    model: "ModelSource | Mapping[str, Any]", data: TableSource, *, seed: int = 0, **settings: Any
) -> Record:
    """Give each input's share of the attributions. `model` may be declared as in a plan.

    `settings` are those of a plan's `attribution` check, such as `method`, `output` and `require`.
    """
    return check("attribution", {"data": data, **settings}, models={"model": model}, seed=seed)
