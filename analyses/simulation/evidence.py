"""Conducts the campaign of a check, and keeps what is needed to confirm it without the simulator."""

import json
import math
from dataclasses import replace

import numpy as np

from analyses.binding.logs import Trace
from analyses.context import Context
from analyses.evidence import Record, plain
from analyses.intervals import UNKNOWN, meets
from analyses.simulation.campaign import Campaign
from analyses.simulation.cases import case_file, ranked_failures, read_cases
from analyses.simulation.equations import EquationBench
from analyses.simulation.record import campaign_record
from analyses.simulation.settings import Settings
from analyses.simulation.sources import bench_of
from analyses.simulation.space import Space
from analyses.simulation.trials import Judge
from analyses.traces.stl.offline import judge
from analyses.traces.stl.record import assess
from analyses.traces.stl.trace import Options
from specs.errors import EvidenceError
from specs.expressions.parser import parse_formula

FAILURES, WORST_TRACE = "failures.json", "worst-trace.json"


def conduct(settings: Settings, context: Context) -> Record:
    with context.at("formula"):
        formula = parse_formula(settings.formula)
    options, space = Options.read(settings.max_gap, dense=False), Space(settings.scenarios)
    cases = read_cases(context.source(settings.cases), space) if settings.cases else []
    with bench_of(settings, formula, options, context) as bench:
        campaign = Campaign(formula, space, bench, context.options.seed, context.options.timeout)
        campaign.conduct(cases, settings.search, settings.explore, settings.estimate)
        run, trace = campaign.worst
        replayed = run.failed and campaign.fails_again(run)

    failures, worst = ranked_failures(campaign.runs), assess(formula, [replace(trace, name="the worst run")], options)
    record = campaign_record(campaign, failures, worst, replayed, settings.failure_at_most)
    record.seed = context.options.seed
    record.details["worst_scenario"] = run.scenario
    record.details["failures"] = plain(case_file(failures, str(formula)))
    if failures:
        context.attach(FAILURES, json.dumps(record.details["failures"], indent=1).encode())
    # As text, since strict JSON has no NaN or infinity.
    columns = {name: list(map(repr, values.tolist())) for name, values in trace.signals.items()}
    stored = {"version": 1, "unit": trace.unit, "time": trace.time.tolist(), "signals": columns}
    context.attach(WORST_TRACE, json.dumps(stored).encode())
    return record


def _passes(settings: Settings, record: Record) -> bool:
    if settings.failure_at_most is None:
        return not any(record.values.get(name) for name in ("failures", "crashes", "undecided"))
    return meets(record.intervals.get("failure_probability", UNKNOWN), "<=", settings.failure_at_most) == "holds"


def confirm(settings: Settings, record: Record, context: Context) -> list[str]:
    try:
        stored = json.loads(context.attachments[WORST_TRACE])
        signals = {name: np.array(values, dtype=float) for name, values in stored["signals"].items()}
        trace = Trace(np.array(stored["time"], dtype=float), signals, unit=stored["unit"])
    except (KeyError, ValueError, TypeError, AttributeError):
        raise EvidenceError(f"{WORST_TRACE} is missing or damaged") from None
    formula, options = parse_formula(settings.formula), Options.read(settings.max_gap, dense=False)
    verdict = judge(formula, trace, options)
    recorded = record.values.get("robustness", verdict.robustness)
    if (verdict.high < 0) != bool(record.values.get("failures")) or (
        math.isfinite(verdict.robustness) and verdict.robustness != recorded
    ):
        raise EvidenceError("the stored trace of the worst run does not give the recorded result")
    if record.outcome == "holds" and not _passes(settings, record):
        raise EvidenceError("the record says holds, but its own figures do not")
    if settings.plant is None or verdict.high > 0:
        return ["The stored trace of the worst run gives the recorded robustness. The simulator was not run again."]
    bench = EquationBench(settings.plant, settings.scenarios, formula, Judge(formula, options), context)
    [again] = bench([record.details["worst_scenario"]], math.inf)
    if again is None or not again.failed:
        raise EvidenceError("the worst scenario does not fail when the plant's equations are run again")
    return ["The worst scenario fails again on the plant's equations."]
