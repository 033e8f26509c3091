"""A detector's average precision, and its recall and false alarms at one confidence."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from analyses import intervals
from analyses.binding.labels import Codes
from analyses.evaluation.classification import allow_for_unseen, share
from analyses.evaluation.figures import Estimate, Figures
from analyses.evaluation.perception.matching import AREAS, FALSE, IGNORED, IOUS, TRUE, Matches
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.statistic import NOT_NEGATIVE
from encoders.network import Floats

RECALLS = np.linspace(0, 1, 101)
RESAMPLES = 200
IOUS_NAMED = {"map50": 0, "map75": 5}


class AveragePrecision:
    """COCO's 101-point interpolated AP for objects of one size, as a function of how often each image counts.

    Precision only rises at a true positive, so those alone are visited. A *curve* is one IoU of one class.
    """

    def __init__(self, matches: Matches, area: int, classes: int) -> None:
        live = matches.ranked & (matches.states[area, :-1] != IGNORED).any(axis=0)
        states, said = matches.states[area][:-1, live], matches.detections.take(live)
        self._true, self._images, self._classes = matches.truth.take(matches.counted[area]), said.image, classes
        hits = np.flatnonzero(states == TRUE)
        self._at = hits % max(1, len(said))
        self._category = said.category[self._at]
        self._curve = hits // max(1, len(said)) * classes + self._category
        self._class_start = np.searchsorted(said.category, self._category)
        self._curve_start = np.searchsorted(self._curve, self._curve)
        ignored = np.flatnonzero(states == IGNORED)  # at some IoUs only, which is rare
        self._ignored_images = said.image[ignored % max(1, len(said))]
        self._ignored_span = np.searchsorted(ignored, [hits - self._at + self._class_start, hits])

    def __call__(self, weights: NDArray[np.int64]) -> Floats:
        """[IoUs, classes] for whole weights by image; NaN for a class without true boxes."""
        objects = np.bincount(self._true.category, weights[self._true.image], self._classes)
        called, hits = _sums(weights[self._images]), _sums(weights[self._images[self._at]])
        ignored = _sums(weights[self._ignored_images])[self._ignored_span]
        true = hits[1:] - hits[self._curve_start]
        precision = true / np.maximum(called[self._at + 1] - called[self._class_start] - (ignored[1] - ignored[0]), 1)
        # Each curve lies below the one before, so one running maximum from the right serves them all.
        envelope = np.maximum.accumulate((precision - 2 * self._curve)[::-1])[::-1] + 2 * self._curve
        reached = np.searchsorted(RECALLS, true / np.maximum(objects, 1)[self._category], side="right")
        gained = reached - np.where(self._curve_start == np.arange(len(true)), 0, np.roll(reached, 1))
        areas = np.bincount(self._curve, envelope * gained, len(IOUS) * self._classes) / len(RECALLS)
        return np.where(objects > 0, areas.reshape(len(IOUS), -1), np.nan)


def _sums(values: NDArray[np.int64]) -> NDArray[np.int64]:
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums


def add_average_precision(figures: Figures, matches: Matches, classes: Sequence[str], units: Codes, seed: int) -> None:
    """`units` has each image's independent unit, from 0. Those are resampled."""
    rng, count = np.random.default_rng(seed), figures.units
    draws = rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    for area, size in enumerate(AREAS):
        precision = AveragePrecision(matches, area, len(classes))
        found = precision(np.ones(len(units), np.int64))
        present, suffix = np.flatnonzero(~np.isnan(found[0])), f"_{size}" if size else ""
        again = np.array([precision(draw[units]) for draw in draws]) if len(present) else found[None]
        again = np.where(np.isnan(again), found, again)
        true = matches.truth.take(matches.counted[area])
        behind = {int(at): _units(units[true.image[true.category == at]]) for at in present}
        means = {f"map{suffix}": slice(None)} | (
            {} if size else {name: slice(at, at + 1) for name, at in IOUS_NAMED.items()}
        )
        for name, ious in means.items():
            if not len(present):
                figures.add_share(name, math.nan, (0, 1))
                continue
            # Many classes are no more evidence than one if they all lie in the same few images.
            shared = intervals.typical_weight(1 / np.bincount(true.category)[true.category], units[true.image])
            step = max(1 / (len(present) * min(behind.values())), 1 / count, shared)
            resampled = again[:, ious][..., present].mean(axis=(1, 2))
            figures.add_share(name, *_estimate(found[ious, present].mean(), resampled, step, figures))
            allow_for_unseen(figures, name, len(present) / len(classes))
        for at, name in enumerate(() if size else classes):
            resampled, step = again[..., at].mean(axis=1), 1 / behind.get(at, 1)
            figures.add_share(f"ap.{name}", *_estimate(found[:, at].mean(), resampled, step, figures), on_request=True)
        if not size and (absent := [name for at, name in enumerate(classes) if at not in behind]):
            figures.assumptions.append(
                f"{len(absent)} classes, such as '{absent[0]}', have no true box, which widens the intervals of mAP; "
                "`classes` lists those that count."
            )


