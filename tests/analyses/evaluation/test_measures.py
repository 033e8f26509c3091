import numpy as np
import pytest
from scipy import special, stats
from sklearn import calibration, metrics

import workbench
from specs.errors import InputError


def classifier(rng, rows, classes, sharpness=1.0, decimals=None):
    """Labels drawn from true probabilities, and stated ones that are too sure if `sharpness` is above 1."""
    logits = 2 * rng.normal(size=(rows, classes)) + np.linspace(0, 1.5, classes)
    logits = logits if decimals is None else logits.round(decimals)
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return {"label": labels, "probabilities": special.softmax(sharpness * logits, axis=1)}


@pytest.mark.parametrize(
    ("p", "y", "bins", "expected"),
    [
        (
            [0.25, 0.5, 0.5, 0.625, 0.75, 0.875, 1, 1],
            [0, 1, 1, 0, 1, 1, 1, 0],
            4,
            {"ece_positive": 0.3125, "mce_positive": 0.5},
        ),
        ([0.95, 1], [1, 0], 10, {"ece": 0.475, "mce": 0.475}),
        ([0.25, 0.75], [1, 1], 10, {"ece_positive": 0.5, "ece": 0.25}),
        ([0.5] * 40, [1] * 40, 15, {"ace": 0.5}),
        ([0.28, 0.27], [1, 0], 25, {"ece_positive": 0.225}),
        (
            [0.1] * 1000,
            [0] * 905 + [1] * 95,
            15,
            {"pcc": 0.82805, "majority_baseline": 0.905, "balanced_accuracy": 0.5},
        ),
    ],
)
def test_worked_examples(p, y, bins, expected):
    values = workbench.evaluate({"label": y, "probability": p}, bins=bins).values
    assert {name: values[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("classes", "decimals"), [(2, None), (2, 0), (5, None), (5, 0), (70, None)])
def test_agreement_with_scikit_learn(classes, decimals):
    data = classifier(np.random.default_rng(classes), 3000, classes, 1.5, decimals)
    y, p = data.values()
    said, scores = p.argmax(axis=1), p[:, 1] if classes == 2 else p
    record = workbench.evaluate(data, within=1, require="recall.1 > 0 and precision.0 > 0 and f1.1 > 0")
    expected = {
        "accuracy": metrics.accuracy_score(y, said),
        "accuracy_within_1": np.mean(abs(y - said) <= 1),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, said),
        "macro_f1": metrics.f1_score(y, said, average="macro"),
        "recall.1": metrics.recall_score(y, said, average=None)[1],
        "precision.0": metrics.precision_score(y, said, average=None)[0],
        "f1.1": metrics.f1_score(y, said, average=None)[1],
        "brier": metrics.brier_score_loss(y, scores),
        "log_loss": metrics.log_loss(y, p),
        "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(y, scores),
        "ece": workbench.calibration_error(p, y),
    }
    assert {name: record.values[name] for name in expected} == pytest.approx(expected)
    if classes < 30:
        assert record.details["confusion_matrix"]["counts"] == metrics.confusion_matrix(y, said).tolist()


def test_calibration_errors_follow_from_scikit_learns_curves():
    data = classifier(np.random.default_rng(0), 1500, 4, 2)
    y, p = data.values()

    def gaps(events, scores, strategy="uniform"):
        return np.abs(np.subtract(*calibration.calibration_curve(events, scores, n_bins=15, strategy=strategy)))

    def weighted(events, scores):
        counts = np.histogram(scores, 15, (0, 1))[0]
        return np.average(gaps(events, scores), weights=counts[counts > 0])

    values = workbench.evaluate(data).values
    assert values["ece"] == pytest.approx(weighted(p.argmax(axis=1) == y, p.max(axis=1)))
    assert values["mce"] == pytest.approx(gaps(p.argmax(axis=1) == y, p.max(axis=1)).max())
    assert values["sce"] == pytest.approx(np.mean([weighted(y == at, p[:, at]) for at in range(4)]))
    assert values["ace"] == pytest.approx(np.mean([gaps(y == at, p[:, at], "quantile").mean() for at in range(4)]))


def test_the_order_of_rows_does_not_matter():
    data = classifier(np.random.default_rng(0), 500, 3, decimals=0)
    backwards = {name: column[::-1] for name, column in data.items()}
    assert workbench.evaluate(backwards).values == pytest.approx(workbench.evaluate(data).values)


def test_the_chance_test_is_the_binomial_one():
    values = workbench.evaluate({"label": [0] * 30 + [1] * 10, "predicted": [0] * 40}).values
    assert values["pcc_p_value"] == pytest.approx(stats.binomtest(30, 40, 0.625, alternative="greater").pvalue)


def test_regression_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=300)
    predicted = truth + rng.laplace(0.1, 0.3, 300)
    record = workbench.evaluate({"y_true": truth, "y_pred": predicted}, tolerance=0.5, require="max_error <= 100")
    expected = {
        "mae": metrics.mean_absolute_error(truth, predicted),
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
        "max_error": metrics.max_error(truth, predicted),
        "within_tolerance": np.mean(abs(truth - predicted) <= 0.5),
    }
    assert {name: record.values[name] for name in expected} == pytest.approx(expected)
    assert record.outcome == "inconclusive"


def test_the_noise_floor_is_what_a_calibrated_model_shows():
    rng = np.random.default_rng(0)
    records = [workbench.evaluate(classifier(rng, 300, 3), require="ece <= 0.001") for _ in range(40)]
    seen, floor = (np.mean([record.values[name] for record in records]) for name in ("ece", "ece_noise_floor"))
    assert seen == pytest.approx(floor, rel=0.1)
    assert {record.outcome for record in records} == {"inconclusive"}


def test_a_few_sure_and_right_answers_prove_little():
    record = workbench.evaluate(
        {"label": [1] * 30, "predicted": [1] * 30, "confidence": [1.0] * 30}, require="ece <= 0.05"
    )
    assert record.values["ece"] == 0 and record.outcome == "inconclusive"


def runs_of(rng, rows):
    """Runs of ten rows that repeat one draw."""
    data = {name: column.repeat(10, axis=0) for name, column in classifier(rng, rows // 10, 3, 2).items()}
    return data | {"run": np.arange(rows) // 10}


def regression(rng, rows):
    truth = rng.normal(size=rows)
    return {"target": truth, "predicted": truth + rng.laplace(0.1, 0.3, rows)}


@pytest.mark.parametrize(
    ("draw", "rows"),
    [
        (lambda rng, rows: classifier(rng, rows, 2), 100),
        (lambda rng, rows: classifier(rng, rows, 3, 2), 1000),
        (runs_of, 800),
        (regression, 150),
    ],
    ids=["calibrated", "too sure", "runs", "regression"],
)
def test_every_interval_covers_the_value_of_the_population(draw, rows):
    rng = np.random.default_rng(1)
    population = workbench.evaluate(draw(rng, 300_000), group="none")
    records = [workbench.evaluate(draw(rng, rows)) for _ in range(100)]
    for name in population.intervals.keys() - {"max_error"}:
        covered = [
            low <= population.values[name] <= high for low, high in (record.intervals[name] for record in records)
        ]
        assert np.mean(covered) >= 0.9, name


def test_ece_alone_over_many_blocks():
    data = classifier(np.random.default_rng(0), 80_000, 3, 2)
    y, p = data.values()
    assert workbench.calibration_error(p, y) == pytest.approx(workbench.evaluate(data).values["ece"])
    p[70_000, 1] = np.nan
    with pytest.raises(InputError, match="row 70001: a score is NaN"):
        workbench.calibration_error(p, y)
