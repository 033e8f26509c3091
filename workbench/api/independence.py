"""Inputs that must not affect the outcome."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Names, Ranges, ask


def independence(model: Model, input: Names, *, domain: Ranges, **keywords: Any) -> Record:
    """Prove that changing `input` alone never changes the decision, or an output beyond a `tolerance`.

    Further keywords are the settings of a plan's `independence`, the model's declaration, and a plan's options.
    """
    return ask("independence", {"model": model}, domain, {"input": input, **keywords})
