"""The `monitor_safety` check: whenever the monitor is silent, the baseline's output meets its requirement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.evidence import Plot, Record, Series
from analyses.formal.checks.claim import Claim, exact_value
from analyses.formal.checks.kind import entry_points, read_condition, start_record, vacuous
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.property import PREMISE_SECONDS, premise, premises
from analyses.formal.checks.prover import Prover
from analyses.formal.checks.subject import samples
from analyses.intervals import meets
from analyses.kinds import Kind
from analyses.monitors.checks.formal import ProofSettings, Question, Study, alarms_on
from analyses.monitors.joined import Cell, Joined, Region
from analyses.monitors.monitor import Monitor
from analyses.outward import interval_text
from encoders.network import Floats
from specs.expressions.numeric import evaluate
from specs.expressions.tree import Expression, Operation, names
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
class Guarantee:
    monitor: Monitor
    given: Expression
    then: Expression

    def claim(self, region: Region) -> Claim:
        joined = Joined(self.monitor, region)
        met = joined.graph.condition(self.given, joined.scope)
        failure = joined.graph.condition(self.then, joined.scope, negate=True)

        def is_violation(window: Floats) -> bool:
            values = self._exact_values(region, window)
            broken = exact_value(self.given, values) and not exact_value(self.then, values)
            return bool(broken) and not alarms_on(self.monitor, window)

        return joined.claim([joined.silent, met, failure], is_violation)

    def _exact_values(self, region: Region, window: Floats) -> dict[str, Fraction | float]:
        outputs, tensors = self.monitor.baseline.outputs, self.monitor.tensors(window)[0].tolist()
        scaling = zip(outputs.names, tensors, outputs.means, outputs.stds, strict=False)
        named = {name: Fraction(raw) * std + mean if np.isfinite(raw) else raw for name, raw, mean, std in scaling}
        return dict(zip(region.columns, map(Fraction, window[0, -1].tolist()), strict=True)) | named

    def probe(self, region: Region, count: int, seed: int) -> tuple[Floats, np.ndarray, np.ndarray]:
        """Random points that meet the premise; whether each alarms; and whether each breaks the requirement."""
        points = samples(region.box, count, seed)
        windows = region.windows(points)
        values = dict(zip(region.columns, windows[:, -1].T, strict=True))
        values |= dict(zip(self.monitor.baseline.outputs.names, self.monitor.outputs(windows).T, strict=True))
        met, safe = (np.broadcast_to(evaluate(each, values), count) for each in (self.given, self.then))
        return points[met], self.monitor.score(windows).alarms[met], ~safe[met]


def _whole_domain(study: Study) -> Region:
    monitor, columns, domain = study.monitor, study.runs[0].columns, study.context.domain
    groups = dict(zip(monitor.baseline.inputs.names, monitor.baseline.inputs.groups, strict=True))
    ranges: dict[Cell, tuple[Fraction, Fraction]] = {}
    for column, name in enumerate(columns):
        if (ends := domain.get(name, domain.get(groups.get(name, name)))) is None:
            advice = "or give a `fault` or `noise` for a proof around real windows"
            raise study.context.error(f"'{name}' has no range; add `{name}: [lowest, highest]` to `domain`, {advice}")
        first = 0 if name in monitor.columns else monitor.window - 1
        ranges |= {(sample, column): ends for sample in range(first, monitor.window)}
    return Region(DOMAIN, columns, np.zeros((monitor.window, len(columns)))).freed(ranges)


def _is_ever_silent(guarantee: Guarantee, given: Expression, regions: Sequence[Region], prover: Prover) -> bool:
    """Whether some window is silent and meets this premise."""
    example = replace(guarantee, given=given, then=Operation("false"))
    prover.grant(PREMISE_SECONDS)
    answers = (
        prover.prove(
            f"silence in {region.name} with {given}", example.claim(region), suspects=[region.centre], method="auto"
        )
        for region in regions
    )
    return any(answer.status == "violated" for answer in answers)


def _add_probes(record: Record, guarantee: Guarantee, regions: Sequence[Region], seed: int) -> None:
    """How much the monitor is needed, by sampling."""
    probes = [guarantee.probe(region, max(PROBES // len(regions), FEWEST_PROBES), seed) for region in regions]
    alarms, unsafe = (np.concatenate([probe[part] for probe in probes]) for part in (1, 2))
    if not len(alarms):
        return
    record.values |= {"region_alarm_share": float(alarms.mean()), "region_unsafe_share": float(unsafe.mean())}
    if not unsafe.any():
        record.assumptions.append("No sampled point breaks the requirement, so it may hold without the monitor too.")
    if len(regions[0].freedoms) == 2:
        points, alarms, unsafe = guarantee.probe(regions[0], PLOTTED_PROBES, seed)
        series = [
            Series("scatter", label, points[shown, 0].tolist(), points[shown, 1].tolist(), tone=tone)
            for (alarm, broken), (label, tone) in PROBE_STYLES.items()
            if (shown := (alarms == alarm) & (unsafe == broken)).any()
        ]
        across, up = (freedom.name for freedom in regions[0].freedoms)
        record.plots.append(Plot("Where the monitor is silent", series, across, up, f"Samples in {regions[0].name}."))


def _judge_alarm_rate(record: Record, at_most: float) -> None:
    low, high = record.intervals["alarm_rate"]
    ends = interval_text((low, high), ".2%")
    record.reason += f" It alarms on {record.values['alarm_rate']:.2%} of healthy windows {ends}"
    outcome = meets((low, high), "<=", at_most)
    relation = {"holds": "within", "violated": "above", "inconclusive": "too few runs to show it within"}[outcome]
    record.reason += f", {relation} the allowed {at_most * 100:g}%."
    if outcome != "holds" and record.outcome not in ("violated", outcome):
        record.outcome, record.basis, record.details["status"] = outcome, "statistical", outcome


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    given, then = premise(settings.given, context), read_condition(settings.then, context, "then")
    named = [*names(given), *names(then)]
    study = Study.of(
        settings, context, lambda monitor: [name for name in named if name not in monitor.baseline.outputs.names]
    )
    guarantee, study.with_baseline = Guarantee(study.monitor, given, then), True
    what = f"that '{then}' whenever the monitor is silent"
    if not any(map(len, study.alarms)):
        return vacuous(prover, study.subject, "No run is as long as the window")
    with context.at("then"):
        if settings.fault is None and settings.noise is None:
            regions = [_whole_domain(study)]
            (answer,) = study.decide(prover, [Question(regions[0], guarantee.claim)])
            holds, violated = f"Proved {what}, in the whole domain.", f"The monitor can be silent while '{then}' fails."
            record = start_record(prover, answer, study.subject, holds=holds, violated=violated)
            study.completed(record, regions, [answer])
        else:
            radii, reaches = study.amounts(settings.noise, "noise"), study.amounts(settings.fault, "fault")
            windows, groups = study.draw()
            if not (windows and (radii or reaches)):
                return vacuous(prover, study.subject, "Nothing can move" if windows else "No run has a complete window")
            regions = [window.noisy(radii).shifted(reaches, study.newest(settings.samples)) for window in windows]
            record = study.record(prover, [Question(region, guarantee.claim) for region in regions], groups, what)
        _judge_alarm_rate(record, settings.alarms_at_most)
        examples = (_is_ever_silent(guarantee, each, regions, prover) for each in dict.fromkeys(premises(given, then)))
        if record.outcome == "holds" and not all(examples):
            return vacuous(prover, study.subject, "No window was found that is silent and meets the premises")
    _add_probes(record, guarantee, regions, context.options.seed)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
