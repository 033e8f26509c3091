"""The evidence record of a campaign."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.intervals import binomial, meets
from analyses.outward import bound_text, interval_text
from analyses.simulation.campaign import Campaign, Run
from analyses.simulation.signals import Scenario
from analyses.simulation.space import LEVELS, Space
from analyses.traces.lines import line
from analyses.traces.stl.record import CLAUSE, CONFIDENCE, refuse_vacuous

MAX_ROWS = 10
MAX_DOTS = 1500


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def scenario_text(scenario: Scenario, space: Space) -> str:
    return ", ".join(f"{name} = {_shown(scenario[name])}" for name in dict.fromkeys(space.axes))


def failure_interval(runs: Sequence[Run]) -> tuple[float, float]:
    """From the independent draws alone. A run without a verdict may have gone either way."""
    sample = [run for run in runs if run.phase == "estimate"]
    surely, perhaps = sum(run.failed for run in sample), sum(not run.passed for run in sample)
    return binomial(surely, len(sample), CONFIDENCE)[0], binomial(perhaps, len(sample), CONFIDENCE)[1]


def _measure(record: Record, campaign: Campaign) -> None:
    runs = campaign.runs
    record.values = {
        "simulations": len(runs),
        "failures": sum(run.failed for run in runs),
        "crashes": sum(bool(run.crash) for run in runs),
        "undecided": sum(not (run.failed or run.passed or run.crash) for run in runs),
        "coverage": campaign.space.coverage(np.array([run.point for run in runs if not run.crash])),
    }
    if decided := [run.robustness for run in runs if run.failed or run.passed]:
        record.values["robustness"] = min(decided)
    if record.values["failures"]:
        record.values["simulations_to_first_failure"] = [run.failed for run in runs].index(True) + 1
    if sample := [run.failed for run in runs if run.phase == "estimate"]:
        record.values |= {"failure_probability": sum(sample) / len(sample), "estimate_runs": len(sample)}
        record.intervals["failure_probability"] = failure_interval(runs)


def _conclude(record: Record, campaign: Campaign, worst: Record, replayed: bool, at_most: float | None) -> None:
    count, failures, crashes, undecided = (
        record.values[name] for name in ("simulations", "failures", "crashes", "undecided")
    )
    interval = record.intervals.get("failure_probability", (0.0, 1.0))
    where = f"With {scenario_text(campaign.worst[0].scenario, campaign.space)}: {worst.reason}"
    if failures and at_most is None:
        record.outcome, record.basis = "violated", "counterexample" if replayed else "observed"
        again = "" if replayed else " Run again with the same seed, it did not fail."
        record.reason = f"{failures} of {count} simulations fail. {where}{again}"
    elif campaign.cut_short:
        record.reason = f"The time ran out after {count} simulations; raise the timeout or ask for fewer."
    elif at_most is not None:
        record.outcome, record.basis = meets(interval, "<=", at_most), "statistical"
        between = interval_text(interval, ".3%", "between {} and {}")
        record.reason = f"The failure probability is {between}, and may be at most {at_most:.3%}; "
        record.reason += f"{failures} of all {count} simulations fail" + (
            f" and {crashes} gave no trace." if crashes else "."
        )
    elif crashes:
        crash = next(run.crash for run in campaign.runs if run.crash)
        record.reason = f"No simulation fails, but {crashes} of {count} gave no trace: {crash}."
    elif undecided:
        record.reason = f"No simulation fails, but {undecided} of {count} are undecided. {where}"
    else:
        record.outcome, record.basis = "holds", "statistical" if record.intervals else "observed"
        most = bound_text(interval[1], ".2%", "upper")
        bound = f"; the failure probability is at most {most}" if record.intervals else ""
        record.reason = f"None of {count} simulations fails{bound}. This is a test, not a proof."
    refuse_vacuous(record, campaign.fired)


def _tables(campaign: Campaign, failures: Sequence[Run]) -> list[Table]:
    runs, space = campaign.runs, campaign.space
    phases: list[list[Cell]] = []
    for phase, count in Counter(run.phase for run in runs).items():
        own = [run for run in runs if run.phase == phase]
        least = min((run.robustness for run in own if not run.crash), default=None)
        phases.append([phase, count, sum(run.failed for run in own), sum(bool(run.crash) for run in own), least])
    note = f"Coverage is the share of pairs of levels met, with {LEVELS} levels to a range."
    tables = [Table("The campaign", ["Phase", "Runs", "Failures", "No trace", "Least robustness"], phases, note)]
    if failures:
        rows: list[list[Cell]] = [[run.robustness, scenario_text(run.scenario, space), run.phase] for run in failures]
        tables.append(Table("The worst distinct failures", ["Robustness", "Scenario", "Found by"], rows[:MAX_ROWS]))
    if crashes := [run for run in runs if run.crash][:MAX_ROWS]:
        rows = [[scenario_text(run.scenario, space), run.scenario["seed"], run.crash] for run in crashes]
        tables.append(Table("Runs that gave no trace", ["Scenario", "Seed", "Cause"], rows))
    return tables


def _map(campaign: Campaign) -> Plot:
    """The scenarios over the two parameters that robustness follows most closely."""
    space, runs = campaign.space, campaign.runs
    spread = [run for run in runs if run.phase != "search" and math.isfinite(run.robustness)] or runs
    order = np.argsort(np.argsort([run.robustness for run in spread])) - (len(spread) - 1) / 2
    axes = np.argsort(-np.abs(order @ np.array([run.point for run in spread])), kind="stable")[:2].tolist()

    def values(axis: int, group: list[Run]) -> list[Cell]:
        name = space.axes[axis]
        scaled = [space.parameters[name].value(run.point[axis]) for run in group]
        return [value if isinstance(value, str) else float(value) for value in scaled]

    def label(axis: int) -> str:
        name = space.axes[axis]
        return f"{name}, part {axis - space.axes.index(name) + 1}" if space.parameters[name].points else name

    # Only the x axis can carry names.
    axes.sort(key=lambda axis: space.parameters[space.axes[axis]].choices is None)
    two = len(axes) == 2 and space.parameters[space.axes[axes[1]]].choices is None
    series = []
    for name, tone, group in (
        ("passed", "good", [run for run in runs if run.passed]),
        ("no verdict", "unknown", [run for run in runs if not run.passed and not run.failed]),
        ("failed", "bad", [run for run in runs if run.failed]),
    ):
        if group := group[:: len(group) // MAX_DOTS + 1]:
            heights = values(axes[1], group) if two else [run.robustness for run in group]
            series.append(Series("scatter", name, values(axes[0], group), list(heights), tone=tone))  # type: ignore[arg-type]
    return Plot("The scenarios simulated", series, label(axes[0]), label(axes[1]) if two else "robustness")


def campaign_record(
    campaign: Campaign, failures: Sequence[Run], worst: Record, replayed: bool, at_most: float | None
) -> Record:
    """`worst` is the record of the worst run's trace."""
    record = Record("inconclusive", "observed", CLAUSE, "", method="Simulation campaign with STL falsification")
    _measure(record, campaign)
    _conclude(record, campaign, worst, replayed, at_most)
    record.details = {"formula": str(campaign.formula), "traces": "simulated"}
    record.assumptions = [
        "The simulator is taken to behave as the real system does.",
        f"The failure probability's {CONFIDENCE:.0%} interval holds for the scenarios' stated distributions, taken as "
        "independent. It uses only random runs that the search did not choose.",
        *(f"In the formula, '{name}' is the scenario's parameter." for name in campaign.borrowed),
        *worst.assumptions,
    ]
    record.tables = _tables(campaign, failures) + worst.tables
    least = np.fmin.accumulate([run.robustness for run in campaign.runs])
    progress = [line("least so far", np.arange(1.0, len(least) + 1), least), Series("hline", y=[0.0], tone="reference")]
    record.plots = [
        _map(campaign),
        Plot("Progress of the campaign", progress, "simulations", "robustness"),
        *worst.plots,
    ]
    return record
