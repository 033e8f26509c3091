"""Simulates loan applications, boosts monotone trees on them, and exports the pipeline as skl2onnx would."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from pyarrow import array, csv, table
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

from encoders.network import Floats
from workbench.examples.linear import Columns

DIRECTIONS = {"income": -1, "debt_ratio": 1, "years_employed": -1, "late_payments": 1}  # of the risk
CATEGORIES = {"housing": ["own", "mortgage", "rent"], "channel": ["branch", "web"], "gender": ["female", "male"]}
PROTECTED = "gender"
USUAL_INCOME = 45.0  # thousands a year: stands in for a missing one
TREES, DEPTH, LEARNING_RATE = 60, 3, 0.8


def applications(count: int, random: np.random.Generator) -> Columns:
    """Neither gender nor channel has a part in the true risk. One income in twenty is not stated."""
    income = random.lognormal(np.log(USUAL_INCOME), 0.45, count).clip(10, 200).round(1)
    debt, years = random.beta(2, 4, count).round(3), random.gamma(2, 4, count).clip(0, 40).round(1)
    late = random.poisson(0.4 + 1.5 * debt).clip(0, 6)
    texts = {name: random.choice(values, count) for name, values in CATEGORIES.items()}
    risk = -2.4 - 1.1 * np.log(income / USUAL_INCOME) + 3.2 * debt - 0.07 * years + 0.55 * late
    risk += 0.5 * (texts["housing"] == "rent") - 0.4 * (texts["housing"] == "own")
    stated = np.where(random.random(count) < 0.05, np.nan, income)
    numbers = dict(zip(DIRECTIONS, (stated, debt, years, late), strict=True))
    return numbers | texts | {"default": np.where(random.random(count) < expit(risk), 1, 0)}


def _features(data: Columns) -> Floats:
    """What the exported graph gives its trees. The protected columns are blank, so that no tree splits on them."""
    numbers = [np.nan_to_num(data[name], nan=USUAL_INCOME) for name in DIRECTIONS]
    one_hot = [(data[name] == value) & (name != PROTECTED) for name, values in CATEGORIES.items() for value in values]
    return np.column_stack([*numbers, *one_hot])


def _boost(features: Floats, defaults: Floats) -> tuple[float, list[Any]]:
    """Gradient boosting of the log loss. A sum of trees that are each monotone is monotone."""
    constraints = [*DIRECTIONS.values(), *[0] * (features.shape[1] - len(DIRECTIONS))]
    base = float(np.log(defaults.mean() / (1 - defaults.mean())))
    logits, trees = np.full(len(defaults), base), []
    for seed in range(TREES):
        tree = DecisionTreeRegressor(max_depth=DEPTH, min_samples_leaf=50, monotonic_cst=constraints, random_state=seed)
        logits += LEARNING_RATE * tree.fit(features, defaults - expit(logits)).predict(features)
        trees.append(tree.tree_)
    return base, trees


def _ensemble(base: float, trees: Sequence[Any]) -> onnx.NodeProto:
    lists: dict[str, list[Any]] = defaultdict(list)
    for number, tree in enumerate(trees):
        for node, (left, right) in enumerate(zip(tree.children_left, tree.children_right, strict=True)):
            entry: dict[str, Any] = {
                "nodes_treeids": number,
                "nodes_nodeids": node,
                "nodes_modes": "BRANCH_LEQ" if left > 0 else "LEAF",
            }
            entry |= {"nodes_featureids": max(tree.feature[node], 0), "nodes_values": float(tree.threshold[node])}
            entry |= {"nodes_truenodeids": max(left, 0), "nodes_falsenodeids": max(right, 0)}
            if left < 0:
                entry |= {"class_treeids": number, "class_nodeids": node, "class_ids": 0}
                entry["class_weights"] = LEARNING_RATE * tree.value[node].item()
            for key, value in entry.items():
                lists[key].append(value)
    settings = {"base_values": [base], "classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", **lists}
    return _ml_node("TreeEnsembleClassifier", "features", ["label", "probabilities"], **settings)


def _ml_node(operator: str, source: str, results: list[str], **settings: Any) -> onnx.NodeProto:
    return helper.make_node(operator, [source], results, domain="ai.onnx.ml", **settings)


def _pipeline(ensemble: onnx.NodeProto) -> onnx.ModelProto:
    nodes = [
        _ml_node("Imputer", "income", ["known"], imputed_value_floats=[USUAL_INCOME], replaced_value_float=np.nan),
        helper.make_node("Cast", ["late_payments"], ["late"], to=TensorProto.FLOAT),
    ]
    for name, values in CATEGORIES.items():
        nodes.append(_ml_node("OneHotEncoder", name, [f"{name} encoded"], cats_strings=values))
        nodes.append(helper.make_node("Flatten", [f"{name} encoded"], [f"{name} columns"]))
    parts = ["known", "debt_ratio", "years_employed", "late", *(f"{name} columns" for name in CATEGORIES)]
    nodes += [helper.make_node("Concat", parts, ["features"], axis=1), ensemble]
    types = dict.fromkeys(DIRECTIONS, TensorProto.FLOAT) | dict.fromkeys(CATEGORIES, TensorProto.STRING)
    types["late_payments"] = TensorProto.INT64
    inputs = [helper.make_tensor_value_info(name, kind, ["rows", 1]) for name, kind in types.items()]
    label = helper.make_tensor_value_info("label", TensorProto.INT64, ["rows"])
    scores = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", 2])
    versions = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    graph = helper.make_graph(nodes, "credit risk", inputs, [label, scores])
    return helper.make_model(graph, opset_imports=versions, ir_version=8)


def generate(folder: Path) -> None:
    random = np.random.default_rng(1)
    training, test = applications(20_000, random), applications(8000, random)
    onnx.save(_pipeline(_ensemble(*_boost(_features(training), training["default"]))), folder / "risk.onnx")
    csv.write_csv(table({name: array(values, from_pandas=True) for name, values in test.items()}), folder / "test.csv")
