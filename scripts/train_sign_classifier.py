"""Trains the classifier in workbench/examples/vision on simulated photographs, none of them hazy.

python -m scripts.train_sign_classifier
"""

from pathlib import Path

import numpy as np
from PIL.Image import Resampling
from sklearn.neural_network import MLPClassifier

from scripts.perceptron import save_perceptron
from workbench.examples.vision.generate import SIGNS, photograph

FOLDER = Path(__file__).parents[1] / "workbench" / "examples" / "vision"
SIDE, MEAN, STD = 24, 0.5, 0.25  # as the plan declares them


def main() -> None:
    random, labels = np.random.default_rng(0), np.arange(2000) % len(SIGNS)
    pictures = [photograph(SIGNS[label], random).resize((SIDE, SIDE), Resampling.BILINEAR) for label in labels]
    rows = (np.reshape(pictures, (len(labels), -1)) / 255 - MEAN) / STD
    network = MLPClassifier(hidden_layer_sizes=(16, 16), alpha=1, random_state=0).fit(rows, labels)
    save_perceptron(FOLDER / "signs.onnx", list(zip(network.coefs_, network.intercepts_, strict=True)))


if __name__ == "__main__":
    main()
