"""What the proofs about a monitor share: the real windows around which they hold, and their record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.evaluation.classification import share
from analyses.evidence import Cell, Counterexample, Record, Table
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.kind import FormalSettings
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.share import STATUS_WORDS
from analyses.formal.checks.share_record import share_record
from analyses.formal.checks.subject import Subject
from analyses.intervals import CONFIDENCE
from analyses.monitors.checks.base import MonitorSettings, load_monitor, load_runs
from analyses.monitors.joined import Region, scorer
from analyses.monitors.monitor import Flags, Monitor
from analyses.monitors.quality import SHARED_INPUTS
from analyses.monitors.runs import Run
from encoders.network import Floats
from specs.errors import suggest
from specs.plan.settings import Share, Stricter


class ProofSettings(MonitorSettings, FormalSettings):
    windows: Annotated[int, Field(ge=1, le=100_000)] = 20
    """Around how many of the runs' windows to prove it. They are drawn with the plan's seed."""
    at_least: Annotated[Share, Stricter.HIGHER_BELOW_ONE] = 1.0
    """Below 100%, this is about all windows like these, and the share's interval must meet it."""


@dataclass(frozen=True)
class Question:
    """It pickles, and its claim is built where it is decided."""

    region: Region
    claim: Callable[[Region], Claim]
    suspects: tuple[Floats, ...] = ()


