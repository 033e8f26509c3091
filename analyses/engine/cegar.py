"""Counterexample-guided abstraction refinement by merging neurons, after Elboher, Gottschlich and Katz (CAV 2020).

Each group of ReLU neurons becomes two: one that is at least as large as any of them, and one that is at most as large.
So the small network's outputs enclose the real ones, and a proof on it is a proof on the original.
"""

import math
import time
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise, starmap

import numpy as np

from analyses.engine import driver
from analyses.engine.bounds import neuron_bounds
from analyses.engine.decision import Confirm, Decision, Options
from encoders.builder import NetworkBuilder
from encoders.evaluate import neuron_values, output_values
from encoders.network import Affine, Arithmetic, Elementwise, Floats, Network, Neurons, layer_errors
from specs.formula import is_met
from specs.query import Query, Region

METHOD = "abstraction refinement"
SEVERITY = ("holds", "rounding", "undecided", "timeout", "violated")
MOST_WEIGHTS = 20_000_000
ROUNDOFF = 2.0**-30  # of a neuron's magnitude: far more than building the small network in float64 can lose
SPLIT_SHARE = 0.25  # of the groups, after each spurious counterexample
ROUND_SHARE = 0.1  # of the budget or else the time, for one abstraction


@dataclass
class Stage:
    """`weights @ (previous - its least value) + bias`, give or take `error`, and then perhaps a ReLU."""

    weights: Floats
    bias: Floats
    error: Floats
    neurons: Neurons  # of the original network, after any ReLU
    least: Floats  # no value is below it, and it is the same within a group
    groups: list[Neurons]  # positions in the stage
    relu: bool = False


def _matrix(layer: Affine, previous: Neurons) -> Floats | None:
    """The layer as a dense matrix over the previous stage, if it reads nothing else."""
    groups, channels, _ = layer.weights.shape
    positions = np.where(layer.operands == 0, len(previous), layer.operands - previous[0])
    if not np.isin(layer.operands, np.append(previous, 0)).all() or layer.size * len(previous) > MOST_WEIGHTS:
        return None
    matrix = np.zeros((len(positions), channels, len(previous) + 1))
    places = np.arange(len(positions))
    np.add.at(
        matrix,
        (places[:, None, None], np.arange(channels)[:, None], positions[:, None]),
        layer.weights[places % groups],
    )
    return matrix.reshape(layer.size, -1)[:, :-1]


def chain_of(network: Network, least: Floats, most: Floats, arithmetic: Arithmetic) -> list[Stage] | None:
    """The network as a chain, with each layer's rounding as a constant; None if it is no such chain."""
    stages: list[Stage] = []
    previous, size = network.inputs, np.maximum(-least, most)
    for layer, (start, end) in zip(network.layers, pairwise(network.starts), strict=True):
        neurons = np.arange(start, end)
        if isinstance(layer, Affine) and (weights := _matrix(layer, previous)) is not None:
            magnitude, width = layer.magnitudes(size), layer.weights.shape[2]
            error = sum((each.at(magnitude, width) for each in layer_errors(layer, arithmetic)), ROUNDOFF * magnitude)
            bias = layer.bias + weights @ (stages[-1].least if stages else least[previous])
            singles = list(np.arange(layer.size)[:, None])
            stages.append(Stage(weights, bias, error * (1 + ROUNDOFF), neurons, least[neurons], singles))
        elif (
            isinstance(layer, Elementwise)
            and layer.function == "relu"
            and stages
            and np.array_equal(layer.operands, previous)
        ):
            by_sign = (most[previous] <= 0, most[previous] > 0)
            groups_by_sign = [np.flatnonzero(members) for members in by_sign if members.any()]
            stages[-1] = replace(
                stages[-1], neurons=neurons, least=np.zeros(len(neurons)), groups=groups_by_sign, relu=True
            )
        else:
            return None
        previous = neurons
    return stages if stages and np.isin(network.outputs, previous).all() else None


def abstraction(network: Network, stages: list[Stage], first_least: Floats) -> tuple[Network, list[Neurons]]:
    """The small network, with the upper and then the lower bounds of the outputs; and each stage's upper neurons."""
    builder = NetworkBuilder(network.input_count, network.element_type)
    sides, offsets = np.tile(builder.inputs, 2), np.tile(first_least, 2)
    groups = list(np.arange(network.input_count)[:, None])
    uppers = []
    for stage in stages:
        parts = (np.maximum(stage.weights, 0), np.minimum(stage.weights, 0))
        rising, falling = (np.stack([part[:, group].sum(axis=1) for group in groups], axis=1) for part in parts)
        high = np.column_stack([rising, falling, stage.bias + stage.error])
        low = np.column_stack([falling, rising, stage.bias - stage.error])
        rows = np.array(
            [high[group].max(axis=0) for group in stage.groups] + [low[group].min(axis=0) for group in stage.groups]
        )
        weights, bias = rows[:, :-1], rows[:, -1]
        room = ROUNDOFF * (np.abs(weights) @ np.abs(offsets) + np.abs(bias)) * np.repeat([1, -1], len(stage.groups))
        sides = builder.affine("merged", weights, sides, bias - weights @ offsets + room)
        sides = builder.elementwise("merged", "relu", sides) if stage.relu else sides
        groups, offsets = stage.groups, np.tile([stage.least[group[0]] for group in stage.groups], 2)
        uppers.append(sides[: len(groups)])
    group_of = np.zeros(len(stages[-1].neurons), int)
    for number, group in enumerate(groups):
        group_of[group] = number
    outputs = group_of[network.outputs - stages[-1].neurons[0]]
    return replace(network, layers=tuple(builder.layers), outputs=sides.reshape(2, -1)[:, outputs].ravel()), uppers


