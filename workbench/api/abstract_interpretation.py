"""Guaranteed ranges and stable neurons."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Ranges, ask


def abstract_interpretation(model: Model, *, domain: Ranges, **keywords: Any) -> Record:
    """Bound each output over the domain, and count the ReLU neurons that never switch there.

    Further keywords are the model's declaration and a plan's options.
    """
    return ask("abstract_interpretation", {"model": model}, domain, keywords)
