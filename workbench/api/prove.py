"""A precondition and a postcondition."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Ranges, ask


def prove(model: Model, then: str, *, domain: Ranges, given: str | None = None, **keywords: Any) -> Record:
    """Prove that `then` is true wherever `given` is, or find an input where it is not.

    Further keywords are the settings of a plan's `property`, the model's declaration, and a plan's options.
    """
    return ask("property", {"model": model}, domain, {"then": then, "given": given, **keywords})
