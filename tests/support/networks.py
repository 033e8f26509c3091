"""Random graphs with every kind of layer, and queries on them."""

from fractions import Fraction

import numpy as np

from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from encoders.functions import FUNCTIONS, STAIRCASES, WHOLE_THRESHOLDS
from encoders.network import ZERO, Affine
from specs.query import Query, Region, Row

OPERATIONS = (*FUNCTIONS, "product", "maximum", "convolution")


def random_network(rng, inputs, operations=("relu", "relu"), width=8, outputs=2):
    """One block for each operation, with a skip connection from the inputs."""
    builder = NetworkBuilder(inputs)

    def dense(x, count):
        weights = rng.normal(size=(count, x.size)) / np.sqrt(x.size)
        return builder.affine("dense", weights, x.ravel(), 0.3 * rng.normal(size=count))

    x = builder.inputs
    for operation in operations:
        z = dense(x, width)
        if operation == "product":
            x = builder.product(operation, z, dense(x, width))
        elif operation in WHOLE_THRESHOLDS:
            x = builder.whole(operation, z, operation)
        elif operation in STAIRCASES:
            x = builder.step(operation, z, strict=operation == "above")
        elif operation == "maximum":
            x = builder.maximum(operation, np.stack([z, dense(x, width), dense(x, width)], axis=-1))
        elif operation == "convolution":
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(z, 1, constant_values=ZERO), 3).copy()
            layer = Affine(operation, rng.normal(size=(2, 5, 3)) / 2, windows, 0.3 * rng.normal(size=5 * width))
            x = builder.elementwise("relu", "relu", builder.add(layer))
        else:
            if FUNCTIONS[operation].positive or FUNCTIONS[operation].pole:
                z = builder.combine("shift", [(1.0, builder.elementwise("square", "square", z))], 0.5)
            if FUNCTIONS[operation].limit < np.inf:
                z = builder.combine("shrink", [(0.9, builder.elementwise("tanh", "tanh", z))])
            x = builder.elementwise(operation, operation, z)
    return builder.build(dense(np.concatenate([x.ravel(), builder.inputs]), outputs))


def row(terms, bound, strict=False):
    return Row(tuple((variable, Fraction(weight)) for variable, weight in terms.items()), Fraction(bound), strict)


def box_query(network, low, high, *cases):
    lower, upper = (np.broadcast_to(end, network.input_count).tolist() for end in (low, high))
    region = Region(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), tuple(map(tuple, cases)))
    return Query(network.input_count, len(network.outputs), (region,))


def on_graph(network, query):
    """A `Confirm` that takes the graph itself, in float64, as the model."""

    def confirm(point):
        values = [*point, *output_values(network, point[None])[0]]
        return any(
            all(sum(float(weight) * values[variable] for variable, weight in r.terms) <= r.bound for r in case)
            for region in query.regions
            if all(low <= x <= high for low, x, high in zip(region.lower, point, region.upper, strict=True))
            for case in region.cases
        )

    return confirm


def samples(rng, low, high, inputs, count=2000):
    """Points of a box, many of them on its faces."""
    return np.clip(low + (high - low) * rng.uniform(-0.3, 1.3, (count, inputs)), low, high)
