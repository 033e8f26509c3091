"""The images that a model got most wrong."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analyses.binding.image_input import ImageInput
from analyses.evaluation.predictions import Classified, Predictions
from analyses.evaluation.sample import LabelledSample
from analyses.evidence import Image
from analyses.images import image_of
from specs.tables.images import ImageTable, open_image

SHOWN = 8


def stored_pixels(path: Path) -> NDArray[np.uint8]:
    """Only to be looked at. Deep grey, as of a thermal camera, is stretched over its own range."""
    if not (image := open_image(path, deep="always")).mode.startswith(("I", "F")):
        return np.asarray(image.convert("RGB"))
    values = np.nan_to_num(np.asarray(image, float), posinf=0, neginf=0)
    return (255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)[..., None].repeat(3, axis=2)


def worst_mistakes(sample: LabelledSample, data: Predictions) -> list[Image]:
    """The surest wrong answers, or the largest errors, each as the model saw it."""
    table = sample.table
    if not isinstance(table, ImageTable):
        return []
    if isinstance(data, Classified):
        badness = ~data.hits * (1 + (0 if data.confidence is None else data.confidence))
    else:
        errors = np.abs(data.predicted - data.truth)
        badness = (errors / np.maximum(errors.mean(axis=0), np.finfo(float).tiny)).max(axis=1)
    image: ImageInput | None = sample.subject.model.image if sample.subject else None
    pixels, rows = image.pixels if image else stored_pixels, np.flatnonzero(sample.kept)
    # Rounded, so that the last bits of another machine's run choose no other pictures.
    worst = [at for at in np.argsort(-np.round(badness, 4), kind="stable")[:SHOWN] if badness[at] > 0]
    return [image_of(pixels(table.files[rows[at]]), f"{table.names[rows[at]]}: {_mistake(data, at)}") for at in worst]


def _mistake(data: Predictions, row: int) -> str:
    if isinstance(data, Classified):
        sure = "" if data.confidence is None else f" ({data.confidence[row]:.0%} sure)"
        return f"{data.classes[data.truth[row]]}, taken for {data.classes[data.predicted[row]]}{sure}"
    true, said = (", ".join(f"{value:.4g}" for value in values[row]) for values in (data.truth, data.predicted))
    return f"{true}, taken for {said}"
