"""The `evaluation` check: accuracy, calibration and errors of a model on data, or of saved predictions."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from analyses.binding.data import load_table
from analyses.context import Context
from analyses.evaluation import calibration
from analyses.evaluation.figures import Figures, figures_named, parsed
from analyses.evaluation.measures import headline, measure, require_available
from analyses.evaluation.overlap import add_overlap
from analyses.evaluation.pictures import worst_mistakes
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import MeasureSettings, SliceSettings
from analyses.evaluation.slices import conclude_with_slices
from analyses.evaluation.worst_slice import add_worst_slice
from analyses.judging.finding import Finding, Open
from analyses.judging.statistic import limits_from_above
from analyses.kinds import Kind
from specs.plan.settings import File, OneOrMore, Stricter


class Settings(SliceSettings, MeasureSettings):
    """Statistics of predictions against true labels."""

    training: File | None = None
    """The training data. If test rows occur in it, nothing holds unless `require` bounds `overlap`."""
    search_slices: OneOrMore[str] | None = None
    """Columns or conditions whose parts, alone and in pairs, are searched for `worst_slice_accuracy` or `_mae`."""
    smallest_slice: Annotated[int, Field(ge=1), Stricter.LOWER] = 100
    """The fewest rows of a slice that is searched."""


def assess(settings: Settings, context: Context) -> Finding:
    sample = LabelledSample(settings, context, others=[*(settings.slices or ()), *(settings.search_slices or ())])
    data = sample.predictions()
    figures = measure(sample.figures(len(data), data.groups), data, settings, settings.require_in_slices)
    if settings.training is not None:
        add_overlap(figures, sample, load_table(context, settings.training, images=settings.images))
    if settings.search_slices:
        add_worst_slice(figures, sample, data, settings.search_slices, settings.smallest_slice)

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        part = data.take(rows)
        return measure(sample.figures(len(part), part.groups, confidence), part, settings, settings.require_in_slices)

    named: list[str] = []
    for key in ("require", "require_in_slices"):
        with context.at(key):
            named += figures_named(getattr(settings, key))
            require_available(figures, named)
    calibrated = any(name.startswith(calibration.MEASURES) for name in named or figures.values)
    clause, method = ("Annex A", "calibration and accuracy") if calibrated else ("7.4", "accuracy and errors")
    method += " on test data"
    finding = conclude_with_slices(figures, settings, sample, measured, clause, method, headline(figures))
    finding.images = worst_mistakes(sample, data)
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
