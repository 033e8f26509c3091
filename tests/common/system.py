"""A small simulated system with one requirement of every kind, each of which it meets until faults are planted."""

import json
from dataclasses import dataclass

import numpy as np
import yaml
from onnx import TensorProto, helper

from analyses.monitors import storage
from encoders.model import load_model
from tests.support.conformance import SPRING, as_csv, spring_run, stacked
from tests.support.images import save
from tests.support.models import graph_model
from tests.support.monitors import SMOOTHER, deviation_monitor, level_runs
from workbench import target_vectors

CLASSES = ["clear", "alarm"]
MODELS = {
    "sensor": {"path": "sensor.onnx", "inputs": ["a", "b"], "outputs": ["y"]},
    "earlier": {"path": "earlier.onnx", "inputs": ["a", "b"], "outputs": ["y"]},
    "detector": {"path": "detector.onnx", "inputs": ["a", "b"], "outputs": "probabilities", "classes": CLASSES},
    "lamp": {"path": "lamp.onnx", "outputs": "logits", "image": {"max_pixel": 1}},
    "smoother": {"path": "smoother.onnx"},
}
SENSOR, DETECTOR = {"model": "sensor"}, {"model": "detector"}
LABELLED = DETECTOR | {"data": "rows.csv", "label": "label"}
WATCHED = {"model": "smoother", "monitor": "monitor.zip", "runs": "levels.csv"}
LOOP = SENSOR | {"next": {"a": "0.5*a + 0.1*y + 0.1", "b": "b"}}
REQUIREMENTS = {
    "property": SENSOR | {"given": "a >= 0.8 and b <= 0.2", "then": "y >= 2"},
    "range": SENSOR | {"at_least": -0.5},
    "vnnlib": SENSOR | {"spec": "spec.vnnlib"},
    "stability": SENSOR | {"radius": 0.01, "tolerance": 0.1},
    "monotonic": SENSOR | {"increasing_in": "a"},
    "equivalence": SENSOR | {"reference": "earlier", "tolerance": 0.1},
    "target": {"model": "earlier", "results": "target.csv", "vectors": 20},
    "closed_loop": LOOP | {"initial": {"a": [0.5, 1], "b": [0, 1]}, "safe": "a >= 0.2", "steps": 2},
    "abstract_interpretation": SENSOR,
    "robustness": LABELLED | {"radius": 0.01, "sample": 40, "at_least": 0.85, "search_up_to": 0},
    "camera": {"model": "lamp", "data": "lamps.npy", "haze": 0.2, "rotation": 5, "trials": 20},
    "noise_tolerance": SENSOR | {"data": "rows.csv", "threshold": 0, "sample": 10, "at_least": 0.3},
    "counterfactual": DETECTOR | {"point": {"a": 0.9, "b": 0.55}, "at_least": 0.2},
    "independence": DETECTOR | {"input": "b", "tolerance": 0.01},
    "evaluation": LABELLED | {"require": "accuracy >= 0.9"},
    "fairness": LABELLED | {"protected": "site", "require": "accuracy_difference <= 0.3"},
    "comparison": LABELLED | {"baseline_predicted": "old", "require": "accuracy_gain >= 0"},
    "attribution": DETECTOR | {"data": "rows.csv", "method": "saliency", "require": "share.b <= 30%"},
    "partial_dependence": SENSOR | {"data": "rows.csv", "inputs": "a", "require": "rise.a >= 1"},
    "resources": SENSOR | {"runs": 100, "require": "model_mb <= 0.02"},
    "drift": {"reference": "rows.csv", "data": "field.csv", "columns": ["b"], "tolerance": 0.3}
    | {"require": "drifted_columns == 0"},
    "data_quality": {"data": "field.csv", "columns": ["a", "b"], "require": "outside_domain == 0"},
    "detection": {"data": "boxes.json", "detections": "detections.json", "require": "map >= 0.7 and recall >= 0.8"},
    "segmentation": {"data": "masks", "predicted": "said", "classes": ["road", "car"], "require": "mean_iou >= 0.7"},
    "coverage": {"data": "scored.csv", "calibration": "held_out.csv", "level": 0.95, "require": "coverage >= 0.8"},
    "out_of_distribution": {"data": "scored.csv", "calibration": "held_out.csv", "unfamiliar": "strange.csv"}
    | {"score": "novelty", "require": "detection_rate >= 0.8"},
    "cross_validation": {"data": "saved.csv", "require": "accuracy >= 0.8"},
    "token_calibration": {"data": "saved.csv", "score": "confidence", "require": "accuracy >= 0.8"},
    "stl": {"formula": "always (level <= 12)", "traces": "levels.csv", "at_least": 0.9},
    "conformance": {"physics": SPRING, "calibration": "healthy.csv", "traces": "spring.csv"},
    "simulation": {"plant": LOOP | {"steps": 2, "dt": 1}, "scenarios": {"a": [0.5, 1], "b": [0, 1]}}
    | {"formula": "always (a >= 0.2)", "search": 10, "explore": 16, "estimate": 20},
    "monitor": WATCHED | {"faults": {"kind": "outlier", "size": 1}, "require": "false_alarm_rate <= 20%"},
    "monitor_run": WATCHED | {"formula": "always (score <= 1)"},
    "monitor_stability": WATCHED | {"runs": "window.csv", "noise": 0.01},
    "monitor_detection": WATCHED | {"runs": "window.csv", "size": 0.35, "up_to": 2},
    "monitor_safety": WATCHED | {"then": "abs(smooth - truth) <= 0.5", "fault": 5, "windows": 2},
    "review": {"document": "minutes.txt", "by": "Safety board", "date": "2024-05-06", "result": "accepted"}
    | {"covers": "003f10a47325280f"},
}
ONLY_MEASURES = {"abstract_interpretation"}
SPEC = """(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)
(assert (and (>= X_0 0) (<= X_0 1) (>= X_1 0) (<= X_1 1) (<= Y_0 -0.5)))"""


