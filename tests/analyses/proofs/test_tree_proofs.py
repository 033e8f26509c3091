"""The checker for tree ensembles must reject whatever is offered for a claim that is false."""

import io
import zlib
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

from analyses.engine.decision import Options
from analyses.engine.driver import decide
from analyses.engine.transcript import Transcript
from analyses.proofs.checker import check, check_in_shares
from analyses.proofs.trees.checker import upper_bounds
from analyses.proofs.trees.forest import Forest
from analyses.proofs.trees.rows import Impossible, Scene
from encoders.builder import NetworkBuilder
from encoders.evaluate import neuron_values
from encoders.model import load_model
from specs.errors import EvidenceError
from specs.formula import is_met
from specs.query import Query, Region, Row
from tests.support.trees import cell_values, first_generation, random_trees, run_grid, tree_model

FEATURES = 4
CONTENT = tree_model(first_generation(random_trees(np.random.default_rng(3), 30, FEATURES, 3)), FEATURES)
NETWORK = load_model(CONTENT).network
BEST = float(run_grid(CONTENT, [cell_values()] * FEATURES)[1].max())


def region_of(count, *rows):
    return Region((Fraction(0),) * count, (Fraction(1),) * count, (rows,))


def scene_of(network, region):
    return Scene.of(network, "model", Query(network.input_count, len(network.outputs), (region,)), region)


def reaching(level):
    return Query(FEATURES, 1, (region_of(FEATURES, Row(((FEATURES, Fraction(-1)),), -Fraction(level))),))


@pytest.fixture(scope="module")
def proof():
    decision = decide(NETWORK, reaching(BEST + 1e-3), lambda _: False, Options(certify=True))
    assert decision.status == "holds" and decision.subproblems > 4
    return decision.certificate


def assert_rejected(body, cause=None, query=reaching(BEST)):  # noqa: B008
    with pytest.raises(EvidenceError, match=cause):
        check(NETWORK, query, "model", io.BytesIO(body))


def test_a_proof_passes_only_for_its_own_level(proof):
    check_in_shares(NETWORK, reaching(BEST + 1e-3), "model", proof, 3, map)
    assert_rejected(proof, "a bound does not rule out")
    with pytest.raises(EvidenceError):
        check_in_shares(NETWORK, reaching(BEST), "model", proof, 3, map)


def test_no_edit_proves_a_false_claim(proof):
    plain, rng = bytearray(), np.random.default_rng(0)
    while proof:
        plain += (stream := zlib.decompressobj()).decompress(proof)
        proof = stream.unused_data
    for _ in range(150):
        edited = plain.copy()
        edited[int(len(plain) * rng.random() ** 3)] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)])
        assert_rejected(zlib.compress(edited))
    assert_rejected(zlib.compress(plain[:-20]), query=reaching(BEST + 1e-3))
    assert_rejected(zlib.compress(plain + b"E"), query=reaching(BEST + 1e-3))


def forged(moves=(-1,), weights=(1.0,), counts=(0,), nodes=(), multipliers=(), rows=(0,)):
    transcript = Transcript()
    transcript.begin_forest(rows)
    transcript.cells(moves, weights, counts, nodes, multipliers)
    transcript.end_region()
    return transcript.take()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (zlib.compress(b"E"), "no section"),
        (zlib.compress(b"IE"), "intervals do not rule out"),
        (zlib.compress(b"AE"), "no alternatives"),
        (forged(rows=()), "no rows"),
        (forged(weights=[0.0]), "a bound does not"),
        (forged(weights=[-1.0]), "not valid"),
        (forged(weights=[np.nan]), "not valid"),
        (forged(counts=[1], nodes=[40], multipliers=[-1e3]), "not valid"),
        (forged(counts=[1], nodes=[40], multipliers=[np.inf]), "not valid"),
        (forged(counts=[1], nodes=[0], multipliers=[3e38]), "a bound does not"),
        (forged(counts=[0], nodes=[40], multipliers=[1.0]), "do not match"),
        (forged(moves=[-1, -1]), "do not form a tree"),
        (forged(moves=[0, -1, -1]), "not inside its box"),
    ],
)
def test_a_forgery_is_rejected(body, cause):
    assert_rejected(body, cause)


