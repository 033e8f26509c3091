"""Test vectors for a model's target: inputs on which a kernel that differs from the model is likely to show it."""

import json
from collections.abc import Iterator

import numpy as np

from analyses.claims.subject import Subject, float_box
from analyses.claims.terms import Box
from analyses.formal.sampling import samples
from encoders.evaluate import neuron_values
from encoders.network import Floats, Network, Staircase
from specs.errors import InputError
from specs.files import FilePath, read_text

POOL = 8  # near-ties are the nearest of so many times as many samples
POOL_NEURONS = 1 << 21  # evaluated at once
MAX_EVIDENCE_BYTES = 1 << 28


def generated(subject: Subject, box: Box, count: int, seed: int) -> dict[str, Floats]:
    """About `count` rows in tensor units, by their origin: a quarter corners, a quarter near-ties, the rest random."""
    (lower, upper), part = float_box(box), max(count // 4, 1)
    numbers = np.arange(min(part, 2 ** min(len(box), 30)))
    random = np.random.default_rng(seed).random((len(numbers), len(box))) < 0.5
    is_upper = (numbers[:, None] >> np.arange(len(box)) & 1) == 1 if 2 ** len(box) <= part else random
    pool = as_fed(subject, subject.inputs.to_tensor(samples(box, POOL * part, seed + 1)))
    distances = _tie_distances(subject.tensor_network, pool)
    nearest = np.argsort(distances.round(9), kind="stable")[: min(part, np.isfinite(distances).sum())]
    rest = samples(box, max(count - len(numbers) - len(nearest), 1), seed)
    corners, others = map(subject.inputs.to_tensor, (np.where(is_upper, upper, lower), rest))
    return {"corner": corners, "near-tie": pool[nearest], "random": others}


def as_fed(subject: Subject, rows: Floats) -> Floats:
    """Tensor values that the model's inputs can hold."""
    return subject.onnx.with_whole_numbers(rows.astype(subject.onnx.element_type).astype(np.float64))


def _tie_distances(network: Network, rows: Floats) -> Floats:
    """For each row: how near a rounding or a step comes to its jump, or the two best scores come to each other."""
    step, found = max(POOL_NEURONS // network.size, 1), []
    for first in range(0, len(rows), step):
        values = neuron_values(network, rows[first : first + step])
        found.append(np.min([np.full(len(values), np.inf), *_gaps(network, values)], axis=0))
    return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)


def _gaps(network: Network, values: Floats) -> Iterator[Floats]:
    for layer in network.layers:
        if isinstance(layer, Staircase):
            offsets = values[:, layer.operands] - layer.thresholds
            is_step = layer.function in ("above", "at_least")
            yield np.abs(offsets if is_step else offsets - np.rint(offsets)).min(axis=1)
    if len(network.outputs) > 1 and not network.jumps:
        best = np.sort(values[:, network.outputs], axis=1)[:, -2:]
        yield best[:, 1] - best[:, 0]


def earlier_counterexamples(subject: Subject, path: FilePath) -> Floats:
    """Those of an evidence.json that were found on a model of this name, in tensor units."""
    rows = []
    try:
        for record in json.loads(read_text(path, MAX_EVIDENCE_BYTES))["records"]:
            found = record["counterexample"]
            on_model = f"model {subject.name}" in record.get("bound", {})
            if found and on_model and len(found["inputs"]) == len(subject.inputs):
                point = np.array(found["inputs"], np.float64)
                rows.append(point if found.get("units") == "tensor" else subject.inputs.to_tensor(point))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("expected the evidence.json of an earlier run", path) from None
    return np.reshape(rows, (-1, len(subject.inputs)))
