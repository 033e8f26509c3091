"""The `evaluation` check: accuracy, calibration and errors of a model on data, or of saved predictions."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from analyses.context import Context
from analyses.evaluation import calibration
from analyses.evaluation.figures import Figures
from analyses.evaluation.measures import headline, measure, require_available
from analyses.evaluation.overlap import add_overlap
from analyses.evaluation.require import figures_named, worst
from analyses.evaluation.sample import LabelledSample, load_table
from analyses.evaluation.settings import MeasureSettings, Requirement
from analyses.evaluation.slices import add_slices, find_slices
from analyses.evidence import Outcome, Record
from analyses.kinds import Kind
from specs.plan.settings import File, OneOrMore


class Settings(MeasureSettings):
    """Statistics of predictions against true labels."""

    slices: OneOrMore[str] | None = None
    """Columns or conditions that divide the rows; each part gets figures of its own."""
    require_in_slices: Requirement = None
    """A condition on the figures that every slice must meet."""
    training: File | None = None
    """The training data. If test rows occur in it, nothing holds unless `require` bounds `overlap`."""

    @model_validator(mode="after")
    def _has_slices(self) -> Self:
        if self.require_in_slices and not self.slices:
            raise ValueError("`require_in_slices` needs `slices`")
        return self


def check(settings: Settings, context: Context) -> Record:
    sample = LabelledSample(settings, context, others=settings.slices or ())
    data = sample.predictions()
    figures = measure(sample.figures(len(data), data.groups), data, settings, settings.require_in_slices)
    if settings.training is not None:
        add_overlap(figures, sample, load_table(context, settings.training))

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        part = data.take(rows)
        return measure(sample.figures(len(part), part.groups, confidence), part, settings, settings.require_in_slices)

    with context.at("require_in_slices"):
        in_slices = settings.slices and add_slices(
            figures, find_slices(sample, settings.slices), measured, settings.require_in_slices
        )
    with context.at("require"):
        named = figures_named(settings.require) + figures_named(settings.require_in_slices)
        require_available(figures, named)
        calibrated = any(name.startswith(calibration.MEASURES) for name in named or figures.values)
        clause, method = ("Annex A", "calibration and accuracy") if calibrated else ("7.4", "accuracy and errors")
        record = figures.record(settings.require, clause, f"{method} on test data", headline(figures))
    if in_slices and settings.require_in_slices:
        _qualify(record, *in_slices)
    if record.required and (overlap := figures.values.get("overlap")) and "overlap" not in named:
        _qualify(record, "inconclusive", f"Of the test rows, {overlap:.2%} overlap with the training data.")
    return record


def _qualify(record: Record, outcome: Outcome, reason: str) -> None:
    """Add one more thing that must hold. What decides the outcome is said first."""
    combined = worst([record.outcome, outcome]) if record.required else outcome
    first_decides = record.required and record.outcome == combined
    record.reason = f"{record.reason} {reason}" if first_decides else f"{reason} {record.reason}"
    record.outcome, record.required = combined, True


KIND = Kind(Settings, check)