@dataclass(frozen=True)
class System:
    """Of the plan, only a review's result varies. The other flags change how files are written, not what they say."""

    faulty: bool = False
    other_column_order: bool = False
    other_port_order: bool = False
    other_class_order: bool = False
    repeated_rows: bool = False

    def write(self, folder):
        """The path of the plan."""
        models = {"sensor": self._sensor(2, self.faulty), "earlier": self._sensor(2.01), "detector": self._detector()}
        for name, model in (models | {"smoother": SMOOTHER}).items():
            (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
        threshold = storage.load(deviation_monitor(folder / "monitor.zip")).detectors[0].high
        for name, table in (self._samples() | self._uncertain() | self._logs(threshold)).items():
            (folder / f"{name}.csv").write_text(as_csv(self._as_saved(table)))
        self._run_target(folder)
        self._write_scenes(folder)
        self._write_lamps(folder)
        (folder / "spec.vnnlib").write_text(SPEC)
        (folder / "minutes.txt").write_text("Agreed.")
        checks = REQUIREMENTS | {"review": REQUIREMENTS["review"] | ({"result": "rejected"} if self.faulty else {})}
        requirements = [{"id": kind, "text": "It works.", kind: settings} for kind, settings in checks.items()]
        plan = {"models": MODELS, "domain": {"a": [0, 1], "b": [0, 1]}, "requirements": requirements}
        (folder / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False))
        return folder / "plan.yaml"

    def _run_target(self, folder):
        """The fault is a target that loses digits."""
        declared = MODELS["earlier"] | {"path": folder / "earlier.onnx"}
        vectors = target_vectors(declared, domain={"a": [0, 1], "b": [0, 1]}, vectors=20)
        outputs = load_model(declared["path"]).run(vectors)[:, 0].astype(np.float16 if self.faulty else np.float32)
        (folder / "target.csv").write_text(as_csv(self._as_saved({"y": outputs.astype(float)})))

    def _model(self, nodes, outputs, constants=None):
        ports = {name: ["rows", 1] for name in ("ba" if self.other_port_order else "ab")}
        return graph_model([helper.make_node("Concat", ["a", "b"], ["x"], axis=1), *nodes], ports, outputs, constants)

    def _sensor(self, slope, faulty=False):
        """y = slope*a + 1 - b. The fault is a steep fall beyond a = 0.9, and a file that is too large."""
        nodes = [
            helper.make_node("Gemm", ["x", "w", "c"], ["z"]),
            helper.make_node("Relu", ["z"], ["h"]),
            helper.make_node("MatMul", ["h", "v"], ["y"]),
        ]
        weights = {"w": [[slope, 0.0, 1], [0, 1, 0]], "c": [1, 0, -0.9], "v": [[1.0], [-1], [-100 * faulty]]}
        model = self._model(nodes, ["y"], weights)
        model.doc_string = " " * 50_000 * faulty
        return model

    def _detector(self):
        """An alarm where a > 0.5, in the form that scikit-learn's exporter gives. The fault is to read b instead."""
        alarm = [0.0, 10.0] if self.faulty else [10.0, 0.0]
        classes = [("clear", [-weight for weight in alarm], 5.0), ("alarm", alarm, -5.0)]
        labels, weights, intercepts = zip(*classes[:: -1 if self.other_class_order else 1], strict=True)
        node = helper.make_node(
            "LinearClassifier",
            ["x"],
            ["label", "probabilities"],
            domain="ai.onnx.ml",
            classlabels_strings=labels,
            coefficients=sum(weights, []),
            intercepts=intercepts,
            post_transform="SOFTMAX",
        )
        model = self._model([node], ["label", "probabilities"])
        model.graph.output[0].type.tensor_type.elem_type = TensorProto.STRING
        return model

    def _samples(self):
        random, count = np.random.default_rng(0), 200
        is_alarm, north = np.arange(count) % 2, np.arange(count) % 4 < 2
        a, b = (random.uniform(0.1, 0.4, count) + 0.5 * high for high in (is_alarm, is_alarm == north))
        label, other = np.array(CLASSES)[is_alarm], np.array(CLASSES)[1 - is_alarm]
        old, predicted = (np.where(random.random(count) < wrong, other, label) for wrong in (0.2, 0.5 * self.faulty))
        saved = {"label": label, "predicted": predicted, "confidence": random.uniform(0.9, 1, count)}
        return {
            "rows": {"a": a, "b": b, "label": label, "site": np.where(north, "north", "south"), "old": old},
            "field": {"a": a[::-1], "b": b + random.normal(0, 0.001, count) + 0.5 * self.faulty},
            "saved": saved | {"fold": np.arange(count) // 20, "sequence": np.arange(count) // 2},
        }

    def _uncertain(self):
        """The faults: errors that have grown since the calibration, and strange rows that look familiar."""
        truth, errors, novelty = np.random.default_rng(1).normal(size=(3, 3, 100))
        errors[0] *= 1 + 9 * self.faulty
        novelty[2] += 10 * (not self.faulty)
        rows = zip(("scored", "held_out", "strange"), truth, errors, novelty, strict=True)
        return {name: {"label": y, "predicted": y + error, "novelty": score} for name, y, error, score in rows}

    def _write_scenes(self, folder):
        """Each image has a car. The fault is to miss half of them."""
        images, seen = range(40), range(0, 40, 1 + self.faulty)
        boxes = [{"image_id": at, "category_id": 1, "bbox": [at, 5, 20, 10]} for at in images]
        coco = {"images": [{"id": at} for at in images], "categories": [{"id": 1, "name": "car"}], "annotations": boxes}
        (folder / "boxes.json").write_text(json.dumps(coco))
        (folder / "detections.json").write_text(json.dumps([boxes[at] | {"score": 0.9} for at in seen]))
        for at in images[:20]:
            mask = np.roll(np.tri(6, 20, 6), at, axis=1)
            save(folder / f"masks/{at}.png", mask)
            save(folder / f"said/{at}.png", mask if at in seen else 1 - mask)

    def _write_lamps(self, folder):
        """A lamp is lit where the mean pixel is above 0.5. The fault is an image that is nearly so bright."""
        nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("Gemm", ["flat", "w", "c"], ["y"])]
        model = graph_model(nodes, {"x": [1, 1, 2, 2]}, ["y"], {"w": [[0.25]] * 4, "c": [-0.5]})
        (folder / "lamp.onnx").write_bytes(model.SerializeToString())
        np.save(folder / "lamps.npy", np.reshape([0.8, 0.1 + 0.35 * self.faulty], (2, 1, 1, 1)) + np.eye(2) / 20)

    def _logs(self, threshold):
        """The faults: a sensor that jumps and reads high, a window on the threshold, and a stiffer spring."""
        levels = stacked(level_runs(200, 50))
        levels["level"] = levels["level"] + self.faulty * (2 + 3 * (np.arange(len(levels["level"])) % 8 == 0))
        # The monitor's score is how far the newest sample lies from the mean of the three.
        window = np.array([10.0, 10.6, 10.3 + 1.5 * threshold * self.faulty])
        return {
            "levels": levels,
            "window": {"time": np.arange(3) / 2, "level": window, "run": np.zeros(3, int)},
            "healthy": stacked([spring_run(seed) for seed in range(59)]),
            "spring": stacked([spring_run(1000, k=4 + 2 * self.faulty)]),
        }

    def _as_saved(self, table):
        if self.repeated_rows:  # a log's runs are repeated under new numbers
            again = table | ({"run": table["run"] + 1000} if "run" in table else {})
            table = {name: np.concatenate([table[name], again[name]]) for name in table}
        return dict(reversed(table.items())) if self.other_column_order else table
