"""The `monitor_safety` check: whenever the monitor is silent, the baseline's output meets its requirement."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.claims.argument import AllOf, Claim, Lazy, Premise
from analyses.claims.monitors import silence_is_safe
from analyses.claims.terms import ANY_VALUE
from analyses.claims.windows import Cell, WindowSet
from analyses.context import Context
from analyses.evidence import Plot, Series
from analyses.formal.antecedents import antecedents
from analyses.formal.checks.pairs import Amounts, reads_version_1
from analyses.formal.checks.property import premise
from analyses.formal.examples import find_examples
from analyses.formal.findings import proof_finding
from analyses.formal.kind import read_condition, with_prover
from analyses.formal.premises import could_fail
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.intervals import proportion
from analyses.judging.finding import Finding, Open
from analyses.judging.statistic import SHARE, Figure, Statistic
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Study
from analyses.monitors.checks.screening import LocalProperty
from analyses.monitors.monitor import Flags
from analyses.monitors.runs import Windows
from encoders.network import Floats
from specs.expressions.numeric import evaluate
from specs.expressions.tree import NEVER, Expression, names
from specs.plan.models import Extent
from specs.plan.settings import Share, Stricter

DOMAIN = "the operating domain"
PROBES = 2000  # in all regions together, but at least FEWEST_PROBES in each
FEWEST_PROBES = 50
PLOTTED_PROBES = 1500
# By whether the monitor alarms and whether the requirement is broken.
PROBE_STYLES: dict[tuple[bool, bool], tuple[str, Literal["reference", "unknown", "good", "bad"]]] = {
    (True, True): ("alarm, requirement broken", "reference"),
    (True, False): ("alarm, requirement met", "unknown"),
    (False, False): ("silent, requirement met", "good"),
    (False, True): ("silent, requirement broken", "bad"),
}


class Settings(ProofSettings):
    given: Annotated[str | None, Stricter.WIDER] = None
    """A further premise."""
    then: Annotated[str, Stricter.NARROWER]
    """A condition on the baseline's outputs and the newest sample's columns."""
    fault: Annotated[Amounts | None, Stricter.HIGHER] = None
    """How far the newest samples may be shifted: of all the baseline's inputs, or of each named column."""
    samples: int = Field(1, ge=1)
    """How many of the newest samples the fault shifts."""
    noise: Annotated[Amounts | None, Stricter.HIGHER] = None
    """How far each sample may move besides. With neither this nor `fault`, the proof is over the plan's `domain`."""
    alarms_at_most: Annotated[Share, Field(lt=1), Stricter.LOWER] = 0.1
    """The share of the runs' windows that may alarm, since a monitor that always alarms is trivially safe."""


@dataclass(frozen=True)
class Safety(LocalProperty):
    columns: tuple[str, ...]
    given: Expression
    then: Expression

    def claim(self, windows: WindowSet) -> Claim:
        return silence_is_safe(self.system, windows, self.given, self.then)

    def breaks(self, usual: Floats, moved: Floats) -> Flags:
        broken = ~self.monitor.score(moved).alarms
        if broken.any():  # the baseline need not run where the monitor alarms
            met, safe = self.truths(moved[broken], self.given, self.then)
            broken[broken] = met & ~safe
        return broken

    def truths(self, windows: Floats, *conditions: Expression) -> list[Flags]:
        values = dict(zip(self.columns, windows[:, -1].T, strict=True))
        values |= dict(zip(self.monitor.baseline.outputs.names, self.monitor.outputs(windows).T, strict=True))
        return [np.broadcast_to(evaluate(condition, values), len(windows)) for condition in conditions]

    def sampled(self, windows: WindowSet, count: int, seed: int) -> tuple[Floats, Flags, Flags]:
        """Random points that meet the premise; whether each alarms; and whether each breaks the requirement."""
        points = samples(windows.box, count, seed)
        moved = windows.windows(points)
        met, safe = self.truths(moved, self.given, self.then)
        return points[met], self.monitor.score(moved).alarms[met], ~safe[met]