def two_copies(content, count):
    """The model at x and at x + d, for d from -0.15 to 0.05 on the first input. The last input is d, scaled."""
    network, builder = load_model(content).network, NetworkBuilder(count + 1)
    moved = builder.inputs[:count].copy()
    moved[0] = builder.combine("moved", [(1.0, moved[0]), (0.2, builder.inputs[-1])], -0.15)
    return builder.build([builder.embed(network, x) for x in (builder.inputs[:count], moved)])


@pytest.mark.parametrize("seed", range(6))
def test_no_input_beats_its_inequalities_or_their_bound(seed):
    """Rows that a sampled input meets, with nothing to spare, on two copies behind a sigmoid or a softmax."""
    rng, classes = np.random.default_rng(seed), 2 + seed % 2
    trees = random_trees(rng, 5, 3, 3, outputs=1 if classes == 2 else classes)
    transform = "LOGISTIC" if classes == 2 else "SOFTMAX"
    node = first_generation(trees, "class", classlabels_int64s=range(classes), post_transform=transform)
    network = two_copies(tree_model(node, 3), 3)
    for values in neuron_values(network, rng.choice(cell_values(), (8, 4))):
        variables = list(map(Fraction, values[network.variables].tolist()))
        first, second = 4 + rng.choice(2 * classes, 2, replace=False)
        terms = ((first, Fraction(1)), (second, Fraction(-1)), (0, Fraction(1, 8)))[: rng.integers(1, 4)]
        row = Row(terms, sum(factor * variables[variable] for variable, factor in terms))
        assert is_met(row, variables)
        scene = scene_of(network, region_of(4, row))
        rows = scene.inequalities((row,))
        assert all(meets(values, each) for each in rows)
        if rows:
            forest = Forest(scene, (row,), rows)
            cells, nodes = forest.cells, np.arange(len(forest.parent))
            at = cells.holding(cells.neuron[cells.first], values[cells.neuron[cells.first]])
            ends, multipliers = np.array([at, at])[..., None], rng.random(len(nodes)) * 1e-3
            assert upper_bounds(forest, ends, rng.random((1, len(rows))), 0 * nodes, nodes, multipliers) >= 0


def meets(values, inequality):
    return sum(factor * Fraction(values[neuron]) for neuron, factor in inequality.atoms.items()) <= inequality.bound


@pytest.mark.parametrize(("classes", "transform"), [(2, "LOGISTIC"), (4, "SOFTMAX")])
def test_a_change_of_a_probability_needs_a_change_of_the_sums(classes, transform):
    rng = np.random.default_rng(0)
    trees = random_trees(rng, 5, 3, 3, outputs=1 if classes == 2 else classes)
    node = first_generation(trees, "class", classlabels_int64s=range(classes), post_transform=transform)
    network, seen = two_copies(tree_model(node, 3), 3), 0
    scene = scene_of(network, region_of(4))
    for values in neuron_values(network, rng.random((120, 4))):
        if abs(change := values[network.outputs[classes + 1]] - values[network.outputs[1]]) > 1e-3:
            sign, seen = Fraction(int(np.sign(change))), seen + 1
            case = (Row(((5, sign), (5 + classes, -sign)), -abs(Fraction(change))),)
            rows = scene.alternatives(case) if classes > 2 else scene.inequalities(case)[:1]
            assert any(meets(values, row) and row.bound < -3.9 * abs(change) for row in rows)
    assert seen > 5


def test_a_change_behind_a_log_link_needs_a_change_of_the_sums():
    """Each pair that differs by just the row's amount meets the inequalities, so none of them can refute it."""
    rng = np.random.default_rng(0)
    link = [helper.make_node("Exp", ["y"], ["output"])]
    network, seen = two_copies(tree_model(first_generation(random_trees(rng, 2, 3, 3)), 3, after=link), 3), 0
    scene = scene_of(network, region_of(4))
    for values in neuron_values(network, rng.random((400, 4))):
        one, other = values[network.outputs]
        if abs(change := other - one) > 1e-3:
            sign, seen = Fraction(int(np.sign(change))), seen + 1
            rows = scene.inequalities((Row(((4, sign), (5, -sign)), -abs(Fraction(change))),))
            assert all(meets(values, row) for row in rows)
            assert rows[0].bound < -0.9 * np.log1p(abs(change) / np.exp(2))
    assert seen > 5


def test_a_limit_outside_the_intervals_is_impossible():
    scene = scene_of(NETWORK, region_of(FEATURES))
    with pytest.raises(Impossible):
        replace(scene, limits={int(NETWORK.outputs[0]): (100.0, np.inf)}).inequalities(())
