"""Conducts the campaign of a check, on its simulator or on the trials that it stored."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from analyses.context import Context
from analyses.evidence import plain
from analyses.judging.finding import Finding, Open
from analyses.simulation import sensitivity
from analyses.simulation.campaign import Campaign, Run
from analyses.simulation.cases import case_file, ranked_failures, read_cases
from analyses.simulation.finding import campaign_finding
from analyses.simulation.settings import Settings
from analyses.simulation.sources import bench_of, runs_code, simulator_files
from analyses.simulation.space import Space
from analyses.simulation.stored import TRIALS_FILE, Recording, Replay, read_trials
from analyses.simulation.trials import Bench, TrialJudge
from analyses.traces.stl.finding import formula_finding
from analyses.traces.stl.grounds import sentence
from analyses.traces.stl.offline import judge
from analyses.traces.stl.trace import Options
from specs.expressions.parser import parse_formula
from specs.expressions.tree import CHANGES, Expression, Operation, walk

FAILURES_FILE = "failures.json"
CLOSER = 7  # times as many instants, for a second look at the worst run
BY_SAMPLE = ("next", "s_next", "prev", "s_prev", "rise", "fall", *CHANGES)  # whose meaning that would change


def conduct(settings: Settings, context: Context) -> Finding:
    with context.at("formula"):
        formula = parse_formula(settings.formula)
    # A unit's events bunch its samples, but it leaves none out.
    options = Options.read(settings.max_gap or ("inf" if settings.fmu else None), dense=False)
    space = Space(settings.scenarios)
    cases = read_cases(context.source(settings.cases), space) if settings.cases else []
    with _bench(settings, formula, options, context) as (bench, seconds):
        recording = Recording(bench)
        campaign = Campaign(formula, space, recording, context.options.seed, seconds, settings.may_end_early)
        campaign.conduct(
            cases, settings.search, settings.explore, settings.estimate, settings.rare, settings.sensitivity
        )
        number, trace = campaign.worst
        trace = replace(trace, name="the worst run")
        run = campaign.runs[number]
        replayed = run.failed and campaign.fails_again(run)

    failures, worst = ranked_failures(campaign.runs), formula_finding(formula, [trace], options)
    words = sentence(formula, judge(formula, trace, options), trace)
    finding = campaign_finding(campaign, failures, words, replayed, settings.failure_at_most)
    if run.passed:
        finding.grounds += _between_instants(run, settings, formula, options, context)
    varied = [
        run.robustness if run.passed or run.failed else math.nan for run in campaign.runs if run.phase == "sensitivity"
    ]
    if varied and not campaign.out_of_time:
        sensitivity.report(finding, space, np.array(varied), context.options.seed)
    finding.assumptions += worst.assumptions
    finding.tables += worst.tables
    finding.plots += worst.plots
    finding.seed = context.options.seed
    finding.details |= {"worst_scenario": run.scenario, "failures": plain(case_file(failures, str(formula)))}
    if failures:
        context.attach(FAILURES_FILE, json.dumps(finding.details["failures"], indent=1).encode())
    context.attach(TRIALS_FILE, recording.content(number, trace))
    context.bind("simulator", parameters=sorted(settings.scenarios), time_unit=trace.unit, units=len(campaign.runs))
    return finding


def _between_instants(
    run: Run, settings: Settings, formula: Expression, options: Options, context: Context
) -> list[Open]:
    """Differential equations have a solution between the judged instants too, and a peak may well lie there."""
    plant = settings.plant
    if not (plant and plant.ode) or any(isinstance(p, Operation) and p.operator in BY_SAMPLE for p in walk(formula)):
        return []
    closer = plant.model_copy(update={"samples": CLOSER * plant.samples})
    with bench_of(settings.model_copy(update={"plant": closer}), formula, options, context) as bench:
        [trial] = bench([run.scenario], math.inf)
    if not (trial and trial.failed):
        return []
    cause = f"The worst run passes at {plant.samples} instants of each period, but fails at {closer.samples}"
    return [Open(f"{cause}; raise samples.", "observed")]


@contextmanager
def _bench(
    settings: Settings, formula: Expression, options: Options, context: Context
) -> Iterator[tuple[Bench, float]]:
    """With the seconds that the campaign may take."""
    stored = (context.stored or {}).get(TRIALS_FILE)
    trials = None if stored is None else iter(read_trials(stored, TrialJudge(formula, options)))
    if trials and runs_code(settings) and not context.allow_code:
        simulator_files(settings, context)
        context.confirmed.append("the stored trials give the record, and the worst run's trace its robustness")
        context.unrepeated.append("the simulator is the plan's own code; give --allow-code to run it again")
        yield Replay(trials), math.inf
        return
    with bench_of(settings, formula, options, context) as bench:
        context.confirmed.append("the campaign was run again")
        yield (Replay(trials, bench), math.inf) if trials else (bench, context.options.timeout)
