import json

import numpy as np
import pytest

import workbench
from specs.errors import InputError
from tests.support.models import dense_model
from workbench.cli import main

SAME = [
    "true_label,pred_label,confidence\n0,0,0.9\n1,0,0.6\n1,1,0.8\n",
    "True Label;Predicted;Confidence\ncat;Cat;0,9\ndog;cat;0,6\ndog;dog;0,8\n",
    "label,predicted,confidence\nｃａｔ,cat,0.9\ne\u0301lan,cat,0.6\ne\u0301lan,\u00e9lan,0.8\n",
    "id,y_true,p0,p1\n7,0,0.9,0.1\n8,1,0.6,0.4\n9,1,0.2,0.8\n",
    "label,P(dog),P(cat)\ncat,0.1,0.9\ndog,0.4,0.6\ndog,0.8,0.2\n",
    "label,cat,dog\ncat,0.9,0.1\ndog,0.6,0.4\ndog,0.2,0.8\n",
    "label,0,1\n0,0.9,0.1\n1,0.6,0.4\n1,0.2,0.8\n",
    "target,prob_cat,prob_dog\n0,0.9,0.1\n1,0.6,0.4\n1,0.2,0.8\n",
    "label,prob_cat\ncat,0.9\ndog,0.6\ndog,0.2\n",
    "actual,score\nno,0.1\nyes,0.4\nyes,0.8\n",
    "label,prediction\nFALSE,0.1\nTRUE,0.4\nTRUE,0.8\n",
    "label,predicted,probability\n0,0,0.1\n1,0,0.4\n1,1,0.8\n",
    f"label,logit_0,logit_1\n0,{np.log(9)},0\n1,{np.log(1.5)},0\n1,0,{np.log(4)}\n",
]


@pytest.fixture
def evaluate(tmp_path, capsys):
    def run(text, *options):
        (tmp_path / "p.csv").write_text(text)
        status = main(["evaluate", str(tmp_path / "p.csv"), *options])
        return status, capsys.readouterr()

    return run


@pytest.mark.parametrize("text", SAME)
def test_usual_columns_are_found(evaluate, text):
    status, output = evaluate(text, "--json")
    values = json.loads(output.out)["values"]
    assert status == 0
    assert (values["accuracy"], values["ece"]) == pytest.approx((2 / 3, 0.3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,p0,p1\n0,0.5,0.5\n1,NaN,0.5\n", "line 3, column 'p0': the value is missing or NaN"),
        ("label,pred,confidence\n0,0,0.5\n1,1,\n", "line 3, column 'confidence': the value is missing"),
        ("label,p0,p1\n0,0.5,0.5\n1,0.5,0.49\n", "line 3: the probabilities sum to 0.99, not to 1"),
        ("label,p0,p1\n0,2.5,-1.5\n", "line 2: 2.5 is not a probability"),
        ("label,pred,confidence\n0,0,95\n", "line 2: 95 is not a probability"),
        ("label,p0,p1\n0,0.5,0.5\n2,0.5,0.5\n", "line 3, column 'label': unknown label '2'"),
        ("label,p_cat,p_dog\ncat,0.5,0.5\ndgo,0.5,0.5\n", "unknown label 'dgo'; did you mean 'dog'"),
        ("label,pred\n0,0\ncat,1\n", "line 3, column 'label': unknown label 'cat'"),
        ("label,pred\ncat,c\ndog,d\n", "column 'pred': unknown label 'c'"),
        ("lable,pred\n0,0\n", "no column of true labels"),
        ("label,confidence\n0,0.5\n", "no column of predictions"),
        ("label,score\ncat,0.2\ndog,0.7\n", "named as `positive`"),
        ("label,pred,score\n0,0,0.9\n1,1,0.7\n", "say which"),
        ("label,p0,p1\n", "empty"),
    ],
)
def test_bad_tables_exit_2_with_the_cause(evaluate, text, message):
    status, output = evaluate(text)
    assert status == 2 and message in output.err


def test_rounded_probabilities_are_accepted(evaluate):
    assert evaluate("label,p0,p1,p2\n0,0.33,0.33,0.33\n")[0] == 0


@pytest.mark.parametrize(("threshold", "status"), [(0.8, 0), (0.88, 3), (0.97, 1)])
def test_exit_status(evaluate, threshold, status):
    assert evaluate("label,pred\n" + "1,1\n" * 90 + "1,0\n" * 10, "--require", f"accuracy >= {threshold}")[0] == status


def test_bare_scores_with_their_labels_apart():
    scores = np.array([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    assert workbench.evaluate(scores, labels=np.array([0, 1, 1])).values["ece"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[np.nan, 1]], [0], "NaN"),
        ([[0.5, 0.6]], [0], "sum to 1.1"),
        ([[1, 0]], [2], "unknown label"),
        ([], [], "rows"),
    ],
)
def test_ece_alone_checks_its_input(scores, labels, message):
    with pytest.raises(InputError, match=message):
        workbench.calibration_error(scores, labels)


