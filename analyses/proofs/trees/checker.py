"""Checks the proof for a network with tree ensembles. Nothing here searches."""

import time

import numpy as np

from analyses.proofs.cases import runs
from analyses.proofs.reader import Reader, require
from analyses.proofs.rules import Share
from analyses.proofs.trees.cells import Ints
from analyses.proofs.trees.forest import MOST_NODES, ROOT, ROUNDOFF, Forest, TooLarge
from analyses.proofs.trees.rows import Impossible, Scene
from encoders.network import Arithmetic, Floats, Network
from specs.errors import EvidenceError
from specs.query import Case, Query

CLOSED = -1
MOST_MOVES = 1 << 16  # in one batch
MOST_WAITING = 1 << 16
MOST_MULTIPLIERS = 1 << 24
BLOCK = 1 << 17  # nodes times boxes that are bounded at once


def check_trees(
    network: Network, query: Query, arithmetic: Arithmetic, reader: Reader, share: Share, deadline: float
) -> None:
    """As `analyses.proofs.checker.check`."""
    for number, region in enumerate(query.regions):
        try:
            with np.errstate(all="ignore"):
                scene = Scene.of(network, arithmetic, query, region)
                require(not region.cases or scene.known.is_defined, "a value may be undefined or overflow")
                for case in region.cases:
                    _check_case(scene.within(case), case, reader, share, deadline)
            require(reader.take(1) == b"E", "the proof goes on after the last case")
        except EvidenceError as error:
            raise EvidenceError(error.cause, place=f"region {number}") from None
        except OverflowError:
            raise EvidenceError("the spec holds a number beyond the range of float64") from None
        except TooLarge:
            raise EvidenceError(f"the trees unfold to more than {MOST_NODES:,} nodes") from None
    reader.finish()


def _check_case(whole: Scene, case: Case, reader: Reader, share: Share, deadline: float) -> None:
    waiting = [whole]
    while waiting:
        _check_time(deadline)
        scene, letter = waiting.pop(), reader.take(1)
        require(letter in b"SIFA", f"there is no section {letter!r}")
        require(scene.known.is_empty or scene.known.is_defined, "a value may be undefined or overflow")
        if letter == b"S":
            neurons, point = reader.integers("neurons", 1, scene.network.size, 1), float(reader.array("<f8", 1)[0])
            require(len(neurons) == 1 and np.isfinite(point) and len(waiting) < MOST_WAITING, "a split is not valid")
            waiting += scene.halves(int(neurons[0]), point)[::-1]
            continue
        try:
            rows = scene.inequalities(case)
        except Impossible:
            require(letter == b"I", "a forest is given where intervals suffice")
            continue
        require(letter != b"I", "intervals do not rule out a violation")
        if letter == b"A":
            require(alternatives := scene.alternatives(case), "the case has no alternatives")
            for row in alternatives:
                _check_forest(Forest(scene, case, [row]), reader, share, deadline)
            continue
        chosen = reader.integers("rows", 0, len(rows), len(rows)).tolist()
        require(chosen, "a forest has no rows")
        _check_forest(Forest(scene, case, [rows[index] for index in chosen]), reader, share, deadline)


def _check_time(deadline: float) -> None:
    if time.time() > deadline:
        raise TimeoutError


