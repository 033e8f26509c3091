"""Trains the controller in workbench/examples/pendulum on simulated data.

python -m scripts.train_pendulum_controller
"""

from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor

from scripts.perceptron import save_perceptron

FOLDER = Path(__file__).parents[1] / "workbench" / "examples" / "pendulum"
GRAVITY = 9.81  # m/s²
STIFFNESS, DAMPING = 9.0, 5.0  # of the linear response that the teacher makes of the pendulum
FULL_TORQUE = 12.0  # as an angular acceleration, in rad/s²


def main() -> None:
    states = np.random.default_rng(0).uniform([-1, -2], [1, 2], (20_000, 2))
    angle, rate = states.T
    teacher = -(GRAVITY * np.sin(angle) + STIFFNESS * angle + DAMPING * rate) / FULL_TORQUE
    student = MLPRegressor(hidden_layer_sizes=(16, 16), learning_rate_init=0.005, tol=1e-7, random_state=0)
    student.fit(states, teacher)
    save_perceptron(FOLDER / "controller.onnx", list(zip(student.coefs_, student.intercepts_, strict=True)))


if __name__ == "__main__":
    main()
