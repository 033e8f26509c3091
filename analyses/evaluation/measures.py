"""All the figures that some predictions allow."""

import re
from collections.abc import Iterable

from analyses.evaluation import calibration
from analyses.evaluation.classification import add_classification
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Predictions, Regressed
from analyses.evaluation.ranking import add_ranking
from analyses.evaluation.regression import add_regression
from analyses.evaluation.settings import MeasureSettings
from specs.errors import InputError

HEADLINE = ("accuracy", "balanced_accuracy", "ece", "mae", "rmse")
NEEDS = {
    ("within_tolerance",): "a regression with a `tolerance`",
    ("mae", "mse", "rmse", "bias", "r2", "max_error"): "a regression; for whole numbers, say `task: regression`",
    ("accuracy", "balanced_accuracy"): "classes; a model needs `outputs: probabilities` or `outputs: logits`",
    ("ece", "mce"): "probabilities, logits or a confidence",
    ("sce", "ace", "brier", "log_loss", "roc_auc", "average_precision"): "a probability or a logit for every class",
    ("specificity", "ece_positive", "mce_positive"): "two classes, one of them `positive`",
    ("worst_slice_accuracy", "worst_slice_mae"): "`search_slices`; the first is for classes, the second for values",
    ("overlap",): "the `training` data",
}


def require_available(figures: Figures, names: Iterable[str]) -> None:
    """Explain a figure that exists, but not for these predictions."""
    for name in names:
        if name not in figures.values:
            if each := next((known for known in figures.values if known.startswith(f"{name}.")), None):
                raise InputError(f"there is a '{name}' for each class or output: name one, as in '{each}'")
            for need in (need for group, need in NEEDS.items() if name in group):
                raise InputError(f"'{name}' needs {need}")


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
