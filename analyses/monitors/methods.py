"""The ways to learn a detector. Each fits scikit-learn models, and writes them into a sketch."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

from analyses.monitors.design import Output
from analyses.monitors.examples import Examples
from analyses.monitors.export import FEATURES, Sketch
from encoders.network import Floats
from specs.errors import InputError

EPOCHS, PAPER_EPOCHS = 40, 200
WIDTH = 32
LEARNING_RATE = 0.003
FEWEST_STEPS = 2000  # of the optimiser, however short the logs are
BATCH = 200
WORTHWHILE = 0.97  # a larger forecaster must cut the held-out error to this share
TAIL = 0.99
LEAST_ERROR = 1e-3  # of a standardised feature


@dataclass(frozen=True)
class Effort:
    seed: int
    epochs: int | None
    bands: int


@dataclass
class Learnt:
    gives: Output
    estimator: Any
    inputs: str  # the tensor that the estimator reads
    reconstructed: list[int] = field(default_factory=list)
    edges: list[float] = field(default_factory=list)


def forecaster(sketch: Sketch, examples: Examples, effort: Effort) -> Learnt:
    """Predicts the newest sample, and scores the miss against what the context makes likely."""
    if examples.window < 2:
        raise InputError("a forecaster needs a `window` of at least 2 samples")
    newest, context = (examples.window - 1) * examples.signals, examples.window * examples.signals
    tensors = context + examples.context
    # The baseline's tensors have seen the newest sample, so they are forecast with it.
    targets = [*range(newest, context), *range(tensors, examples.width)]
    scaled = examples.standardised(sketch, examples.centred(sketch, examples.window - 1))
    known = sketch.pick(scaled, [*range(newest), *range(context, tensors)])
    levels = examples.standardised(sketch, sketch.pick(FEATURES, range(newest - examples.signals, newest)))
    wanted = sketch.pick(scaled, targets)
    inputs, estimator = _best_forecast(sketch, examples, effort, [known, levels], wanted)
    layers = (
        ([np.atleast_2d(estimator.coef_).T], [np.atleast_1d(estimator.intercept_)])
        if isinstance(estimator, Ridge)
        else (estimator.coefs_, estimator.intercepts_)
    )
    misses = _in_usual_errors(sketch, examples, sketch.node("Sub", wanted, sketch.dense(inputs, *layers)))
    if examples.context:
        columns = examples.context // examples.window
        means = np.tile(np.eye(columns), (examples.window, 1)) / examples.window
        # The mean sees through a noisy context, and the newest sample follows one that jumps.
        summary = np.hstack([means, np.eye(examples.context)[:, -columns:]])
        conditions = sketch.node("MatMul", sketch.pick(scaled, range(context, tensors)), summary)
        misses = sketch.node("Div", misses, _large_miss(sketch, examples, conditions, misses))
    sketch.root_mean_square(misses, len(targets))
    return Learnt("reconstruction", estimator, inputs, targets)


def _large_miss(sketch: Sketch, examples: Examples, conditions: str, misses: str) -> str:
    """A high quantile of the miss, linear in the conditions. Thresholds lie in the tail, which the mean misjudges."""
    rows, errors = _fitting(examples, *(sketch.values(each, examples.features) for each in (conditions, misses)))
    sizes = np.sqrt(np.square(errors.reshape(len(rows), -1)).mean(axis=1)) + LEAST_ERROR
    design, floor = np.column_stack([np.ones(len(rows)), rows]), float(np.median(sizes))

    def pinball(line: Floats) -> tuple[float, Floats]:
        """Of logarithms, so that quiet conditions count as much as noisy ones."""
        fitted = np.maximum(design @ line, floor)
        rest = np.log(sizes / fitted)
        slopes = TAIL - (rest < 0)
        return float(slopes @ rest), -(slopes * (fitted > floor) / fitted) @ design

    line = minimize(pinball, np.quantile(sizes, TAIL) * np.eye(design.shape[1])[0], jac=True, method="L-BFGS-B").x
    return sketch.node(
        "Add", sketch.node("Relu", sketch.dense(conditions, [line[1:, None]], [line[:1] - floor])), floor
    )


def _best_forecast(
    sketch: Sketch, examples: Examples, effort: Effort, sources: list[str], wanted: str
) -> tuple[str, Any]:
    """Linear or not, and with the signals' levels or without: the simplest that does well on the held-out runs."""
    targets, held_out = sketch.values(wanted, examples.features), ~examples.fitting
    best: tuple[float, str, Any] = np.inf, "", None
    for inputs in (sources[0], sketch.node("Concat", *sources, axis=1)):
        rows = sketch.values(inputs, examples.features)
        for estimator in (Ridge(), MLPRegressor(hidden_layer_sizes=[WIDTH], **_options(examples, effort))):
            estimator.fit(*_fitting(examples, rows, targets))
            error = np.abs(estimator.predict(rows[held_out]).reshape(-1, targets.shape[1]) - targets[held_out]).mean()
            if error < WORTHWHILE * best[0]:
                best = error, inputs, estimator
    return best[1:]


