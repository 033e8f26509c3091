"""Equivalence of two models."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Amounts, Model, Ranges, ask


def equivalence(model: Model, reference: Model, tolerance: Amounts, *, domain: Ranges, **keywords: Any) -> Record:
    """Prove that two models' outputs differ by at most `tolerance` on the whole domain.

    Further keywords are the settings of a plan's `equivalence`, the model's declaration, and a plan's options.
    """
    return ask(
        "equivalence",
        {"model": model, "reference": reference},
        domain,
        {"tolerance": tolerance, "model": "model", "reference": "reference", **keywords},
    )
