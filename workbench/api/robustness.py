"""Local robustness on a data set."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api._formal import Amounts, Model, Ranges, ask


def robustness(
    model: Model, data: TableSource, radius: Amounts, *, domain: Ranges | None = None, **keywords: Any
) -> Record:
    """Prove or refute at each row that inputs within `radius` keep the class, or stay within a `tolerance`.

    Further keywords are the settings of a plan's `robustness`, the model's declaration, and a plan's options.
    """
    return ask("robustness", {"model": model}, domain, {"data": data, "radius": radius, **keywords})
