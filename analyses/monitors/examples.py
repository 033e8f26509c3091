"""The windows that a detector learns from, and the ways to scale their features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyses.monitors.export import FEATURES, Sketch
from encoders.network import Floats

LEAST_SPREAD = 1e-3  # of a window's scale, as a share of the usual one
ROUNDING_NOISE = 1e-6  # a feature that varies by less than this share of its size is constant in float32


@dataclass(frozen=True)
class Examples:
    features: Floats  # [windows, features]
    errors: Floats  # the baseline's, where the truth is known
    runs: NDArray[np.intp]
    fitting: NDArray[np.bool_]  # False for the runs that are held out
    window: int
    signals: int
    context: int  # how many features it has
    estimates: bool

    @property
    def width(self) -> int:
        return int(self.features.shape[1])

    @property
    def groups(self) -> NDArray[np.intp]:
        """For each feature, the signal whose level it shares, or the number of signals if there is none."""
        groups = np.full(self.width, self.signals)
        if self.window > 1:
            groups[: self.window * self.signals] = np.tile(np.arange(self.signals), self.window)
            if self.estimates:
                groups[self.window * self.signals + self.context :][: self.signals] = np.arange(self.signals)
        return groups

    def averaging(self, samples: int) -> Floats:
        """[features, signals + 1]: each signal's mean over the first samples of a window, and a zero."""
        matrix = np.zeros((self.width, self.signals + 1))
        matrix[: samples * self.signals, : self.signals] = np.tile(np.eye(self.signals), (samples, 1)) / samples
        return matrix

    def centred(self, sketch: Sketch, samples: int) -> str:
        levels = sketch.node("MatMul", FEATURES, self.averaging(samples))
        return sketch.node("Sub", FEATURES, sketch.pick(levels, self.groups))

    def standardised(self, sketch: Sketch, x: str, where: NDArray[np.bool_] | bool = True) -> str:
        """By each column's mean and standard deviation in the training runs."""
        values = sketch.values(x, self.features[self.fitting])
        means, spreads = values.mean(axis=0), values.std(axis=0)
        spreads = np.where(spreads > ROUNDING_NOISE * np.abs(means), spreads, 1.0)
        shifted = sketch.node("Sub", x, np.where(where, means, 0.0))
        return sketch.node("Mul", shifted, np.where(where, 1 / spreads, 1.0))

    def scaled_alike(self, sketch: Sketch) -> str:
        """Windows lose their level, and keep their size."""
        return self.standardised(sketch, self.centred(sketch, self.window))

    def scaled_alone(self, sketch: Sketch) -> str:
        """The paper's way: each signal of each window has mean 0 and variance 1."""
        centred = self.centred(sketch, self.window)
        variances = sketch.node("MatMul", sketch.node("Mul", centred, centred), self.averaging(self.window))
        usual = sketch.values(variances, self.features[self.fitting]).mean(axis=0)
        floors = np.where(usual > 0, usual * LEAST_SPREAD**2, 1.0)
        spreads = sketch.pick(sketch.node("Sqrt", sketch.node("Add", variances, floors)), self.groups)
        scaled, others = sketch.node("Div", centred, spreads), self.groups == self.signals
        return self.standardised(sketch, scaled, others) if others.any() else scaled

    def bands(self, count: int) -> tuple[list[float], NDArray[np.intp]]:
        """The edges of equal-count bands of the baseline's error, and each window's band."""
        edges = np.quantile(self.errors[self.fitting], np.arange(1, count) / count)
        return edges.tolist(), np.searchsorted(edges, self.errors)
