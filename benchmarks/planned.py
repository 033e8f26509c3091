"""Checks that are timed both as a plan of one requirement and as a function, and their simulated inputs."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FORMULA = "always (speed > 0.9 -> eventually[0,5] (brake > 0.5))"
RECORDINGS = {"mdf": "log.mf4", "mcap": "log.mcap", "ros": "bag", "ulog": "log.ulg", "json": "log.jsonl"}
BOX = {"X": [-0.1, 0.1]}
CLASSIFIER = {"path": "classifier.onnx", "outputs": "logits"}
COLOURS = {"path": "colours.onnx", "outputs": "logits", "classes": ["red", "green", "blue"]}
COLOURS["image"] = {"resize": [16, 16], "max_pixel": 1}


class Check(NamedTuple):
    unit: str
    kind: str
    settings: dict[str, Any]
    model: Any = None
    domain: dict[str, Any] | None = None

    def surroundings(self) -> dict[str, Any]:
        return {"models": {"m": self.model} if self.model else {}, "domain": self.domain or {}}


def checks(size: dict[str, int]) -> dict[str, Check]:
    regions = {"region": {"values": [f"r{at}" for at in range(size["categories"])]}, "load": [-1, 1]}
    loop = {"ode": {f"X_{i}": f"0.01 * Y_0 - sin(X_{i})" for i in range(4)}, "period": 0.1, "steps": size["steps"]}
    loop |= {"initial": {f"X_{i}": BOX["X"] for i in range(4)}, "safe": "X_0 < 1"}
    campaign = {"plant": {"next": {"gap": "gap - 0.1 * speed"}, "steps": 10}, "formula": "always (gap > 0)"}
    campaign |= {"scenarios": {"gap": [9.99, 20], "speed": [1, 10]}, "search": 20, "explore": 20}
    novel = {"data": "data.csv", "unfamiliar": "far.csv", "calibration": "field.csv", "model": "m", "layer": "h1"}
    masks = {"data": "masks", "predicted": "said", "classes": ["road", "car", "sky"]}
    return {
        "trees": Check("trees", "monotonic", {"increasing_in": "X_0"}, "trees.onnx", {"X": [0, 1]}),
        "categories": Check("categories", "independence", {"input": "region", "tolerance": 50}, "hot.onnx", regions),
        "int8": Check("weights", "range", {"at_most": 10}, "int8.onnx", BOX),
        "target": Check("vectors", "target", {"results": "device.csv", "vectors": size["vectors"]}, "small8.onnx", BOX),
        "ode": Check("steps", "closed_loop", loop, "classifier.onnx"),
        "rare": Check("trials", "simulation", campaign | {"rare": size["trials"]}),
        "sobol": Check("trials", "simulation", campaign | {"sensitivity": size["trials"]}),
        "camera": Check("points", "camera", {"data": "images", "sample": size["points"], "blur": 1}, COLOURS),
        "images": Check("images", "evaluation", {"data": "images"}, COLOURS),
        "detection": Check("images", "detection", {"data": "annotations.json", "detections": "detections.json"}),
        "segmentation": Check("images", "segmentation", masks),
        "coverage": Check("rows", "coverage", {"data": "values.csv", "calibration": "held_out.csv", "level": 0.9}),
        "mahalanobis": Check("rows", "out_of_distribution", novel, CLASSIFIER),
        "neighbour": Check("rows", "out_of_distribution", novel | {"method": "nearest_neighbour"}, CLASSIFIER),
    } | {name: Check("messages", "stl", {"formula": FORMULA, "traces": path}) for name, path in RECORDINGS.items()}


def write_plans(folder: Path, size: dict[str, int], random: np.random.Generator) -> None:
    for name, check in checks(size).items():
        requirement = {"id": "R", "text": "It works.", check.kind: check.settings}
        (folder / f"{name}.yaml").write_text(json.dumps(check.surroundings() | {"requirements": [requirement]}))
    rows = (f"R-{at},It stops within {at} m.,{f'R-{at // 10}' * (at > 0)},B" for at in range(size["entries"]))
    (folder / "requirements.csv").write_text("\n".join(["ID,Text,Parent,ASIL", *rows]))
    for write in (_write_models, _write_images, _write_recordings):
        write(folder, size, random)


def _write_models(folder: Path, size: dict[str, int], random: np.random.Generator) -> None:
    import onnx

    import workbench
    from benchmarks.trees import constrained_tree
    from tests.support import images, models, quantised, trees

    forest = [constrained_tree(random, 50, 6, -0.05, 0.05) for _ in range(size["trees"])]
    (folder / "trees.onnx").write_bytes(trees.tree_model(trees.first_generation(forest), 50))
    names, node = [f"r{at}" for at in range(size["categories"])], onnx.helper.make_node
    dense = models.dense_model(models.random_layers(random, [len(names) + 1, 16, 16, 1])).graph
    nodes = [
        node("OneHotEncoder", ["region"], ["hot"], domain="ai.onnx.ml", cats_strings=names),
        node("Flatten", ["hot"], ["flat"]),
        node("Concat", ["flat", "load"], ["x"], axis=1),
    ]
    hot = models.graph_model([*nodes, *dense.node], {"region": ["rows", 1], "load": ["rows", 1]})
    hot.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.STRING
    hot.graph.initializer.extend(dense.initializer)
    onnx.save(hot, folder / "hot.onnx")
    onnx.save(images.colour_model((1, 3, 16, 16)), folder / "colours.onnx")
    for name, parent in (("int8", "model"), ("small8", "classifier")):
        onnx.save(small := quantised.compressed(onnx.load(folder / f"{parent}.onnx"), "qdq"), folder / f"{name}.onnx")
    vectors = workbench.target_vectors(folder / "small8.onnx", domain=BOX, vectors=size["vectors"])
    outputs = quantised.runs(small, vectors, together=True)[0]
    np.savetxt(folder / "device.csv", outputs, "%.9g", ",", header="Y_0,Y_1,Y_2", comments="")


def _write_images(folder: Path, size: dict[str, int], random: np.random.Generator) -> None:
    from tests.support import images

    images.write_colours(folder / "images", size["images"] // 3, (64, 64), "jpg")
    images.write_coco(folder, *images.simulated_detections(random, size["images"], classes=10))
    for at in range(size["images"]):
        mask = random.integers(3, size=(8, 8)).repeat(16, 0).repeat(16, 1)
        images.save(folder / f"masks/{at}.png", mask)
        images.save(folder / f"said/{at}.png", np.roll(mask, at % 4))


def _write_recordings(folder: Path, size: dict[str, int], _: np.random.Generator) -> None:
    from tests.support import recorders

    fast = np.arange(size["messages"] * 4 // 5) / 10
    topics = {"wheel": (fast, {"speed": np.sin(fast)}), "pedal": (fast[::4], {"brake": np.sin(fast[::4] - 1)})}
    writers = recorders.write_mdf, recorders.write_mcap, recorders.write_bag, recorders.write_ulog
    for write, name in zip((*writers, recorders.write_json_lines), RECORDINGS.values(), strict=True):
        write(folder / name, topics)
