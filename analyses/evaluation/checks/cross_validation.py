"""The `cross_validation` check: how much the figures vary between folds."""

import math
from dataclasses import replace

import numpy as np

from analyses import intervals
from analyses.context import Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.measures import headline, measure
from analyses.evaluation.predictions import partition
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import MeasureSettings
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.finding import Finding
from analyses.kinds import Kind

MOST_FOLDS = 200


class Settings(MeasureSettings):
    """Saved predictions, each row's from the model that was trained without the row's fold."""

    fold: str = "fold"
    """The column that names each row's fold."""


def assess(settings: Settings, context: Context) -> Finding:
    if settings.model is not None:
        raise context.error("each fold has a model of its own, so the data must hold their saved predictions", "model")
    sample = LabelledSample(settings, replace(context, models={}), [settings.fold], apart=[settings.fold])
    data, (names, codes) = sample.predictions(), sample.categories(settings.fold)
    if not 2 <= len(names) <= MOST_FOLDS:
        raise sample.table.error(
            f"there are {len(names)} folds, but from 2 to {MOST_FOLDS} are needed", column=settings.fold
        )
    if data.groups is not None and len(np.unique(data.groups * len(names) + codes)) > len(np.unique(data.groups)):
        cause = f"rows of one '{sample.group}' lie in several folds, so models were tested on groups that they saw"
        cause += "; if that column does not tie rows together, write `group: none`"
        raise sample.table.error(cause, column=settings.fold)
    figures = measure(sample.figures(len(data), data.groups), data, settings)
    parts = [data.take(rows) for rows in partition(codes, len(names))]
    folds, joint = (
        [measure(sample.figures(len(part), part.groups, level), part, settings) for part in parts]
        for level in (settings.confidence, intervals.jointly(len(parts), settings.confidence))
    )
    shown = headline(figures)
    figures.add_count("folds", len(folds), MOST_FOLDS, least=2)
    for name in list(figures.intervals):
        _add_spread(figures, name, np.array([fold.values.get(name, math.nan) for fold in folds]), name in shown)
        _add_extremes(figures, name, folds, joint, name in shown)

    rows: list[list[Cell]] = [
        [name, *(fold.values[key] for key in ["n", *shown])] for name, fold in zip(names, folds, strict=True)
    ]
    figures.tables, figures.plots = [Table("Folds", ["fold", "n", *shown], rows)], []
    for key in shown[:2]:
        points = estimates("", {str(name): fold.row(key) for name, fold in zip(names, folds, strict=True)})
        pooled = Series("hline", "all folds", y=[figures.values[key]], tone="reference")
        figures.plots.append(Plot(f"{key} by fold", [points, pooled], "fold", key))
    return conclude(figures, settings, context, "7.4", "cross-validation", [shown[0], f"sd.{shown[0]}"])


def _add_extremes(figures: Figures, name: str, folds: list[Figures], joint: list[Figures], shown: bool) -> None:
    """The lowest fold is above a limit if each is, but below it only on intervals that hold jointly over the folds."""
    (values, lows, highs), (_, joint_lows, joint_highs) = (
        np.array([fold.row(name) for fold in each], dtype=np.float64).T for each in (folds, joint)
    )
    limits = figures.ranges[name]
    figures.add(f"lowest.{name}", values.min(), (lows.min(), joint_highs.min()), limits, on_request=not shown)
    figures.add(f"highest.{name}", values.max(), (joint_lows.max(), highs.max()), limits, on_request=not shown)


def _add_spread(figures: Figures, name: str, values: np.ndarray, shown: bool) -> None:
    """Folds share training rows, so their variance understates the error; Nadeau and Bengio's factor corrects it."""
    from scipy.special import chdtri

    freedom, tail, spread = len(values) - 1, (1 - figures.confidence) / 2, float(values.std(ddof=1))
    low, high = (spread * math.sqrt(freedom / chdtri(freedom, side)) for side in (tail, 1 - tail))
    lowest, highest = figures.ranges[name]
    # Values within a range spread most when half lie at each end.
    figures.add(f"sd.{name}", spread, (low, high), (0, (highest - lowest) / math.sqrt(2)), on_request=not shown)
    if not math.isnan(spread):
        margin = intervals.student(freedom, figures.confidence) * spread * math.sqrt(1 / len(values) + 1 / freedom)
        value, (low, high) = figures.values[name], figures.intervals[name]
        figures.intervals[name] = intervals.clipped(
            (min(low, value - margin), max(high, value + margin)), lowest, highest
        )


KIND = Kind(Settings, assess)
