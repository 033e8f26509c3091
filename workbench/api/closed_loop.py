"""Model checking of a controller with its plant."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Record
from workbench.api._formal import Model, Ranges, ask


def closed_loop(
    model: Model, *, next: Mapping[str, str], initial: Ranges, safe: str, steps: int | None = None, **keywords: Any
) -> Record:
    """Prove that every path from `initial` stays `safe` for `steps`, or for ever, or find one that does not.

    Further keywords are the settings of a plan's `closed_loop`, the model's declaration, and a plan's options.
    """
    return ask(
        "closed_loop",
        {"model": model},
        None,
        {"next": next, "initial": initial, "safe": safe, "steps": steps, **keywords},
    )
