"""FANNet's analysis of a classifier."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api._formal import Model, Number, Ranges, ask


def noise_tolerance(
    model: Model, data: TableSource, *, domain: Ranges | None = None, at_least: Number | None = None, **keywords: Any
) -> Record:
    """Find the noise that each sample and class tolerates, the sensitive inputs and any favoured class.

    Further keywords are the settings of a plan's `noise_tolerance`, the model's declaration, and a plan's options.
    """
    return ask("noise_tolerance", {"model": model}, domain, {"data": data, "at_least": at_least, **keywords})
