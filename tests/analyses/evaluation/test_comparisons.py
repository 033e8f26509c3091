import numpy as np
import pytest
from scipy import special, stats

import workbench
from analyses.evaluation.checks.comparison import paired_test
from specs.errors import InputError
from tests.support.models import dense_model


def decisions(rng, rows, recalls=(0.9, 0.6)):
    group, label = rng.integers(0, 2, (2, rows))
    return {
        "group": np.array(["a", "b"])[group],
        "label": label,
        "predicted": rng.random(rows) < np.where(label, np.array(recalls)[group], 0.2),
    }


def test_fairness_figures():
    data = {"sex": list("ffffmmmm"), "label": [1, 1, 0, 0, 1, 1, 1, 0], "predicted": [1, 0, 0, 0, 1, 1, 1, 1]}
    record = workbench.fairness(data, "Sex", require="disparate_impact_ratio >= 0.8")
    expected = {
        "demographic_parity_difference": 0.75,
        "disparate_impact_ratio": 0.25,
        "equal_opportunity_difference": 0.5,
        "equalized_odds_difference": 1,
        "predictive_parity_difference": 0.25,
        "accuracy_difference": 0,
    }
    assert {name: record.values[name] for name in expected} == pytest.approx(expected)
    assert record.outcome == "inconclusive"
    assert [series.y for series in record.plots[0].series[1:]] == [[0.8, 1]]
    plots = workbench.fairness(data, "Sex", require="equalized_odds_difference <= 0.25").plots
    assert [[series.y for series in plot.series[1:]] for plot in plots] == [[], [[0.5, 0.75]], [[0, 0.25]], [], []]


@pytest.mark.parametrize(("recalls", "gap", "ratio"), [((0.9, 0.6), 0.3, 0.4 / 0.55), ((0.8, 0.8), 0, 1)])
def test_fairness_intervals_cover(recalls, gap, ratio):
    rng = np.random.default_rng(0)
    found = [workbench.fairness(decisions(rng, 300, recalls), "group").intervals for _ in range(100)]
    for name, truth in (("equalized_odds_difference", gap), ("disparate_impact_ratio", ratio)):
        assert np.mean([ends[name][0] <= truth <= ends[name][1] for ends in found]) >= 0.9


def test_fairness_is_decided_on_enough_rows():
    rng, require = np.random.default_rng(0), "equalized_odds_difference <= 0.1"
    assert workbench.fairness(decisions(rng, 5000), "group", require=require).outcome == "violated"
    assert workbench.fairness(decisions(rng, 5000, (0.8, 0.8)), "group", require=require).outcome == "holds"


def test_paired_comparison_is_mcnemars():
    ours, theirs = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [150, 25, 10, 15], axis=1)
    label = np.ones(200)
    records = [
        workbench.comparison({"label": label, "predicted": ours}, {"label": label, "predicted": theirs}),
        workbench.check(
            "comparison",
            {"data": {"label": label, "new": ours, "old": theirs}, "predicted": "new", "baseline_predicted": "old"},
        ),
    ]
    for record in records:
        assert record.values["accuracy_gain"] == pytest.approx(0.075)
        assert record.values["p_value"] == pytest.approx(stats.binomtest(10, 35).pvalue)


def test_rows_that_are_not_paired_are_refused():
    with pytest.raises(InputError, match="row 2: the true label differs"):
        workbench.comparison({"label": [0, 1], "predicted": [0, 1]}, {"label": [0, 0], "predicted": [0, 1]})


@pytest.mark.parametrize("runs", [12, 400])
def test_the_sign_flip_test_keeps_its_level(runs):
    rng, groups = np.random.default_rng(0), np.arange(runs).repeat(5)
    p_values = [paired_test(rng.normal(size=runs)[groups], groups, False, 0)[0] for _ in range(300)]
    assert 0.02 <= np.mean(np.array(p_values) <= 0.05) <= 0.08


def test_two_models_are_compared_on_data():
    x = np.linspace(-1, 1, 400)
    models = {
        name: {"path": dense_model([([[slope]], [0])]), "inputs": "x", "outputs": "y"}
        for name, slope in (("new", 2.1), ("old", 3))
    }
    settings = {"model": "new", "baseline": "old", "data": {"x": x, "y": 2 * x}, "require": "mae_gain > 0.4"}
    record = workbench.check("comparison", settings, models=models)
    assert record.outcome == "holds" and record.values["mae_gain"] == pytest.approx(0.9 * np.abs(x).mean(), rel=1e-5)


def test_spread_over_folds():
    hits = np.concatenate([np.arange(1000) < count for count in (900, 800, 850)])
    data = {"label": np.ones(3000), "predicted": hits, "fold": np.arange(3000) // 1000}
    record = workbench.cross_validation(data, require="accuracy >= 0.8 and lowest.accuracy >= 0.8")
    assert (record.values["accuracy"], record.values["sd.accuracy"]) == pytest.approx((0.85, 0.05))
    assert record.intervals["accuracy"][0] == pytest.approx(
        0.85 - stats.t.ppf(0.975, 2) * 0.05 * (1 / 3 + 1 / 2) ** 0.5
    )
    assert record.outcome == "inconclusive"
    with pytest.raises(InputError, match="several folds"):
        workbench.cross_validation(data | {"run": np.arange(3000) % 7})


def test_tokens_as_rows_and_as_arrays():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(300, 6, 9))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
    labels[::2, 4:] = -100
    scores, real = special.softmax(logits, axis=2), labels >= 0
    rows = {"sequence": np.arange(300).repeat(6), "label": labels.ravel(), "predicted": scores.argmax(axis=2).ravel()}
    arrays = workbench.token_calibration({"labels": labels, "logits": logits})
    listed = workbench.token_calibration(rows | {"logprob": np.log(scores.max(axis=2)).ravel()})
    for record in (arrays, listed):
        assert record.values["ece"] == pytest.approx(workbench.calibration_error(scores[real], labels[real]))
        assert record.values["sequence_accuracy"] == ((scores.argmax(axis=2) == labels) | ~real).all(axis=1).mean()
        assert (record.values["n"], record.values["groups"]) == (1500, 300)
    assert arrays.values["perplexity"] == pytest.approx(1 / stats.gmean(scores[real][np.arange(1500), labels[real]]))
    with pytest.raises(InputError, match="row 1: at position 4, unknown label -100"):
        workbench.token_calibration({"labels": labels, "logits": logits}, padding=-1)


def test_resources_see_the_weights_and_admit_too_few_runs():
    model = dense_model([(np.random.default_rng(0).random((1000, 2000)), np.zeros(1000))])
    record = workbench.resources(model, runs=50, require="latency_p99_ms <= 1e9")
    assert record.outcome == "inconclusive" and record.values["n"] == 50
    assert record.values["model_mb"] == pytest.approx(8, abs=0.1) and record.values["memory_mb"] > 7
    assert 0 < record.values["latency_ms"] <= record.values["latency_max_ms"]