def _relaxed(region: Region, query: Query) -> Query:
    """Each output in a row gives way to whichever of its bounds makes the row easier to meet."""

    def relax(variable: int, factor: Fraction) -> tuple[int, Fraction]:
        takes_lower_bound = variable >= query.input_count and factor > 0
        return (variable + query.output_count if takes_lower_bound else variable), factor

    cases = tuple(tuple(replace(row, terms=tuple(starmap(relax, row.terms))) for row in case) for case in region.cases)
    return Query(query.input_count, 2 * query.output_count, (replace(region, cases=cases),))


def refine(stages: list[Stage], real: Floats, merged: list[Floats]) -> None:
    """Halve the groups whose upper neuron is furthest above their members at a spurious counterexample."""
    gaps = [
        (float((upper[number] - real[stage.neurons[group]]).sum() / (np.abs(upper).max() + 1e-30)), depth, number)
        for depth, (stage, upper) in enumerate(zip(stages, merged, strict=True))
        for number, group in enumerate(stage.groups)
        if len(group) > 1
    ]
    count = int(SPLIT_SHARE * sum(len(stage.groups) for stage in stages if stage.relu)) + 1
    for _, depth, number in sorted(gaps, reverse=True)[:count]:
        stage, group = stages[depth], stages[depth].groups[number]
        rows = np.column_stack([stage.weights[group], stage.bias[group]])
        rows -= rows.mean(axis=0)
        order = group[np.argsort(rows @ np.linalg.svd(rows, full_matrices=False)[2][0], kind="stable")]
        stage.groups[number] = order[: len(order) // 2]
        stage.groups.append(order[len(order) // 2 :])


def _decide_region(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    (region,), start = query.regions, time.monotonic()
    least, most = neuron_bounds(network, region.lower, region.upper, options.arithmetic, optimise=False)
    stages = chain_of(network, least, most, options.arithmetic) if np.isfinite([least, most]).all() else None
    if stages is None:
        return Decision("undecided", note="merging neurons needs a chain of affine and ReLU layers; use --method auto")
    relaxed, subproblems = _relaxed(region, query), 0
    total = sum(len(stage.neurons) for stage in stages if stage.relu)
    while (size := 2 * sum(len(stage.groups) for stage in stages if stage.relu)) < total:
        left = options.after(time.monotonic() - start, subproblems)
        if not left.timeout or left.budget == 0:
            break
        small, uppers = abstraction(network, stages, least[network.inputs])

        def breaks_abstraction(point: Floats, small: Network = small) -> bool:
            values = [*point.tolist(), *output_values(small, point[None])[0].tolist()]
            return any(all(is_met(row, values) for row in case) for case in relaxed.regions[0].cases)

        if options.budget is None:
            left = replace(left, timeout=min(ROUND_SHARE * options.timeout, left.timeout))
        else:
            left = replace(left, budget=min(math.ceil(ROUND_SHARE * options.budget), options.budget - subproblems))
        found = driver.decide(small, relaxed, breaks_abstraction, replace(left, certify=False, progress=None))
        subproblems += found.subproblems
        method = f"{METHOD} ({size} of {total} neurons)"
        if found.status == "holds":
            return Decision("holds", method, proved_share=1.0, subproblems=subproblems)
        point = found.counterexample
        if point is not None and confirm(point):
            return Decision("violated", method, point, subproblems=subproblems)
        if point is None:
            point = (least[network.inputs] + most[network.inputs]) / 2
        merged = neuron_values(small, point[None])[0]
        refine(stages, neuron_values(network, point[None])[0], [merged[upper] for upper in uppers])
    # An abstraction that is no smaller than the network has nothing left to offer.
    left = options.after(time.monotonic() - start, subproblems)
    found = driver.decide(network, query, confirm, replace(left, certify=False))
    method = f"{METHOD} (back to all {total} neurons)"
    return Decision(found.status, method, found.counterexample, found.proved_share, subproblems + found.subproblems)


def decide(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    """A proof on merged neurons has no certificate."""
    start, decisions = time.monotonic(), list[Decision]()
    for region in query.regions:
        left = options.after(time.monotonic() - start, sum(each.subproblems for each in decisions))
        decisions.append(_decide_region(network, replace(query, regions=(region,)), confirm, left))
        if decisions[-1].status in ("violated", "timeout"):
            break
    worst = max(decisions, key=lambda each: SEVERITY.index(each.status))
    share = sum(each.proved_share for each in decisions) / len(query.regions)
    return replace(worst, proved_share=share, subproblems=sum(each.subproblems for each in decisions))