def autoencoder(sketch: Sketch, examples: Examples, effort: Effort) -> Learnt:
    scaled = examples.scaled_alike(sketch)
    rows = sketch.values(scaled, examples.features)
    widths = [WIDTH, min(max(examples.width // 3, 1), WIDTH // 2), WIDTH]
    estimator = MLPRegressor(hidden_layer_sizes=widths, activation="tanh", **_options(examples, effort))
    estimator.fit(*_fitting(examples, rows, rows))
    rebuilt = sketch.dense(scaled, estimator.coefs_, estimator.intercepts_, estimator.activation)
    sketch.root_mean_square(_in_usual_errors(sketch, examples, sketch.node("Sub", scaled, rebuilt)), examples.width)
    return Learnt("reconstruction", estimator, scaled, list(range(examples.width)))


def classifier(sketch: Sketch, examples: Examples, effort: Effort) -> Learnt:
    scaled, (edges, labels) = examples.scaled_alike(sketch), _bands(examples, effort.bands)
    estimator = MLPClassifier(hidden_layer_sizes=[WIDTH], **_options(examples, effort))
    estimator.fit(*_fitting(examples, sketch.values(scaled, examples.features), labels))
    return _classified(sketch, estimator, scaled, edges)


def paper_classifier(bands: int, batch: int) -> Callable[[Sketch, Examples, Effort], Learnt]:
    def learn(sketch: Sketch, examples: Examples, effort: Effort) -> Learnt:
        scaled, (edges, labels) = examples.scaled_alone(sketch), _bands(examples, bands)
        blank = MLPClassifier([40], "logistic", alpha=0, batch_size=batch, random_state=_shuffling(effort))
        rows = sketch.values(scaled, examples.features)
        return _classified(
            sketch, _curriculum(blank, examples, rows, labels, effort, classes=range(bands)), scaled, edges
        )

    return learn


def paper_autoencoder(sketch: Sketch, examples: Examples, effort: Effort) -> Learnt:
    scaled = examples.scaled_alone(sketch)
    rows = sketch.values(scaled, examples.features)
    reachable = rows.clip(0, 1)  # by a sigmoid
    blank = MLPRegressor(hidden_layer_sizes=[6], alpha=0, batch_size=16, random_state=_shuffling(effort))
    first = np.flatnonzero(examples.fitting)[:1]
    # With this output, scikit-learn's gradient is that of the cross-entropy. It can be set only once there are weights.
    blank.partial_fit(rows[first], reachable[first]).out_activation_ = "logistic"
    estimator = _curriculum(blank, examples, rows, reachable, effort)
    rebuilt = sketch.node("Sigmoid", sketch.dense(scaled, estimator.coefs_, estimator.intercepts_))
    sketch.root_mean_square(sketch.node("Sub", scaled, rebuilt), examples.width)
    return Learnt("reconstruction", estimator, scaled, list(range(examples.width)))


def _curriculum(
    estimator: Any, examples: Examples, rows: Floats, targets: np.ndarray, effort: Effort, **options: Any
) -> Any:
    """Run by run, from the baseline's worst to its best. Each starts from the best epoch of the one before."""
    members = [np.flatnonzero(examples.runs == run) for run in np.unique(examples.runs[examples.fitting])]
    for run in sorted(members, key=lambda run: -examples.errors[run].mean()):
        learning, judging = train_test_split(run, train_size=0.75, random_state=1) if len(run) > 1 else (run, run)
        best, highest = estimator, -np.inf
        for _ in range(effort.epochs or PAPER_EPOCHS):
            predicted = estimator.partial_fit(rows[learning], targets[learning], **options).predict(rows[judging])
            wrong = predicted != targets[judging] if targets.ndim == 1 else np.square(predicted - targets[judging])
            if -wrong.mean() > highest:
                best, highest = deepcopy(estimator), -wrong.mean()
        estimator = best
    return estimator


def _classified(sketch: Sketch, estimator: MLPClassifier, scaled: str, edges: list[float]) -> Learnt:
    weights, biases = list(estimator.coefs_), list(estimator.intercepts_)
    if len(edges) == 1:  # scikit-learn's one logistic unit, as the same function with two softmax units
        weights[-1], biases[-1] = weights[-1] * [-0.5, 0.5], biases[-1] * [-0.5, 0.5]
    logits = sketch.dense(scaled, weights, biases, estimator.activation)
    sketch.expected_band(sketch.node("Softmax", logits), len(edges) + 1)
    return Learnt("probabilities", estimator, scaled, edges=edges)


def _bands(examples: Examples, count: int) -> tuple[list[float], np.ndarray]:
    edges, labels = examples.bands(count)
    if len(np.unique(labels[examples.fitting])) < count:
        raise InputError(f"the baseline's error takes too few values for {count} bands")
    return edges, labels


def _in_usual_errors(sketch: Sketch, examples: Examples, errors: str) -> str:
    usual = np.abs(sketch.values(errors, examples.features[examples.fitting])).mean(axis=0)
    return sketch.node("Mul", errors, 1 / np.maximum(usual, LEAST_ERROR))


def _fitting(examples: Examples, rows: Floats, targets: np.ndarray) -> tuple[Floats, np.ndarray]:
    single = targets.ndim == 2 and targets.shape[1] == 1
    return rows[examples.fitting], (targets[:, 0] if single else targets)[examples.fitting]


def _options(examples: Examples, effort: Effort) -> dict[str, Any]:
    batches = -(-int(examples.fitting.sum()) // BATCH)
    epochs = effort.epochs or max(EPOCHS, FEWEST_STEPS // batches)
    return {"max_iter": epochs, "learning_rate_init": LEARNING_RATE, "random_state": effort.seed}


def _shuffling(effort: Effort) -> np.random.RandomState:
    """A seed alone would give each epoch the same order."""
    return np.random.RandomState(effort.seed)


METHODS: dict[str, Callable[[Sketch, Examples, Effort], Learnt]] = {
    "forecaster": forecaster,
    "autoencoder": autoencoder,
    "classifier": classifier,
    "paper-2": paper_classifier(bands=2, batch=16),
    "paper-10": paper_classifier(bands=10, batch=32),
    "paper-autoencoder": paper_autoencoder,
}
