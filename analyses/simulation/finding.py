"""What a campaign found: its figures, the grounds for a verdict, its tables and its plots."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from analyses.evidence import Cell, Plot, Series, Table
from analyses.intervals import CONFIDENCE, binomial
from analyses.judging.finding import Finding, Ground, Open
from analyses.judging.observation import Observation
from analyses.judging.statistic import SHARE, Figure, Statistic
from analyses.outward import bound_text, interval_text
from analyses.simulation.campaign import Campaign, Run
from analyses.simulation.signals import Scenario
from analyses.simulation.space import LEVELS, Space
from analyses.traces.lines import line
from analyses.traces.stl.finding import CLAUSE
from analyses.traces.stl.grounds import vacuity
from analyses.traces.stl.promises import promises, trigger_of
from specs.expressions.tree import Expression

MAX_ROWS = 10
MAX_DOTS = 1500
PLAIN = "It uses only random runs that the search did not choose."
RARE = (
    "It comes from subset simulation and is approximate: it misses failures that no falling margin leads to, unless "
    "some run has met one of them."
)


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def scenario_text(scenario: Scenario, space: Space) -> str:
    return ", ".join(f"{name} = {_shown(scenario[name])}" for name in dict.fromkeys(space.axes))


def failure_rate(runs: Sequence[Run]) -> Figure:
    """From the independent draws alone. A run without a verdict may have gone either way."""
    sample = [run for run in runs if run.phase == "estimate"]
    surely, perhaps = sum(run.failed for run in sample), sum(not run.passed for run in sample)
    interval = binomial(surely, len(sample))[0], binomial(perhaps, len(sample))[1]
    return Figure(surely / len(sample) if sample else math.nan, SHARE, interval, len(sample))


def _campaign_rate(campaign: Campaign) -> Figure:
    """The rare-event estimate, if there is one and plain sampling neither does better nor contradicts it."""
    runs, plain = campaign.runs, failure_rate(campaign.runs)
    if not campaign.rare:
        return plain
    failed = np.array([run.failed for run in runs])
    value, (low, high) = campaign.rare.probability(failed, np.array([not run.passed for run in runs]))
    if plain.possible[0] > high or (not campaign.rare.subsets.arrived and plain.possible[1] < high):
        return plain
    return Figure(value, SHARE, (low, high), sum(run.phase == "rare event" for run in runs))


def _probability_text(upper: float) -> str:
    return bound_text(upper, ".2%" if upper >= 1e-4 else ".2g", "upper")


def _values(campaign: Campaign) -> dict[str, float]:
    runs = campaign.runs
    values = {
        "simulations": len(runs),
        "failures": sum(run.failed for run in runs),
        "crashes": sum(bool(run.crash) for run in runs),
        "undecided": sum(not (run.failed or run.passed or run.crash) for run in runs),
        "coverage": campaign.space.coverage(np.array([run.point for run in runs if not run.crash])),
    }
    if decided := [run.robustness for run in runs if run.failed or run.passed]:
        values["robustness"] = min(decided)
    if promises(campaign.formula, True, "s"):
        values["runs_triggered"] = min(map(len, _triggered(runs).values()), default=len(runs))
    if values["failures"]:
        values["simulations_to_first_failure"] = [run.failed for run in runs].index(True) + 1
    return values


def _triggered(runs: Sequence[Run]) -> dict[Expression, list[Run]]:
    """For each implication whose trigger some run never fired, the other runs: only they could fail its response."""
    idle = dict.fromkeys(part for run in runs for part in run.idle)
    return {part: [run for run in runs if not (run.passed and part in run.idle)] for part in idle}


def _unsettled(campaign: Campaign, where: str) -> str:
    """Why some runs have no verdict. `where` describes the worst run."""
    runs = campaign.runs
    if crashes := [run.crash for run in runs if run.crash]:
        return f"No simulation fails, but {len(crashes)} of {len(runs)} gave no trace: {crashes[0]}."
    if cut := [run for run in runs if run.cut]:
        first = f"With {scenario_text(cut[0].scenario, campaign.space)}, {cut[0].cut}"
        advice = "If that is how a function, a program or an FMU properly ends, give may_end_early: true"
        return f"No simulation fails, but {len(cut)} of {len(runs)} ended early. {first}. {advice}."
    if undecided := sum(not run.passed for run in runs):
        return f"No simulation fails, but {undecided} of {len(runs)} are undecided. {where}"
    return ""


def _every_run(campaign: Campaign, where: str, replayed: bool) -> Observation:
    runs, rate = campaign.runs, _campaign_rate(campaign)
    met = f"None of {len(runs)} simulations fails"
    if rate.units:
        met += f"; the failure probability is at most {_probability_text(rate.possible[1])}"
    for implication, fired in _triggered(runs).items():
        met += f". The trigger '{trigger_of(implication)}' fired in {len(fired)} of them"
    failure = ""
    if failures := sum(run.failed for run in runs):
        again = "" if replayed else " Run again with the same seed, it did not fail."
        failure = f"{failures} of {len(runs)} simulations fail. {where}{again}"
    return Observation(
        chances=len(runs),
        met=f"{met}. This is a test, not a proof.",
        failure=failure,
        pending=_unsettled(campaign, where),
        replayed=replayed,
        basis="statistical" if rate.units and not failures else "observed",
    )


def _accepted_rate(campaign: Campaign, worst: str, at_most: float) -> Iterator[Ground]:
    """Runs that never fire a trigger cannot fail its response, so the rate must be met without them too."""
    runs = campaign.runs
    size = f"{sum(run.failed for run in runs)} of all {len(runs)} simulations fail"
    if any(run.failed for run in runs):
        size += f", the worst with {worst}"
    if unsettled := sum(not (run.failed or run.passed) for run in runs):
        size += f"; {unsettled} gave no trace, ended early or are undecided"
    if campaign.rare and campaign.rare.unmeasured:
        where = scenario_text(runs[campaign.rare.unmeasured[0]].scenario, campaign.space)
        size += f"; no margin leads to the narrow region of failures at {where}, so only counting bounds it"
    overall = _campaign_rate(campaign)
    yield Statistic.limit("failure_probability", overall, "<=", at_most, size=size)
    for implication, fired in _triggered(runs).items():
        rate, trigger = failure_rate(fired), trigger_of(implication)
        if campaign.rare:
            could_fail = np.array([not (run.passed and implication in run.idle) for run in runs])
            least = campaign.rare.subsets.sample.probability(could_fail)[1][0]
            if fired and rate.possible[1] > at_most >= overall.possible[1] > at_most * least:
                cause = (
                    f"The trigger '{trigger}' may fire with a probability of only {bound_text(least, '.2g', 'lower')}"
                )
                advice = "narrow the scenarios to those that fire it"
                yield Open(f"{cause}, and those runs are not shown to meet the limit; {advice}.", "statistical")
        elif fired and rate.units < failure_rate(runs).units and rate.possible[1] > at_most:
            between = interval_text(rate.possible, ".2%", "between {} and {}")
            cause = f"Only {rate.units} random runs fired the trigger '{trigger}', and their failure rate is {between}"
            yield Open(f"{cause}; raise estimate, or narrow the scenarios to those that fire it.", "statistical")


def _grounds(campaign: Campaign, worst_reason: str, replayed: bool, at_most: float | None) -> Iterator[Ground]:
    worst = scenario_text(campaign.runs[campaign.worst[0]].scenario, campaign.space)
    if campaign.out_of_time:
        advice = "raise the timeout or ask for fewer"
        yield Open(f"The time ran out after {len(campaign.runs)} simulations; {advice}.", "observed")
    for name in campaign.unread:
        yield Open(f"The simulator never read '{name}', so the scenarios were not applied as stated.", "observed")
    if campaign.is_one_run_repeated:
        cause = "Every simulation gives the formula the same signals, so the scenarios made no difference"
        yield Open(f"{cause}; check that the simulator knows the parameters by these names.", "observed")
    if idle := vacuity(campaign.formula, {part: bool(runs) for part, runs in _triggered(campaign.runs).items()}):
        yield Open(idle, "observed")
    if at_most is None:
        yield _every_run(campaign, f"With {worst}: {worst_reason}", replayed)
    elif not campaign.out_of_time:
        yield from _accepted_rate(campaign, worst, at_most)


def _tables(campaign: Campaign, failures: Sequence[Run]) -> list[Table]:
    runs, space = campaign.runs, campaign.space
    phases: list[list[Cell]] = []
    for phase, count in Counter(run.phase for run in runs).items():
        group = [run for run in runs if run.phase == phase]
        least = min((run.robustness for run in group if not run.crash), default=None)
        phases.append([phase, count, sum(run.failed for run in group), sum(bool(run.crash) for run in group), least])
    note = f"Coverage is the share of pairs of levels met, with {LEVELS} levels to a range."
    tables = [Table("The campaign", ["Phase", "Runs", "Failures", "No trace", "Least robustness"], phases, note)]
    if campaign.rare and (levels := campaign.rare.subsets.levels):
        stages: list[list[Cell]] = [[max(level, 0.0), probability] for level, probability in levels]
        note = "Subset simulation (clause 7.3.2): each stage samples the scenarios with at most the margin before it."
        tables.append(Table("How likely a small margin is", ["Margin at most", "Probability"], stages, note))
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
    spread = [
        run for run in runs if run.phase not in ("search", "rare event") and math.isfinite(run.robustness)
    ] or runs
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


def campaign_finding(
    campaign: Campaign, failures: Sequence[Run], worst_reason: str, replayed: bool, at_most: float | None
) -> Finding:
    """`worst_reason` describes the worst run's trace."""
    grounds = list(_grounds(campaign, worst_reason, replayed, at_most))
    finding = Finding(CLAUSE, "Simulation campaign with STL falsification", grounds, values=_values(campaign))
    if (rate := _campaign_rate(campaign)).units:
        finding.values |= {"failure_probability": rate.value, "estimate_runs": rate.units}
        finding.intervals["failure_probability"] = rate.possible
    finding.details = {"formula": str(campaign.formula), "traces": "simulated"}
    finding.assumptions = [
        "The simulator is taken to behave as the real system does.",
        f"The failure probability's {CONFIDENCE:.0%} interval holds for the scenarios' stated distributions, taken as "
        f"independent. {RARE if campaign.rare else PLAIN}",
        *(f"In the formula, '{name}' is the scenario's parameter." for name in campaign.borrowed),
    ]
    finding.tables = _tables(campaign, failures)
    least = np.fmin.accumulate([run.robustness for run in campaign.runs])
    progress = [line("least so far", np.arange(1.0, len(least) + 1), least), Series("hline", y=[0.0], tone="reference")]
    finding.plots = [
        _map(campaign),
        Plot("Progress of the campaign", progress, "simulations", "robustness"),
    ]
    return finding
