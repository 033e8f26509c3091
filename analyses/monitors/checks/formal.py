"""What the proofs about a monitor share: the real windows around which they hold, and their finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.claims.argument import AllOf, Claim
from analyses.claims.monitors import Monitored, Threshold
from analyses.claims.subject import Subject
from analyses.claims.windows import WindowSet
from analyses.context import Context
from analyses.evaluation.classification import share
from analyses.evidence import Cell, Counterexample, Table
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.share import STATUS_WORDS, share_finding
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import FormalSettings
from analyses.formal.prover import Prover
from analyses.intervals import CONFIDENCE
from analyses.judging.finding import Finding, Open
from analyses.monitors.baseline import plain_quantities
from analyses.monitors.checks.base import MonitorSettings, load_monitor, load_runs
from analyses.monitors.checks.screening import LocalProperty, Probes, screen
from analyses.monitors.monitor import SCORE, Flags, Monitor
from analyses.monitors.quality import shared_input_warnings
from analyses.monitors.runs import Run, Windows
from encoders.network import Floats
from specs.plan.settings import Share, Stricter


class ProofSettings(MonitorSettings, FormalSettings):
    domain_bounds_columns = True

    windows: Annotated[int, Field(ge=1, le=100_000)] = 20
    """Around how many of the runs' windows to prove it. They are drawn with the plan's seed; the rest are tested."""
    at_least: Annotated[Share, Stricter.HIGHER_BELOW_ONE] = 1.0
    """Below 100%, this is about all windows like these, and the share's interval must meet it."""