def test_rows_of_one_run_are_not_independent():
    data = {"label": np.ones(3000), "predicted": np.ones(3000), "Run": np.arange(3000) // 1000}
    assert workbench.evaluate(data, require="accuracy >= 0.9").outcome == "inconclusive"
    assert workbench.evaluate(data, require="accuracy >= 0.9", group="none").outcome == "holds"


def test_a_class_that_never_occurs_leaves_the_balanced_accuracy_open():
    data = {"label": np.ones(500), "probability": np.full(500, 0.9)}
    assert workbench.evaluate(data, require="balanced_accuracy >= 0.9").outcome == "inconclusive"


@pytest.mark.parametrize("figure", ["macro_f1", "roc_auc", "average_precision"])
def test_a_class_that_never_occurs_leaves_every_mean_over_classes_open(figure):
    def outcome(occurring):
        labels = np.arange(600) % occurring
        data = {"label": labels, "probabilities": 0.1 + 0.7 * np.eye(3)[labels]}
        return workbench.evaluate(data, require=f"{figure} >= 0.9", classes=["0", "1", "2"]).outcome

    assert (outcome(3), outcome(2)) == ("holds", "inconclusive")


def test_slices_show_what_the_average_hides():
    speed = np.linspace(0, 40, 4000)
    weather = np.where(np.arange(4000) % 20, "dry", "fog")
    data = {"label": np.ones(4000), "predicted": weather == "dry", "speed": speed, "weather": weather}

    def outcome(slices, **more):
        return workbench.evaluate(data, slices=slices, require_in_slices="accuracy >= 0.9", **more)

    assert outcome("speed").outcome == "holds"
    assert outcome("speed > 50").outcome == "inconclusive"
    assert outcome("weather", where="weather != fog").outcome == "holds"
    record = outcome(["weather", "speed"], require="accuracy >= 0.9")
    assert record.outcome == "violated" and record.reason.startswith("In 1 of 6 slices, such as weather = fog")


def on_model(settings, outputs="logits"):
    model = dense_model([(np.array([[-1.0, 0], [1, 0]]), np.zeros(2))])
    inputs = [{"name": "gap", "mean": 50, "std": 10}, "speed"]
    return workbench.check("evaluation", settings, models={"m": {"path": model, "inputs": inputs, "outputs": outputs}})


def test_a_model_is_run_in_the_engineers_units():
    gap = np.linspace(0, 100, 200)
    data = {"speed": gap[::-1], "class": gap > 50, "Gap": gap}
    record = on_model({"data": data, "require": "accuracy >= 0.95"})
    assert record.outcome == "holds" and record.values["accuracy"] == 1
    values = on_model({"data": data | {"a": 5 - gap / 10, "b": gap / 10 - 4}}, ["a", "b"]).values
    assert (values["mae.a"], values["bias.b"]) == pytest.approx((0, -1), abs=1e-5)


def test_overlap_with_the_training_data_blocks_a_pass():
    gap = np.linspace(0, 100, 200)
    data = {"gap": gap, "speed": gap, "label": gap > 50}
    settings = {"data": data, "training": {"gap": gap[:20].astype(np.float32), "speed": gap[:20]}}
    record = on_model(settings | {"require": "accuracy >= 0.95"})
    assert record.values["overlap"] == 0.1 and record.outcome == "inconclusive"
    assert on_model(settings | {"require": "accuracy >= 0.95 and overlap <= 10%"}).outcome == "holds"


def test_new_row_numbers_do_not_hide_an_overlap():
    gap = np.linspace(0, 100, 200)
    data = {"id": np.arange(200), "gap": gap, "label": gap > 50, "predicted": gap > 50}
    record = workbench.evaluate(data, require="accuracy >= 0.95", training={"id": 500 + np.arange(20), "gap": gap[:20]})
    assert (record.values["overlap"], record.outcome) == (0.1, "inconclusive")


def test_one_hot_labels():
    scores = np.array([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    assert workbench.evaluate({"y_true": np.eye(2)[[0, 1, 1]], "y_pred": scores}).values["ece"] == pytest.approx(0.3)


def test_three_exact_values_are_too_few():
    assert workbench.evaluate({"y": [1.5, 2, 3], "pred": [1.5, 2, 3]}, require="mae < 1").outcome == "inconclusive"


@pytest.mark.parametrize(
    ("figure", "message"), [("ace", "every class"), ("mae", "task: regression"), ("recall", "'recall.0'")]
)
def test_a_figure_that_these_predictions_lack_is_explained(figure, message):
    with pytest.raises(InputError, match=message):
        workbench.evaluate({"label": [0, 1, 2], "pred": [0, 1, 1]}, require=f"{figure} < 1")
