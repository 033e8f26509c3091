"""Tries settings of a camera on the model itself. That finds counterexamples and measures, and proves nothing.

A setting's *severity* is how far its furthest effect has gone, from the mildest value of its range (0) to an end (1).
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analyses.claims.camera_effects import NEUTRAL, Camera, Setting
from analyses.claims.scene import Scene
from analyses.evidence import Cell, Plot, Series, Table
from analyses.intervals import proportion
from encoders.network import Floats

LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
BISECTIONS = 8
VISIBLE = 2.0**-20  # of white: float32 may lose a smaller change
_WORDS = {
    "shift_x": "{:.3g} pixels to the right",
    "shift_y": "{:.3g} pixels down",
    "rotation": "rotation {:.3g}°",
    "zoom": "zoom {:.4g}",
    "patch": "a patch of {:.3g} pixels",
    "patch_x": "at x = {:.3g}",
    "patch_y": "y = {:.3g}",
    "patch_shade": "shade {:.3g}",
    "blur": "blur {:.3g}",
    "haze": "haze {:.3g}",
    "contrast": "contrast {:.3g}",
    "brightness": "brightness {:.3g}",
}


@dataclass
class Trials:
    """Of one image."""

    right: list[bool]  # under one random setting at each of `LEVELS`
    failure: Setting | None  # the mildest that was found
    changes: bool  # whether any setting changed the picture


def in_words(setting: Setting) -> str:
    return ", ".join(words.format(setting[name]) for name, words in _WORDS.items() if name in setting)


def _mildest(camera: Camera) -> dict[str, float]:
    """For each effect. A patch's place and shade are none."""
    ranges = camera.ranges.items()
    return {name: min(max(NEUTRAL[name], float(low)), float(high)) for name, (low, high) in ranges if name in NEUTRAL}


def severity(camera: Camera, setting: Setting) -> float:
    shares = [0.0]
    for name, start in _mildest(camera).items():
        if setting[name] != start:
            shares.append((setting[name] - start) / (float(camera.ranges[name][setting[name] > start]) - start))
    return round(max(shares), 9)


def _drawn(camera: Camera, levels: Floats, random: np.random.Generator) -> list[Setting]:
    """With every effect at its level [settings, parameters], in either direction."""
    columns, starts = [], _mildest(camera)
    for (name, exact), level in zip(camera.ranges.items(), levels.T, strict=True):
        low, high = map(float, exact)
        if (start := starts.get(name)) is None:
            columns.append(random.uniform(low, high, len(level)))
        else:
            ends = random.choice([end for end in (low, high) if end != start] or [start], len(level))
            columns.append((start + level * (ends - start)).clip(low, high))
    return [dict(zip(camera.ranges, row, strict=True)) for row in np.transpose(columns).tolist()]


def run_trials(scene: Scene, count: int, seed: Sequence[int], deadline: float = np.inf) -> Trials:
    """A third of the settings are corners of the levels. The others fill the ranges, and are tried mildest first.

    Past the `deadline`, which is on the monotonic clock, it raises `TimeoutError`.
    """
    camera, random = scene.camera, np.random.default_rng(seed)
    width, corners = len(camera.ranges), count // 3
    levels = np.r_[LEVELS, np.resize(LEVELS[:0:-1], corners - len(LEVELS))][:, None].repeat(width, axis=1)
    inner = random.random((count - corners, width))
    inner *= (np.arange(1, len(inner) + 1) / len(inner) / inner.max(axis=1))[:, None]
    settings = _drawn(camera, np.vstack([levels, inner]), random)
    distinct = {tuple(each.values()): each for each in settings}
    broken: dict[tuple[float, ...], bool] = {}
    change = 0.0

    def is_broken(setting: Setting) -> bool:
        nonlocal change
        if (key := tuple(setting.values())) not in broken:
            if time.monotonic() > deadline:
                raise TimeoutError
            row = scene.changed(setting)
            change, broken[key] = max(change, np.abs(row - scene.row).max()), scene.goal.is_broken(row)
        return broken[key]

    right = [not is_broken(each) for each in settings[: len(LEVELS)]]
    failure = next(filter(is_broken, sorted(distinct.values(), key=lambda each: severity(camera, each))), None)
    return Trials(right, failure, change > VISIBLE * scene.image.steps.max_pixel)


def drawn_in(scene: Scene, failure: Setting) -> Setting:
    """A milder setting in the same direction that still fails, by bisection."""
    starts, found, kept, broken = _mildest(scene.camera), failure, 0.0, 1.0
    for _ in range(BISECTIONS):
        share = (kept + broken) / 2
        setting = {**failure, **{name: start + share * (failure[name] - start) for name, start in starts.items()}}
        found, kept, broken = (setting, kept, share) if scene.is_broken(setting) else (found, share, broken)
    return found


def accuracy_by_severity(right: np.ndarray, broken_at: Floats, groups: np.ndarray | None) -> tuple[Table, Plot]:
    """`right` is [images, levels]. `broken_at` has the severity of each image's mildest failure, or infinity."""
    curves = {"Accuracy": right.T, "Worst-case accuracy": broken_at > np.array(LEVELS)[:, None]}
    columns: list[list[Cell]] = [list(LEVELS)]
    titles, series = ["Severity"], []
    for title, hits in curves.items():
        shares, (low, high) = (
            hits.mean(axis=1).tolist(),
            np.transpose([proportion(each, groups) for each in hits]).tolist(),
        )
        titles += [title, "low", "high"]
        columns += [shares, low, high]
        series.append(Series("line", title.lower(), list(LEVELS), shares, low, high))
    note = (
        "Measured, with 95% intervals. At severity 1 the effects reach the ends of their ranges. Accuracy is under one "
        "random setting for each image; in the worst case, no setting that was tried up to that severity may fail."
    )
    table = Table("Accuracy against severity", titles, list(map(list, zip(*columns, strict=True))), note)
    return table, Plot(table.title, series, "severity", "share of images")