def _check_forest(forest: Forest, reader: Reader, share: Share, deadline: float) -> None:
    """Follow a depth-first search over boxes of cells, and bound each box that it closed."""
    cells, size, turn = forest.cells, len(forest.parent), 0
    waiting = [np.array([cells.first, cells.last], np.int32)]
    while waiting:
        closed = []
        for move in reader.integers("moves", CLOSED, 2 * len(cells.top), MOST_MOVES).tolist():
            require(0 < len(waiting) < MOST_WAITING, "the moves do not form a tree")
            if move == CLOSED:
                closed.append(waiting.pop())
                continue
            (cut, upper_first), lower = divmod(move, 2), waiting.pop()
            upper, feature = lower.copy(), cells.owner[cut]
            require(lower[0, feature] <= cut < lower[1, feature], "a cut is not inside its box")
            lower[1, feature], upper[0, feature] = cut, cut + 1
            waiting += [lower, upper] if upper_first else [upper, lower]
        weights = reader.array("<f4", len(closed) * len(forest.level)).reshape(len(closed), len(forest.level))
        counts = reader.integers("counts", 0, size + 1, len(closed))
        nodes = reader.integers("nodes", 0, size, MOST_MULTIPLIERS)
        multipliers = reader.array("<f4", len(nodes)).astype(np.float64)
        require(len(counts) == len(closed) and counts.sum() == len(nodes), "the multipliers do not match the boxes")
        require(
            all(((each >= 0) & (each < np.inf)).all() for each in (weights, multipliers)), "a multiplier is not valid"
        )
        starts, step = np.append(0, counts.cumsum()), max(BLOCK // (size + len(cells.top)), 4)
        for first in range(0, len(closed), step):
            _check_time(deadline)
            if share.takes(turn := turn + 1):
                block = slice(first, first + step)
                box, entries = runs(starts, np.arange(len(closed))[block])
                ends = np.stack(closed[block], axis=-1)
                excess = upper_bounds(
                    forest, ends, weights[block].astype(float), box, nodes[entries], multipliers[entries]
                )
                require((excess < 0).all(), "a bound does not rule out a violation")


def upper_bounds(
    forest: Forest, ends: np.ndarray, weights: Floats, box: Ints, nodes: Ints, multipliers: Floats
) -> Floats:
    """For each box of `ends` [2, feature, box], a bound on `weights . (the sum of the values reached - level)`.

    A leaf pays the multiplier of each node on its path, and a cell earns that of each node whose test it meets. An
    input earns at least what its leaves pay, so each tree and each feature may then take its best on its own. This is
    the Lagrangian dual of the linear relaxation in Misic, Optimization of Tree Ensembles (2020).
    """
    cells, count, (lowest, highest) = forest.cells, len(weights), forest.links.narrowed(ends)
    low, high = forest.low[:, None].astype(np.int32), forest.high[:, None].astype(np.int32)
    paid = np.where((low <= highest[forest.feature]) & (high >= lowest[forest.feature]), 0.0, np.inf)
    np.add.at(paid.reshape(-1), nodes * count + box, multipliers)
    for start, stop in zip(forest.layers, forest.layers[1:], strict=False):
        if start < stop and forest.parent[start] != ROOT:
            paid[start:stop] += paid[forest.parent[start:stop]]
    firsts = np.flatnonzero(np.diff(forest.tree[forest.leaves], prepend=-1))
    trees = np.maximum.reduceat(forest.values @ weights.T - paid[forest.leaves], firsts).sum(axis=0)

    size = (len(cells.top) + 1) * count
    starts, stops = forest.low[nodes], np.maximum(forest.high[nodes] + 1, forest.low[nodes])
    steps = np.bincount(starts * count + box, multipliers, size) - np.bincount(stops * count + box, multipliers, size)
    number = np.arange(len(cells.top))[:, None]
    is_inside = (lowest[cells.owner] <= number) & (number <= highest[cells.owner])
    earned = np.where(is_inside, steps.reshape(-1, count).cumsum(axis=0)[:-1], -np.inf)
    features = np.maximum.reduceat(earned, cells.first).sum(axis=0)

    on_multipliers, on_values = roundoff(forest)
    margin = on_multipliers * np.bincount(box, multipliers, count) + on_values * (weights @ forest.magnitude)
    return np.asarray(trees + features + margin - weights @ forest.level)


def roundoff(forest: Forest) -> tuple[float, float]:
    """What float64 can lose in a bound: as a share of the sum of its multipliers, and of its rows' magnitudes."""
    on_multipliers = (len(forest.parent) + len(forest.cells.top)) * (len(forest.cells.first) + 1)
    return ROUNDOFF * on_multipliers, ROUNDOFF * (forest.root_count + len(forest.level) + 4)