@dataclass
class Study:
    settings: ProofSettings
    context: Context
    prover: Prover
    monitor: Monitor
    runs: list[Run]
    about_baseline: bool = False  # whether the claims speak of its outputs

    @classmethod
    def of(cls, settings: ProofSettings, context: Context, prover: Prover, named: Sequence[str] = ()) -> "Study":
        """`named` are the outputs and the columns that a condition uses."""
        monitor = load_monitor(settings, context)
        others = [name for name in named if name not in monitor.baseline.outputs.names]
        runs = load_runs(settings, context, [*monitor.columns, *others], monitor.needs)
        monitor.require_independent(runs, calibration=True)
        return cls(settings, context, prover, monitor, runs, bool(named))

    @cached_property
    def alarms(self) -> list[Flags]:
        """Of each run's windows."""
        return [self.monitor.score_run(run).alarms for run in self.runs]

    @cached_property
    def system(self) -> Monitored:
        """The monitor's own code picks the features, from a window whose values are their places."""
        monitor, baseline = self.monitor, self.monitor.baseline
        cells = np.arange(monitor.window * len(self.runs[0].columns)).reshape(1, monitor.window, -1)
        tensors = cells.size + np.arange(len(baseline.subject.outputs))[None]
        thresholds = []
        for detector in monitor.detectors:
            model, places = monitor.models[detector.name], monitor.features(detector, cells, tensors)[0]
            features, score = plain_quantities("feature", model.input_count), plain_quantities("score", 1)
            scorer = Subject(detector.name, model, [SCORE], features, score, None, None, "model")
            thresholds.append(Threshold(scorer, places, detector.low, detector.high))
        inputs = monitor.baseline_inputs(cells)[0]
        return Monitored(baseline.subject, inputs, baseline.outputs, thresholds, monitor.alarms_on)

    @property
    def subject(self) -> Subject:
        return self.system.thresholds[0].scorer

    def amounts(self, given: Amounts | None, key: str) -> dict[int, Fraction]:
        """By column, without zeros. One number is for each of the baseline's inputs."""
        inputs = self.monitor.baseline.inputs.names
        named = given if isinstance(given, dict) else dict.fromkeys(inputs, given or Fraction())
        with self.context.at(key):
            by_column = {self.monitor.column(name): amount for name, amount in named.items()}
        return {column: amount for column, amount in by_column.items() if amount}

    def newest(self, samples: int) -> int:
        if samples > self.monitor.window:
            raise self.context.error(f"the window has only {self.monitor.window} samples", "samples")
        return samples

    def windows(self, *, silent: bool = False) -> Windows:
        """All the complete ones, or only those of them on which the monitor is silent."""
        pairs = zip(self.runs, self.alarms, strict=True)
        kept = [self.monitor.complete(run) & ~(alarms & silent) for run, alarms in pairs]
        return Windows.of(self.runs, kept, self.monitor.window)

    def vacuous(self, why: str) -> Finding:
        return vacuous(self.context, self.prover, self.subject, why)

    def draw(self, windows: Windows) -> Windows:
        return windows.drawn(self.settings.windows, np.random.default_rng(self.context.options.seed))

    def prove_around(
        self, windows: Windows, requirement: LocalProperty, probes: Probes, what: str, concerned: Windows | None = None
    ) -> Finding:
        """Prove it around some of the `concerned` windows, and test it on all. `what` completes "Proved ..."."""
        concerned = concerned or windows
        prover, drawn, at_least = self.prover, self.draw(concerned), self.settings.at_least
        sets = [requirement.around(window) for window in drawn]
        claims = prover.spread(partial(_prove, requirement), sets, prover.seconds / len(sets))
        names = [each.name for each in sets]
        remark = f"They were drawn from {len(concerned):,} windows." if len(drawn) < len(concerned) else ""
        finding = share_finding(
            self.context, prover, self.subject, claims, drawn.numbers, at_least, what, names=names, remark=remark
        )
        statuses = [prover.ledger.answer(claim).status for claim in claims]
        rows: list[list[Cell]] = [
            [name, STATUS_WORDS.get(each, "undecided")] for name, each in zip(names, statuses, strict=True)
        ]
        finding.tables.append(Table("Windows", ["Window", "Result"], rows))
        if at_least < 1 or "violated" not in statuses:
            broken, first = screen(windows, requirement, probes)
            finding.values |= {"windows_tested": len(windows), "windows_failing": broken}
            finding.assumptions.append(
                f"The proofs are about {len(drawn)} of the runs' {len(windows):,} windows. The others are only tested, "
                "with a few disturbances each."
            )
            tally = f"a test breaks it at {broken:,} of the runs' {len(windows):,} windows"
            if first and at_least == 1:
                sets, claims = [*sets, first.windows], [*claims, first.claim]
                prover.prove(first.claim, suspects=[first.point])
                violated = f"It is false {what}: {tally}, first in {first.windows.name}."
                refuted = proof_finding(self.context, prover, AllOf(claims), self.subject, holds="", violated=violated)
                finding.grounds, finding.details = refuted.grounds, finding.details | refuted.details
            elif first and broken > (1 - at_least) * len(concerned):
                finding.grounds.append(Open(f"The drawn windows mislead: {tally}. Raise `windows`.", "statistical"))
        finding.grounds += self._rounded_away(requirement, sets)
        return self.completed(finding, sets, claims)

    def _rounded_away(self, requirement: LocalProperty, sets: Sequence[WindowSet]) -> list[Open]:
        """Bars a pass where a column's noise or fault is too small to change any of its values in these windows."""
        values = np.abs([each.at(each.centre) for each in sets]).astype(self.subject.element_type)
        least = np.spacing(values).min(axis=(0, 1)) / 2
        for column, amount in (*requirement.radii.items(), *requirement.reaches.items()):
            if amount < float(least[column]):
                cause = f"{values.dtype} rounds away a change of {float(amount):g} in {self.monitor.columns[column]}"
                return [Open(f"In these windows, {cause}, so a pass would be vacuous.")]
        return []

    def completed(self, finding: Finding, sets: Sequence[WindowSet], claims: Sequence[Claim]) -> Finding:
        """Adds the alarm rate, the gap to the runtime, and the first counterexample."""
        groups = np.repeat(np.arange(len(self.runs)), list(map(len, self.alarms)))
        rate = share(np.concatenate(self.alarms), groups, CONFIDENCE)
        finding.values["alarm_rate"], finding.intervals["alarm_rate"] = rate
        gap = self._runtime_gap(np.array([each.at(each.centre) for each in sets]))
        finding.details["runtime_gap"] = self.context.recall("runtime gap of the monitor", lambda: gap)
        finding.assumptions += [*self.system.baseline.assumptions(), *shared_input_warnings(self.monitor)]
        for windows, claim in zip(sets, claims, strict=True):
            if witness := self.prover.standing(claim).witness:
                self._show(finding, windows, windows.at(witness))
                break
        return finding

    def _runtime_gap(self, windows: Floats) -> float:
        """Also refuses an import that disagrees with the runtime here."""
        values = np.hstack([windows.reshape(len(windows), -1), self.monitor.seen_tensors(windows)])
        fed = [(threshold.scorer, values[:, threshold.features]) for threshold in self.system.thresholds]
        if self.monitor.baseline.seen or self.about_baseline:
            fed.append((self.system.baseline, values[:, self.system.inputs]))
        for subject, rows in fed:
            subject.check_import(np.column_stack([rows.min(axis=0), rows.max(axis=0)]))
        return max(subject.runtime_gap or 0.0 for subject, _ in fed)

    def _show(self, finding: Finding, windows: WindowSet, broken: Floats) -> None:
        monitor, usual, watched = self.monitor, windows.at(windows.centre), len(self.monitor.columns)
        found, undisturbed = _replay(monitor, broken), _replay(monitor, usual)
        rows: list[list[Cell]] = [[name, found[name], undisturbed[name]] for name in found]
        for sample, column in reversed(list(np.ndindex(*broken.shape))):
            if column < watched or sample == monitor.window - 1:
                rows.append([windows.label((sample, column)), broken.item(sample, column), usual.item(sample, column)])
        note = f"In {windows.name}. Replayed on onnxruntime."
        finding.tables.insert(0, Table("Counterexample", ["Name", "Value", "Undisturbed"], rows, note))
        finding.counterexample = Counterexample(broken[:, :watched].ravel().tolist(), list(found.values()), "plan")


def _replay(monitor: Monitor, window: Floats) -> Mapping[str, float]:
    scores = monitor.score(window[None])
    outputs = dict(zip(monitor.baseline.outputs.names, monitor.outputs(window[None])[0].tolist(), strict=True))
    named = zip(monitor.detectors, scores.values[0].tolist(), strict=True)
    return outputs | {f"score of '{each.name}'": score for each, score in named} | {"alarm": float(scores.alarms[0])}


def _prove(requirement: LocalProperty, prover: Prover, windows: WindowSet) -> Claim:
    claim = requirement.claim(windows)
    prover.prove(claim, suspects=requirement.suspects(windows))
    return claim