@dataclass
class Study:
    settings: ProofSettings
    context: Context
    monitor: Monitor
    runs: list[Run]
    alarms: list[Flags]  # of each run's windows
    with_baseline: bool = False  # whether the claims are about its outputs

    @classmethod
    def of(
        cls, settings: ProofSettings, context: Context, others: Callable[[Monitor], Sequence[str]] = lambda _: ()
    ) -> "Study":
        monitor = load_monitor(settings, context)
        runs = load_runs(settings, context, [*monitor.columns, *others(monitor)])
        monitor.require_independent(runs, calibration=True)
        return cls(settings, context, monitor, runs, [monitor.score_run(run).alarms for run in runs])

    def column(self, name: str, key: str) -> int:
        if name not in self.monitor.columns:
            cause = f"neither the monitor nor the baseline reads '{name}'; {suggest(name, self.monitor.columns)}"
            raise self.context.error(cause, key)
        return self.monitor.columns.index(name)

    def amounts(self, given: Amounts | None, key: str) -> dict[int, Fraction]:
        """By column, without zeros. One number is for each of the baseline's inputs."""
        named = (
            given if isinstance(given, dict) else dict.fromkeys(self.monitor.baseline.inputs.names, given or Fraction())
        )
        by_column = {self.column(name, key): amount for name, amount in named.items()}
        return {column: amount for column, amount in by_column.items() if amount}

    def newest(self, samples: int) -> int:
        if samples > self.monitor.window:
            raise self.context.error(f"the window has only {self.monitor.window} samples", "samples")
        return samples

    def draw(self, *, silent: bool = False) -> tuple[list[Region], np.ndarray]:
        """Some complete windows, and the number of each one's run."""
        usable = [
            np.flatnonzero(self.monitor.complete(run) & ~(alarms & silent))
            for run, alarms in zip(self.runs, self.alarms, strict=True)
        ]
        numbers, starts = np.repeat(np.arange(len(usable)), list(map(len, usable))), np.concatenate(usable)
        random = np.random.default_rng(self.context.options.seed)
        chosen = np.sort(random.choice(len(starts), min(self.settings.windows, len(starts)), replace=False))
        stretches = [self.runs[numbers[at]][starts[at] : starts[at] + self.monitor.window] for at in chosen]
        return [Region(f"{run.name}, time {run.time[-1]:.15g}", run.columns, run.values) for run in stretches], numbers[
            chosen
        ]

    @property
    def subject(self) -> Subject:
        return scorer(self.monitor, self.monitor.detectors[0])

    def decide(self, prover: Prover, questions: Sequence[Question]) -> list[Answer]:
        prover.spread(self.context.map, _prove, questions, prover.seconds / len(questions))
        return [prover.answer(question.region.name) for question in questions]

    def record(self, prover: Prover, questions: Sequence[Question], groups: np.ndarray, what: str) -> Record:
        """Decide the questions. `what` completes "proved ... at n points"."""
        answers = self.decide(prover, questions)
        record = share_record(prover, self.subject, answers, groups, self.settings.at_least, what)
        if record.basis == "counterexample":
            broken = f"{record.values['broken']:.0f} of {len(answers)} windows"
            record.reason = f"It is false {what}: there is a counterexample around {broken}."
        rows: list[list[Cell]] = [
            [question.region.name, STATUS_WORDS.get(answer.status, "undecided"), answer.decision.subproblems]
            for question, answer in zip(questions, answers, strict=True)
        ]
        record.tables.append(Table("Windows", ["Window", "Result", "Subproblems"], rows))
        return self.completed(record, [question.region for question in questions], answers)

    def completed(self, record: Record, regions: Sequence[Region], answers: Sequence[Answer]) -> Record:
        """Adds the alarm rate, the gap to the runtime, and the first counterexample."""
        groups = np.repeat(np.arange(len(self.runs)), list(map(len, self.alarms)))
        record.values["alarm_rate"], record.intervals["alarm_rate"] = share(
            np.concatenate(self.alarms), groups, CONFIDENCE
        )
        record.details["runtime_gap"] = self._runtime_gap(
            np.concatenate([each.windows([each.centre]) for each in regions])
        )
        record.assumptions += self.monitor.baseline.subject.assumptions()
        shared = filter(self.monitor.shares_all_inputs, self.monitor.detectors)
        record.assumptions += [SHARED_INPUTS.format(detector.name) for detector in shared]
        for region, answer in zip(regions, answers, strict=True):
            if answer.status == "violated" and answer.witness:
                self._show(record, region, answer.witness)
                break
        return record

    def _runtime_gap(self, windows: Floats) -> float:
        """Also refuses an import that disagrees with the runtime here."""
        monitor, tensors = self.monitor, self.monitor.seen_tensors(windows)
        fed = [(scorer(monitor, each), monitor.features(each, windows, tensors)) for each in monitor.detectors]
        if monitor.baseline.seen or self.with_baseline:
            fed.append((monitor.baseline.subject, monitor.baseline_inputs(windows)))
        for subject, rows in fed:
            subject.check_import(np.column_stack([rows.min(axis=0), rows.max(axis=0)]))
        return max(subject.runtime_gap or 0.0 for subject, _ in fed)

    def _show(self, record: Record, region: Region, witness: Witness) -> None:
        monitor, windows = self.monitor, region.windows([witness, region.centre])
        replayed = [_replay(monitor, window[None]) for window in windows]
        rows: list[list[Cell]] = [[name, *(each[name] for each in replayed)] for name in replayed[0]]
        cells = [
            cell
            for cell in np.ndindex(*windows.shape[1:])
            if cell[1] < len(monitor.columns) or cell[0] == monitor.window - 1
        ]
        rows += [[region.label(cell), *(float(window[cell]) for window in windows)] for cell in reversed(cells)]
        note = f"In {region.name}. Replayed on onnxruntime."
        record.tables.insert(0, Table("Counterexample", ["Name", "Value", "Undisturbed"], rows, note))
        inputs = windows[0, :, : len(monitor.columns)].ravel().tolist()
        record.counterexample = Counterexample(inputs, list(replayed[0].values()), "plan")


def _replay(monitor: Monitor, window: Floats) -> Mapping[str, float]:
    scores = monitor.score(window)
    outputs = dict(zip(monitor.baseline.outputs.names, monitor.outputs(window)[0].tolist(), strict=True))
    named = zip(monitor.detectors, scores.values[0].tolist(), strict=True)
    return outputs | {f"score of '{each.name}'": score for each, score in named} | {"alarm": float(scores.alarms[0])}


def _prove(prover: Prover, question: Question) -> None:
    suspects = [question.region.centre, *question.suspects]
    prover.prove(question.region.name, question.claim(question.region), suspects=suspects)


def alarms_on(monitor: Monitor, window: Floats) -> bool:
    return bool(monitor.score(window).alarms[0])
