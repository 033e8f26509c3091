"""Trains the two controllers in workbench/examples/braking on simulated data.

python -m scripts.train_braking_controller
"""

from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor

from encoders.network import Floats
from scripts.perceptron import Layers, save_perceptron

FOLDER = Path(__file__).parents[1] / "workbench" / "examples" / "braking"
MEAN, STD = np.array([30.0, 10.0]), np.array([30.0, 10.0])  # of the gap and the closing speed, as the plan declares
FULL_BRAKING, PLANNED_BRAKING = 8.0, 4.0  # m/s²
STANDSTILL_GAP = 5.0  # m


def teacher(states: Floats) -> Floats:
    """The share of full braking that tracks the speed from which the planned braking stops the car in time."""
    gap, closing = states.T
    allowed = np.sqrt(2 * PLANNED_BRAKING * np.maximum(gap - STANDSTILL_GAP, 0))
    return np.clip(PLANNED_BRAKING / FULL_BRAKING + 0.25 * (closing - allowed), -0.25, 1.25)


def train(strongest: float) -> Layers:
    states = np.random.default_rng(0).uniform([0, 0], [60, 20], (20_000, 2))
    student = MLPRegressor(hidden_layer_sizes=(12, 12), learning_rate_init=0.005, tol=1e-6, random_state=0)
    student.fit((states - MEAN) / STD, np.minimum(teacher(states), strongest))
    return list(zip(student.coefs_, student.intercepts_, strict=True))


def main() -> None:
    save_perceptron(FOLDER / "controller.onnx", train(strongest=1.25))
    save_perceptron(FOLDER / "weakened.onnx", train(strongest=0.4))


if __name__ == "__main__":
    main()
