"""The nearest input with another decision."""

from collections.abc import Iterable, Mapping
from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Number, Ranges, ask


def counterfactual(
    model: Model, point: Mapping[str, Number] | Iterable[Number], *, domain: Ranges, **keywords: Any
) -> Record:
    """Find the nearest input with another decision, and prove a lower bound on its distance.

    Further keywords are the settings of a plan's `counterfactual`, the model's declaration, and a plan's options.
    """
    return ask("counterfactual", {"model": model}, domain, {"point": point, **keywords})
