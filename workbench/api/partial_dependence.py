"""How a model's output moves with each input."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Record
from encoders.model import ModelSource
from specs.tables.read import TableSource
from workbench.api.check import check


def partial_dependence(
    model: "ModelSource | Mapping[str, Any]",
    data: TableSource,
    *,
    domain: Mapping[str, Any] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Record:
    """Sweep each input over its range. `model` may be declared as in a plan.

    `settings` are those of a plan's `partial_dependence` check, such as `inputs`, `output` and `require`.
    """
    return check("partial_dependence", {"data": data, **settings}, models={"model": model}, domain=domain, seed=seed)
