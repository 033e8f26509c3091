"""Attributions row by row, as an array."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from analyses.evaluation import attributions
from analyses.evaluation.settings import AttributionMethod
from encoders.model import ModelSource, load_model
from encoders.network import Floats
from specs.errors import InputError, suggest


def attribute(
    model: ModelSource,
    inputs: ArrayLike,
    *,
    method: AttributionMethod = "integrated_gradients",
    output: int | None = None,
    baseline: ArrayLike = 0.0,
    seed: int = 0,
) -> Floats:
    """Each input's contribution to an output, by default each row's largest, in the shape of `inputs`.

    `inputs` has rows along its first axis, as the tensor holds them. `baseline` is one row, or one number.
    """
    if method not in get_args(AttributionMethod):
        raise InputError(f"unknown method '{method}'; {suggest(method, get_args(AttributionMethod))}")
    loaded, given = load_model(model), np.atleast_2d(np.asarray(inputs, dtype=np.float64))
    outputs = loaded.run(given)
    rows, absent = given.reshape(len(given), loaded.input_count), np.ravel(baseline).astype(np.float64)
    if not len(rows) or len(absent) not in (1, rows.shape[1]) or not np.isfinite(rows - absent).all():
        raise InputError("expected some rows of finite inputs, and one row or one number as the baseline")
    if output is not None and not 0 <= output < outputs.shape[1]:
        raise InputError(f"there is no output {output}: they are numbered from 0 to {outputs.shape[1] - 1}")
    targets = outputs.argmax(axis=1) if output is None else np.full(len(rows), output)
    values = attributions.attribute(loaded, rows, targets, method, np.broadcast_to(absent, rows.shape[1]), seed)
    return values.reshape(np.shape(inputs))
