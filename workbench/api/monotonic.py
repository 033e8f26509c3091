"""Monotonicity in some inputs."""

from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Names, Ranges, ask


def monotonic(
    model: Model,
    *,
    domain: Ranges,
    increasing_in: Names | None = None,
    decreasing_in: Names | None = None,
    **keywords: Any,
) -> Record:
    """Prove that an `output` never moves the wrong way by more than rounding, or a stated `tolerance`.

    Further keywords are the settings of a plan's `monotonic`, the model's declaration, and a plan's options.
    """
    return ask(
        "monotonic",
        {"model": model},
        domain,
        {"increasing_in": increasing_in, "decreasing_in": decreasing_in, **keywords},
    )
