"""Stability over the whole domain."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Amounts, Model, Ranges, ask


def stability(model: Model, radius: Amounts, tolerance: Amounts, *, domain: Ranges, **keywords: Any) -> Record:
    """Prove that any two inputs within `radius` of each other give outputs within `tolerance`.

    Further keywords are the settings of a plan's `stability`, the model's declaration, and a plan's options.
    """
    return ask("stability", {"model": model}, domain, {"radius": radius, "tolerance": tolerance, **keywords})