def _whole_domain(study: Study) -> WindowSet:
    monitor, columns, domain = study.monitor, study.runs[0].columns, study.context.domain
    groups = dict(zip(monitor.baseline.inputs.names, monitor.baseline.inputs.groups, strict=True))
    ranges: dict[Cell, tuple[Fraction, Fraction]] = {}
    for column, name in enumerate(columns):
        if (ends := domain.get(name, domain.get(groups.get(name, name)))) is None:
            advice = "or give a `fault` or `noise` for a proof around real windows"
            raise study.context.error(f"'{name}' has no range; add `{name}: [lowest, highest]` to `domain`, {advice}")
        if Extent.of(ends).missing or Extent.of(ends).is_text:
            raise study.context.error(f"a proof about a monitor takes only numbers, but '{name}' may be none")
        first = 0 if name in monitor.columns else monitor.window - 1
        ranges |= {(sample, column): ends for sample in range(first, monitor.window)}
    return WindowSet(DOMAIN, columns, np.zeros((monitor.window, len(columns)))).freed(ranges)


def _premises(safety: Safety, conditions: Sequence[Expression], sets: Sequence[WindowSet]) -> list[Premise]:
    """Some silent window meets each condition, and some values of its names would break `then`."""

    def denial(condition: Expression, windows: WindowSet) -> Claim:
        claim = silence_is_safe(safety.system, windows, condition, NEVER)
        return claim.named(f"silence in {windows.name} with {condition}")

    examples = [
        Premise(
            AllOf([Lazy(partial(denial, condition, windows)) for windows in sets]),
            f"No window is silent and meets '{condition}'",
            f"No window was found that is silent and meets '{condition}'",
        )
        for condition in conditions
    ]
    ranges = dict.fromkeys([*safety.columns, *safety.system.outputs.names], ANY_VALUE)
    return [*examples, could_fail(safety.given, safety.then, ranges, "the baseline")]


