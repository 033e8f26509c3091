"""The `evaluation` check: accuracy, calibration and errors of a model on data, or of saved predictions."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from analyses.binding.data import load_table
from analyses.context import Context
from analyses.evaluation import calibration
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, figures_named, parsed
from analyses.evaluation.measures import headline, measure, require_available
from analyses.evaluation.overlap import add_overlap
from analyses.evaluation.pictures import worst_mistakes
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import MeasureSettings, Requirement
from analyses.evaluation.slices import add_slices, divide
from analyses.judging.finding import Finding, Open
from analyses.judging.statistic import limits_from_above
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


def assess(settings: Settings, context: Context) -> Finding:
    sample = LabelledSample(settings, context, others=settings.slices or ())
    data = sample.predictions()
    figures = measure(sample.figures(len(data), data.groups), data, settings, settings.require_in_slices)
    if settings.training is not None:
        add_overlap(figures, sample, load_table(context, settings.training, images=settings.images))

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        part = data.take(rows)
        return measure(sample.figures(len(part), part.groups, confidence), part, settings, settings.require_in_slices)

    in_slices = None
    with context.at("require"):
        named = figures_named(settings.require)
        require_available(figures, named)
    with context.at("require_in_slices"):
        named += figures_named(settings.require_in_slices)
        require_available(figures, named)
        if settings.slices:
            in_slices = add_slices(figures, divide(sample, settings.slices), measured, settings.require_in_slices)
    calibrated = any(name.startswith(calibration.MEASURES) for name in named or figures.values)
    clause, method = ("Annex A", "calibration and accuracy") if calibrated else ("7.4", "accuracy and errors")
    finding = conclude(figures, settings, context, clause, f"{method} on test data", headline(figures))
    finding.images = worst_mistakes(sample, data)
    if in_slices is not None:
        finding.grounds = [*finding.grounds, in_slices] if finding.required else [in_slices]
        finding.required = True
    if settings.training is not None and finding.required:
        finding.grounds += _overlap_grounds(figures, settings.require, context)
    return finding


def _overlap_grounds(figures: Figures, require: str | None, context: Context) -> list[Open]:
    """Test rows that were trained on bar a pass, unless the requirement itself sets a limit on their share."""
    overlap = figures["overlap"]
    limited = require is not None and limits_from_above(parsed(require), "overlap", overlap)
    unlimited = "named in `require`, but not limited" if "overlap" in figures_named(require) else "none allowed"
    context.bind("training", overlap="as `require` states" if limited else unlimited)
    if limited or not overlap.value:
        return []
    return [Open(f"Of the test rows, {overlap.value:.2%} overlap with the training data.", "statistical")]


KIND = Kind(Settings, assess)
