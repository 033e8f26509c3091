"""All the figures that some predictions allow."""

import re

from analyses.evaluation import calibration
from analyses.evaluation.classification import add_classification
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Predictions, Regressed
from analyses.evaluation.ranking import add_ranking
from analyses.evaluation.regression import add_regression
from analyses.evaluation.settings import MeasureSettings

HEADLINE = ("accuracy", "balanced_accuracy", "ece", "mae", "rmse")


def measure(figures: Figures, data: Predictions, settings: MeasureSettings, *mentions: str | None) -> Figures:
    """`mentions` are requirements beside `require`, which may ask for an accuracy within some classes."""
    if isinstance(data, Regressed):
        add_regression(figures, data, settings.tolerance)
        return figures
    text = " ".join(filter(None, [settings.require, *mentions]))
    within = {*(settings.within or []), *map(int, re.findall(r"accuracy_within_(\d+)", text))}
    add_classification(figures, data, sorted(within))
    calibration.add_calibration(figures, data, settings.bins)
    add_ranking(figures, data)
    return figures


def headline(figures: Figures) -> list[str]:
    """The few figures that sum up the rest."""
    return [name for name in figures.values if name.partition(".")[0] in HEADLINE][:4]