def _add_samples(finding: Finding, safety: Safety, sets: Sequence[WindowSet], seed: int) -> None:
    """How much the monitor is needed."""
    probes = [safety.sampled(windows, max(PROBES // len(sets), FEWEST_PROBES), seed) for windows in sets]
    alarms, unsafe = (np.concatenate([probe[part] for probe in probes]) for part in (1, 2))
    if not len(alarms):
        return
    finding.values |= {"region_alarm_share": float(alarms.mean()), "region_unsafe_share": float(unsafe.mean())}
    if not unsafe.any():
        finding.assumptions.append("No sampled point breaks the requirement, so it may hold without the monitor too.")
    if len(sets[0].freedoms) == 2:
        points, alarms, unsafe = safety.sampled(sets[0], PLOTTED_PROBES, seed)
        series = [
            Series("scatter", label, points[shown, 0].tolist(), points[shown, 1].tolist(), tone=tone)
            for (alarm, broken), (label, tone) in PROBE_STYLES.items()
            if (shown := (alarms == alarm) & (unsafe == broken)).any()
        ]
        across, up = (freedom.name for freedom in sets[0].freedoms)
        finding.plots.append(Plot("Where the monitor is silent", series, across, up, f"Samples in {sets[0].name}."))


def _meeting_given(safety: Safety, windows: Windows) -> Windows:
    """Around the others the proof is mostly idle. If only a disturbance can meet `given`, all of them."""
    met = np.concatenate([safety.truths(block, safety.given)[0] for _, block in windows.blocks()])
    return windows.only(np.flatnonzero(met)) or windows


def _require_undiluted(
    finding: Finding, study: Study, drawn: Windows, safety: Safety, needed: Sequence[Expression]
) -> None:
    """Around a window that does not meet a premise, the proof is idle. The share must be met without those too."""
    lost = finding.values["n"] - finding.values["certified"]
    for condition, met in zip(needed, safety.truths(drawn.values(), *needed), strict=True):
        proved = np.arange(met.sum()) >= lost  # as if every window without a proof met the premise
        if not met.all() and (not met.any() or proportion(proved, drawn.numbers[met])[0] < study.settings.at_least):
            cause = f"Only {met.sum()} of the {len(drawn)} drawn windows meet '{condition}'"
            finding.grounds.append(Open(f"{cause}, too few to show the share; raise `windows`.", "statistical"))


def _require_runs_covered(finding: Finding, safety: Safety, windows: Windows) -> None:
    """A window of the runs that breaks what was proved lies outside the domain, which then misses real operation."""
    for start, block in windows.blocks():
        if (broken := safety.breaks(block, block)).any():
            place = safety.around(windows[start + int(broken.argmax())]).name
            advice = "widen `domain`, or exclude such windows with `given`"
            finding.grounds.append(Open(f"It is proved in the domain, but false outside it in {place}; {advice}."))
            return


def _limit_alarms(finding: Finding, runs: int, at_most: float) -> None:
    """The limit can bar a pass, but a pass rests on the proof alone."""
    rate = Figure(finding.values["alarm_rate"], SHARE, finding.intervals["alarm_rate"], runs)
    limit = Statistic.limit("alarm_rate", rate, "<=", at_most, size=f"the healthy windows of {runs:,} runs")
    if (verdict := limit.verdict()).outcome == "holds":
        finding.assumptions.append(f"The monitor is not safe merely by alarming. {verdict.reason}")
    else:
        finding.grounds.append(limit)


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    given, then = premise(settings.given, context), read_condition(settings.then, context, "then")
    study = Study.of(settings, context, prover, [*names(given), *names(then)])
    monitor, seed, columns = study.monitor, context.options.seed, study.runs[0].columns
    radii, reaches = study.amounts(settings.noise, "noise"), study.amounts(settings.fault, "fault")
    safety = Safety(monitor, study.system, radii, reaches, study.newest(settings.samples), columns, given, then)
    what, needed = f"that '{then}' whenever the monitor is silent", antecedents(given, then, columns)
    if not any(map(len, study.alarms)):
        return study.vacuous("No run is as long as the window")
    if {*monitor.columns, *monitor.baseline.outputs.names}.isdisjoint(names(then)):
        return study.vacuous(f"'{then}' names no output, and no column that the monitor or the baseline reads")
    with context.at("then"):
        if settings.fault is None and settings.noise is None:
            sets = [_whole_domain(study)]
            prover.prove(claim := safety.claim(sets[0]), suspects=safety.suspects(sets[0]))
            holds, violated = f"Proved {what}, in the whole domain.", f"The monitor can be silent while '{then}' fails."
            finding = proof_finding(context, prover, claim, study.subject, holds=holds, violated=violated)
            study.completed(finding, sets, [claim])
            if prover.standing(claim).status == "holds":
                _require_runs_covered(finding, safety, study.windows())
        else:
            windows = study.windows()
            if not (windows and (radii or reaches)):
                return study.vacuous("Nothing can move" if windows else "No run has a complete window")
            random = safety.random_probes(windows[0], seed)
            concerned = windows if not settings.given or reads_version_1(prover) else _meeting_given(safety, windows)
            finding = study.prove_around(windows, safety, np.vstack([0 * random[:1], random]), what, concerned)
            drawn = study.draw(concerned)
            sets = [safety.around(window) for window in drawn]
            if settings.at_least < 1:
                _require_undiluted(finding, study, drawn, safety, needed)
        if finding.counterexample is None or settings.at_least < 1:
            for each in _premises(safety, needed, sets):
                if not find_examples(prover, [each]):
                    cause = each.impossible if prover.standing(each.denial).status == "holds" else each.unfound
                    finding.grounds.append(Open(f"{cause}, so a pass would be vacuous."))
    _limit_alarms(finding, len(study.runs), settings.alarms_at_most)
    _add_samples(finding, safety, sets, seed)
    return finding


KIND = Kind(Settings, with_prover(assess))
