"""Fits the models and the monitor in workbench/examples/tour on simulated data.

python -m scripts.make_tour_models
"""

from pathlib import Path

import numpy as np
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from scipy.optimize import nnls
from sklearn.neural_network import MLPClassifier

import workbench
from scripts.perceptron import Layers, save_perceptron
from workbench.examples.tour import generate as tour

FOLDER = Path(tour.__file__).parent


def controller(random: np.random.Generator) -> Layers:
    """Imitates a stopping-distance rule. The signs of its weights make it brake more when nearer or faster."""
    states = random.uniform([0, 0], [200, 40], (40_000, 2))
    gap, closing = states.T
    demand = np.maximum(0, 0.3 + (closing**2 / 12 + closing + 12 - gap) / 15)
    states, demand = states[demand < 1.5], demand[demand < 1.5]
    slopes, offsets = random.uniform(1, 8, 400), random.uniform(-110, 30, 400)
    weights = np.array([-np.ones(400), slopes]) / 15
    weights, bias = weights * tour.STATE_STD[:, None], tour.STATE_MEAN @ weights + offsets / 15
    hidden = np.maximum(0, (states - tour.STATE_MEAN) / tour.STATE_STD @ weights + bias)
    mix = nnls(hidden, demand)[0]
    return [(weights[:, mix > 0], bias[mix > 0]), (mix[mix > 0, None], np.zeros(1))]


def detector() -> Layers:
    features, labels = tour.training_set()
    fitted = MLPClassifier((16, 16), random_state=0).fit((features - tour.FEATURE_MEAN) / tour.FEATURE_STD, labels)
    return list(zip(fitted.coefs_, fitted.intercepts_, strict=True))


def save_monitor(random: np.random.Generator) -> None:
    baseline, path = FOLDER / "controller.onnx", FOLDER / "monitor.zip"
    scaling = zip(("gap_m", "closing_mps"), tour.STATE_MEAN.tolist(), tour.STATE_STD.tolist(), strict=True)
    inputs = [{"name": name, "mean": mean, "std": std} for name, mean, std in scaling]
    design = {"baseline": baseline, "inputs": inputs, "window": 5}
    workbench.train_monitor(design, tour.approaches(60, baseline, random), path)
    workbench.calibrate_monitor(path, tour.approaches(200, baseline, random), alpha=0.01, span=5)


class Corners(CalibrationDataReader):
    """The domain's corners. Each of the controller's values is monotone, so none saturates between them."""

    def __init__(self) -> None:
        states = (np.array([[0, 0], [0, 40], [200, 0], [200, 40]]) - tour.STATE_MEAN) / tour.STATE_STD
        self._batches = iter([{"input": states.astype(np.float32)}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def save_quantised() -> None:
    """Unsigned weights, since onnxruntime's kernels for signed ones can saturate on some processors."""
    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    quantize_static(FOLDER / "controller.onnx", FOLDER / "compressed.onnx", Corners(), per_channel=True, **types)


def main() -> None:
    save_perceptron(FOLDER / "controller.onnx", controller(np.random.default_rng(0)), "Clip")
    save_quantised()
    save_perceptron(FOLDER / "detector.onnx", detector(), "Softmax")
    save_monitor(np.random.default_rng(2))


if __name__ == "__main__":
    main()
