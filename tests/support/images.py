"""Simulated pictures of one colour, and a model that tells the colours apart."""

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
