"""Limits on a model's outputs."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Names, Number, Ranges, ask


def output_range(
    model: Model,
    within: tuple[Number, Number] | None = None,
    *,
    domain: Ranges,
    output: Names | None = None,
    **keywords: Any,
) -> Record:
    """Prove that outputs stay `within` two limits, or `at_least` or `at_most` one.

    Further keywords are the settings of a plan's `range`, the model's declaration, and a plan's options.
    """
    return ask("range", {"model": model}, domain, {"within": within, "output": output, **keywords})
