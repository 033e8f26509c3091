"""A simulation campaign."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from analyses.evidence import Record
from workbench.api.check import check


def simulate(
    formula: str,
    simulator: Callable[[dict[str, Any]], Any],
    scenarios: Mapping[str, Any],
    *,
    seed: int = 0,
    timeout: float = 300.0,
    save_failures: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Record:
    """Look for scenarios in which a simulator violates a formula, and estimate how likely they are.

    `simulator` takes a scenario, as a dict with a `seed`, and returns a data frame or a dict of arrays. `scenarios` and
    the other `settings` are those of a plan's `simulation` check; `workbench.check` takes its other simulators too.
    `save_failures` names a file for the failures found, if there are any, which `cases=` runs again.
    """
    given = {"formula": formula, "python": simulator, "scenarios": dict(scenarios), **settings}
    record = check("simulation", given, seed=seed, timeout=timeout)
    if save_failures is not None and record.values["failures"]:
        Path(save_failures).write_text(json.dumps(record.details["failures"], indent=1), encoding="utf-8")
    return record
