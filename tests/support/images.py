"""Simulated pictures of one colour, and a model that tells the colours apart."""

import json

import numpy as np
from onnx import helper
from PIL import Image

from tests.support.models import graph_model

COLOURS = ["red", "green", "blue"]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path, **options)


def write_colours(folder, count=20, size=(6, 8), suffix="png", seed=0):
    rng = np.random.default_rng(seed)
    for channel, colour in enumerate(COLOURS):
        for number in range(count):
            save(folder / colour / f"{number}.{suffix}", rng.integers(0, 80, (*size, 3)) + 150 * np.eye(3)[channel])


def colour_model(shape=(1, 3, 4, 4), axes=(2, 3)):
    """Each channel's mean is its class's logit."""
    node = helper.make_node("ReduceMean", ["x", "axes"], ["y"], keepdims=0)
    return graph_model([node], {"x": list(shape)}, constants={"axes": list(axes)})


def simulated_detections(rng, images, classes=3, quality=0.8):
    """COCO annotations and detections. How hard an image is varies, so its boxes depend on each other."""
    truth, found = [], []
    for image in range(images):
        ease = rng.beta(8 * quality, 8 * (1 - quality))
        for _ in range(rng.poisson(3)):
            box, category = np.array([*rng.uniform(0, 300, 2), *rng.uniform(8, 160, 2)]), rng.integers(classes)
            keys = {"image_id": image, "category_id": int(category) + 1}
            area, crowd = box[2] * box[3] * rng.uniform(0.6, 1), int(rng.random() < 0.05)
            truth.append(keys | {"id": len(truth) + 1, "bbox": box.tolist(), "area": area, "iscrowd": crowd})
            for _ in range((rng.random() < ease) + (rng.random() < 0.1)):
                moved = box + rng.normal(0, 0.3 * (1.1 - ease), 4) * box[[2, 3, 2, 3]]
                found.append(keys | {"bbox": np.abs(moved).tolist(), "score": round(rng.beta(5, 2), 2)})
        for _ in range(rng.poisson(6 * (1 - ease))):
            keys = {"image_id": image, "category_id": int(rng.integers(classes)) + 1}
            found.append(keys | {"bbox": rng.uniform(5, 200, 4).tolist(), "score": round(rng.beta(2, 3), 2)})
    entries = [{"id": at, "file_name": f"{at}.png", "weather": "fog" if at % 2 else "sun"} for at in range(images)]
    categories = [{"id": at + 1, "name": f"class{at}"} for at in range(classes)]
    return {"images": entries, "categories": categories, "annotations": truth}, found


def write_coco(folder, annotations, detections):
    """The settings that name the two files."""
    for name, content in (("annotations", annotations), ("detections", detections)):
        (folder / f"{name}.json").write_text(json.dumps(content))
    return {"data": folder / "annotations.json", "detections": folder / "detections.json"}
