"""Failures, ranked and saved as test cases that a later campaign runs first."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from analyses.simulation.campaign import Run
from analyses.simulation.signals import Scenario
from analyses.simulation.space import Space
from specs.errors import InputError
from specs.files import FilePath, read_text

FORMAT, VERSION = "vnv-workbench-cases", 1
MAX_CASES = 50
ALIKE = 0.05  # of each range: the search leaves many failures close together


def ranked_failures(runs: Sequence[Run]) -> list[Run]:
    """The worst first, without those that are much like a worse one. A saved case that still fails always stays."""
    failures = sorted((run for run in runs if run.failed), key=lambda run: run.robustness)
    points, distinct = np.array([run.point for run in failures]), np.ones(len(failures), bool)
    kept: list[Run] = []
    for at, run in enumerate(failures):
        if run.phase == "saved case" or (len(kept) < MAX_CASES and distinct[at]):
            kept.append(run)
            if len(kept) < MAX_CASES:
                distinct &= np.abs(points - run.point).max(axis=1) > ALIKE
    return kept


def case_file(failures: Sequence[Run], formula: str) -> dict[str, Any]:
    cases = [{"scenario": run.scenario, "robustness": run.robustness} for run in failures]
    return {"format": FORMAT, "version": VERSION, "formula": formula, "cases": cases}


def read_cases(path: FilePath, space: Space) -> list[Scenario]:
    """Each saved scenario, with today's values for the parameters that are fixed."""
    try:
        saved = json.loads(read_text(path))
        if (saved["format"], saved["version"]) != (FORMAT, VERSION):
            raise InputError(f"this release reads version {VERSION} of {FORMAT}", path)
        scenarios = [dict(case["scenario"]) for case in saved["cases"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError("this is not the failures.json of a campaign", path) from None
    for number, scenario in enumerate(scenarios):
        try:
            varied = {name: scenario[name] for name in space.axes}
            scenarios[number] = space.scenario(space.point(scenario)) | varied | {"seed": int(scenario["seed"]) % 2**32}
        except (ValueError, KeyError, TypeError) as error:
            cause = f"the scenario is not in the space of scenarios ({error}); remove it or widen the space"
            raise InputError(cause, path, f"case {number + 1}") from None
    return scenarios