def _units(groups: Codes) -> float:
    return intervals.independent_units(len(groups), groups)


def _estimate(value: float, resampled: Floats, step: float, figures: Figures) -> Estimate:
    """A score interval on the bootstrap's variance. Interpolation biases AP upward, so that end allows for the bias."""
    if math.isnan(value):
        return value, (0, 1)
    variance, bias, units = float(resampled.var(ddof=1)), float(resampled.mean() - value), min(figures.units, RESAMPLES)
    below, above = (intervals.margin(variance, room * step, units, figures.confidence) for room in (value, 1 - value))
    return value, intervals.clipped((value - below - 2 * max(bias, 0), value + above - 2 * min(bias, 0)))


def false_alarms(matches: Matches, min_score: float) -> NDArray[np.bool_]:
    return np.asarray((matches.states[0, -1] == FALSE) & (matches.detections.score >= min_score))


def add_operating_point(
    figures: Figures, matches: Matches, classes: Sequence[str], units: Codes, images: Codes, min_score: float
) -> None:
    """The figures of the detections that score at least `min_score`, in these `images`."""
    truth, said, level = matches.truth, matches.detections, figures.confidence
    found, false = matches.found_at >= min_score, false_alarms(matches, min_score)
    called = (matches.states[0, -1] != IGNORED) & (said.score >= min_score)

    def recall(rows: NDArray[np.bool_], area: int = 0) -> Estimate:
        return share(found[area, rows], units[truth.image[rows]], level)

    def precision(rows: NDArray[np.bool_]) -> Estimate:
        return share(~false[rows], units[said.image[rows]], level)

    figures.add_count("objects", matches.counted[0].sum())
    figures.add_count("detections", called.sum())
    for area, size in enumerate(AREAS):
        figures.add_share(f"recall_{size}".rstrip("_"), *recall(matches.counted[area], area))
    figures.add_share("precision", *precision(called))
    counts = np.bincount(said.image[false], minlength=len(units))[images].astype(float)
    # Where none was seen, an image that was not drawn can still have one.
    ends = intervals.skewed_mean(counts, units[images], level, NOT_NEGATIVE, unseen=(0, 1))
    figures.add("false_alarms_per_image", counts.mean(), ends, NOT_NEGATIVE)
    figures.add_share("false_alarm_rate", *share(counts > 0, _ties(units[images]), level))
    for at, name in enumerate(classes):
        figures.add_share(f"recall.{name}", *recall(matches.counted[0] & (truth.category == at)), on_request=True)
        figures.add_share(f"precision.{name}", *precision(called & (said.category == at)), on_request=True)


def _ties(units: Codes) -> Codes | None:
    return units if len(np.unique(units)) < len(units) else None


def show(figures: Figures, matches: Matches, classes: Sequence[str], images: int, min_score: float) -> None:
    objects = np.bincount(matches.truth.category[matches.counted[0]], minlength=len(classes)).tolist()
    ends = ["low", "high"]
    rows: list[list[Cell]] = [
        [name, count, *figures.row(f"ap.{name}"), *figures.row(f"recall.{name}"), figures.values[f"precision.{name}"]]
        for name, count in zip(classes, objects, strict=True)
    ]
    figures.tables.append(Table("Classes", ["class", "objects", "AP", *ends, "recall", *ends, "precision"], rows))
    rows = [
        [size, int(counted.sum()), *figures.row(f"map_{size}"), *figures.row(f"recall_{size}")]
        for size, counted in zip(AREAS, matches.counted, strict=True)
        if size
    ]
    note = "Small is up to 32 x 32 pixels in area, and large from 96 x 96."
    figures.tables.append(Table("Sizes", ["size", "objects", "mAP", *ends, "recall", *ends], rows, note))
    if sum(objects):
        scores = np.append(np.linspace(1, 0, 101), min_score)
        hits, alarms = np.sort(matches.found_at[0]), np.sort(matches.detections.score[false_alarms(matches, 0)])
        y, x = (
            (len(each) - np.searchsorted(each, scores)) / of for each, of in ((hits, sum(objects)), (alarms, images))
        )
        curve = Series("line", "any confidence", x[:-1].tolist(), y[:-1].tolist())
        point = Series("scatter", f"confidence {min_score:g}", [x[-1]], [y[-1]])
        figures.plots.append(Plot("Recall against false alarms", [curve, point], "false alarms per image", "recall"))
