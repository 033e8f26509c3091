"""Bodies written by hand, which both checkers must judge alike."""

import io
import tracemalloc
import zlib
from dataclasses import replace
from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest

from analyses.proofs import boxes, splits
from analyses.proofs.checker import check
from analyses.proofs.exact import check_exactly
from encoders.network import Affine, Elementwise, Error, Network, Product
from specs.errors import EvidenceError
from tests.support.networks import box_query, row
from tests.support.proofs import doubles, listed, rejection, singles

BOTH = pytest.mark.parametrize("checker", [check, check_exactly])


def dense(weights, operands, bias=None, **errors):
    weights = np.array([weights], float)
    return Affine("dense", weights, np.array([operands]), np.array(bias or [0.0] * weights.shape[1]), **errors)


def function(name, *operands):
    return Elementwise(name, name, np.array(operands))


def graph(*layers):
    return Network(1, layers, np.array([1 + sum(layer.size for layer in layers)]))


def at_least(network, bound, low=-1, high=2):
    return box_query(network, low, high, [row({1: -1}, -Fraction(bound))])


# Neurons 2 and 3 are x, 4 and 5 their ReLUs, and the output 6 their difference: 0, which only a split shows.
TWINS = graph(dense([[1], [1]], [1]), function("relu", 2, 3), dense([[1, -1]], [4, 5]))
TRUE, FALSE = at_least(TWINS, 0.1), at_least(TWINS, 0)
ONE_BOX = b"B" + listed(-1) + b"E"


def tree(
    cases=(0,), slots=(4, 5), neuron=2, point=0.0, moves=(-1, -1), weights=(1, 1), multipliers=(0, 0),
    choices=(0, 0, 0, 254), opening=None,
):  # fmt: skip
    """Split at x = 0. Below, both ReLUs are under or over 0; above, both are under or over x."""
    head = (opening or b"N" + listed(*cases)) + listed(*slots) + listed(neuron) + doubles(point)
    return head + listed(*moves) + singles(*weights) + singles(*multipliers) + bytes(choices)


def lemma(code=13, point=0.01, **changes):
    """Claims that the output is at most the point."""
    return tree(opening=b"L" + listed(code) + doubles(point), **changes) + listed()


@BOTH
@pytest.mark.parametrize("content", [tree() + b"E", lemma() + tree() + b"E", b"T" + listed() * 2 + tree() + b"E"])
def test_a_split_closes_what_one_bound_cannot(checker, content):
    assert rejection(TWINS, TRUE, content, checker=checker) is None
    assert rejection(TWINS, FALSE, content, checker=checker)


MUST_REJECT = {
    "nothing": (b"", "ends before"),
    "no proof": (b"E", "nothing closes case 0"),
    "no end": (tree(), "ends before"),
    "more after the end": (tree() + b"EE", "goes on"),
    "an unknown section": (b"S" + tree() + b"E", "no section"),
    "an open box called closed": (ONE_BOX, "region 0, box 0: the box is called closed"),
    "a dropped box": (b"B" + listed(0) + listed(-1) + b"E", "ends before"),
    "a duplicated box": (b"B" + listed(0) + listed(-1, -1, -1) + b"E", "at most 2"),
    "an empty batch": (b"B" + listed() + b"E", "empty"),
    "an input past the last": (b"B" + listed(1) + listed(-1, -1) + b"E", "does not exist"),
    "an unknown move": (b"B" + listed(-4) + b"E", "does not exist"),
    "a tuned box without hints": (b"B" + listed(-3) + b"E", "ends before"),
    "a huge count": (b"B\xff\xff\xff\x7f", "at most"),
    "a negative count": (b"B\xff\xff\xff\xff", "at most"),
    "no case": (b"N" + listed() + listed() + b"E", "nothing closes"),
    "a case past the last": (tree(cases=(1,)) + b"E", "does not exist"),
    "a negative case": (tree(cases=(-1,)) + b"E", "does not exist"),
    "a dropped leaf": (tree(moves=(-1,), weights=(1,), multipliers=(0,), choices=(0, 254)) + b"E", "ends before"),
    "a duplicated leaf": (tree(moves=(-1,) * 3, weights=(1,) * 3, multipliers=(0,) * 3) + b"E", "at most 2"),
    "another split neuron": (tree(neuron=6) + b"E", "leaf 0: its bound is -"),
    "a split neuron past the last": (tree(neuron=14) + b"E", "does not exist"),
    "another split point": (tree(point=1.0) + b"E", "leaf 0: its bound is -"),
    "a split point outside the box": (tree(point=-9.0) + b"E", "leaf 1: its bound is -"),
    "a NaN split point": (tree(point=nan) + b"E", "not a finite"),
    "an infinite split point": (tree(point=inf) + b"E", "not a finite"),
    "a negative weight": (tree(weights=(1, -1)) + b"E", "leaf 1: a row's weight"),
    "a NaN weight": (tree(weights=(nan, 1)) + b"E", "leaf 0: a row's weight"),
    "an infinite weight": (tree(weights=(inf, 1)) + b"E", "leaf 0: a row's weight"),
    "a weight of 0": (tree(weights=(1, 0)) + b"E", "leaf 1: its bound"),
    "a NaN multiplier": (tree(multipliers=(0, nan)) + b"E", "leaf 1: a multiplier"),
    "an infinite multiplier": (tree(multipliers=(-inf, 0)) + b"E", "leaf 0: a multiplier"),
    "a multiplier of the wrong sign": (tree(multipliers=(-3e38, 0)) + b"E", "leaf 0: its bound"),
    "a bad choice": (tree(choices=(0, 0, 0, 0)) + b"E", "leaf 1: its bound"),
    "a choice above 1": (tree(choices=(0, 0, 0, 255)) + b"E", "above 254"),
    "slots out of order": (tree(slots=(5, 4)) + b"E", "rising order"),
    "an affine slot": (tree(slots=(4, 6)) + b"E", "not a nonlinear"),
    "a slot past the last": (tree(slots=(4, 7)) + b"E", "does not exist"),
    "a false lemma": (lemma(point=-0.01) + tree() + b"E", "leaf 0: its bound"),
    "a lemma of the other side": (lemma(code=12) + tree() + b"E", "leaf 0: its bound"),
    "a NaN lemma": (lemma(point=nan) + tree() + b"E", "not a finite"),
    "a lemma about neuron 0": (lemma(code=1) + tree() + b"E", "out of order"),
    "a tuned neuron past the last": (b"T" + listed() + listed(7) + listed() + tree() + b"E", "does not exist"),
}


@pytest.mark.parametrize("fault", MUST_REJECT)
def test_a_faulty_proof_of_a_true_property_is_rejected(fault):
    content, reason = MUST_REJECT[fault]
    assert reason in rejection(TWINS, TRUE, content)
    assert rejection(TWINS, TRUE, content, checker=check_exactly)


def tuned_box(weights, slopes):
    """`slopes` has the lower slope of each ReLU, in 255ths."""
    hints = bytes(weights).ljust(16, b"\0") + bytes(slopes.values()).ljust(16, b"\0")
    return b"B" + listed(-3) + hints + listed(*slopes)[4:].ljust(64, b"\0") + b"E"


@BOTH
def test_a_tuned_box_takes_only_slopes_that_stay_below_a_relu(checker):
    network = graph(dense([[1]], [1]), function("relu", 2))

    def at_most(bound):
        return box_query(network, -1, 2, [row({1: 1}, bound)])

    assert rejection(network, at_most(-0.1), tuned_box([1], {3: 0}), checker=checker) is None
    for weights, slopes in [([1], {}), ([0], {3: 0}), ([0, 1], {3: 0}), ([1], {2: 0, -1: 0, 99: 0}), ([1], {3: 255})]:
        assert "called closed" in rejection(network, at_most(-0.1), tuned_box(weights, slopes), checker=checker)
    for slope in (0, 128, 255):
        assert "called closed" in rejection(network, at_most(0), tuned_box([255], {3: slope}), checker=checker)


@BOTH
def test_a_tuned_box_closes_one_case_by_a_sum_of_its_rows(checker):
    network = Network(1, (dense([[1], [-1]], [1]), function("relu", 2, 3)), np.array([4, 5]))
    apart = [row({1: 1, 2: -1}, -0.01), row({1: -1, 2: 1}, -0.01)]
    met = [row({1: 1, 2: -1}, 0), row({1: -1, 2: 1}, 0)]
    assert rejection(network, box_query(network, -1, 1, apart), tuned_box([9, 9], {}), checker=checker) is None
    assert rejection(network, box_query(network, -1, 1, apart), tuned_box([9, 1], {}), checker=checker)
    for cases in ([met], [apart, met], [met, apart], [apart, []]):
        assert rejection(network, box_query(network, -1, 1, *cases), tuned_box([9, 9], {}), checker=checker)


def test_groups_keep_the_order_of_their_layers():
    content = b"T" + listed() + listed(6) + listed(2) + listed() + tree() + b"E"
    assert "out of order" in rejection(TWINS, TRUE, content)


@BOTH
def test_every_case_and_every_region_needs_a_proof(checker):
    (region,) = TRUE.regions
    for regions in [(region, region), (replace(region, cases=region.cases * 2),), (replace(region, cases=((),)),)]:
        assert rejection(TWINS, replace(TRUE, regions=regions), tree() + b"E", checker=checker)


def test_every_truncation_and_any_trailing_byte_is_rejected():
    body = zlib.compress(tree()) + zlib.compress(b"E")
    check(TWINS, TRUE, "model", io.BytesIO(body))
    for damaged in [*(body[:end] for end in range(len(body))), body + b"\0", body + b"x", body[:-1] + b"?"]:
        with pytest.raises(EvidenceError):
            check(TWINS, TRUE, "model", io.BytesIO(damaged))


@BOTH
@pytest.mark.parametrize(
    ("network", "query"),
    [
        # Rounding can add a hundredth.
        (net := graph(dense([[1]], [1], rounding=Error(0.01))), at_least(net, 2.01)),
        (net := graph(dense([[1]], [1], rounding=Error(absolute=0.02))), at_least(net, 2.01)),
        (net := graph(dense([[1, 0]], [1, 1], rounding=Error(per_term=0.003))), at_least(net, 2.01)),
        # The input itself is rounded up.
        (net := graph(dense([[1]], [1])), at_least(net, 0.1 + 1e-9, 0, 0.1)),
        (net, box_query(net, 0, 1, [row({0: 1, 1: -1}, -1e-9)])),
        # A subnormal input may be flushed to zero.
        (net, box_query(net, 1e-40, 1e-30, [row({1: 1}, 1e-42)])),
        # A hidden value overflows.
        (net := graph(dense([[1e38]], [1], rounding=Error()), dense([[1e-38]], [2])), at_least(net, 99, 0, 9)),
    ],
)
def test_a_proof_over_the_reals_does_not_cover_float32(checker, network, query):
    assert rejection(network, query, ONE_BOX, "real", checker) is None
    assert rejection(network, query, ONE_BOX, "model", checker)


@pytest.mark.parametrize(
    ("layers", "low", "high"),
    [
        ([dense([[1e-200]], [1]), dense([[1e-200]], [2])], 1, 1),
        ([dense([[1e-100]], [1]), dense([[1e-140]], [2]), dense([[1e-140]], [3])], 1, 1),
        ([Product("square", np.array([[1, 1]]))], 1e-200, 1e-200),
        ([function("square", 1)], 1e-200, 1e-200),
        ([function("exp", 1)], -800, -800),
        ([function("sigmoid", 1)], -800, -800),
        ([function("softplus", 1)], -800, -800),
    ],
)
def test_a_value_that_underflows_is_not_zero(layers, low, high):
    """It is above 1e-401, and is then multiplied by 1e450."""
    last = 1 + len(layers)
    network = graph(*layers, function("relu", last), *(dense([[1e90]], [last + step]) for step in range(1, 6)))
    assert rejection(network, at_least(network, 1, low, high), ONE_BOX, "real")


@pytest.mark.parametrize(("name", "low"), [("log", 0), ("sqrt", -1e-9), ("reciprocal", -1)])
def test_nothing_is_proved_where_the_model_is_undefined(name, low):
    network = graph(function(name, 1))
    assert "undefined" in rejection(network, at_least(network, 1e9, low, 1), ONE_BOX, "real")
    assert "undefined" in rejection(network, at_least(network, 1e9, low, 1), tree(slots=()), "real")


@BOTH
def test_cancellation_cannot_hide_a_violation(checker):
    network = graph(dense([[1e17], [1], [-1e17]], [1]), dense([[1, 1, 1]], [2, 3, 4]))
    assert rejection(network, at_least(network, 1, 0, 1), ONE_BOX, "real", checker)


@BOTH
def test_a_region_beyond_float64_is_rejected(checker):
    (region,) = TRUE.regions
    huge = replace(TRUE, regions=(replace(region, upper=(Fraction(10**400),)),))
    assert "float64" in rejection(TWINS, huge, ONE_BOX, checker=checker)


@pytest.mark.parametrize(
    ("start", "repeated", "reason"),
    [
        (b"B" + listed(0), listed(0, 0), "waiting at once"),
        (b"N" + listed(0) + listed(), listed(2) + doubles(0), "too deep"),
        (tree() + b"E", b"\0" * 16, "goes on"),
    ],
    ids=["boxes", "splits", "padding"],
)
def test_memory_does_not_grow_with_the_file(monkeypatch, start, repeated, reason):
    monkeypatch.setattr(boxes, "STACK_BYTES", 1 << 13)
    monkeypatch.setattr(splits, "STACK_BYTES", 1 << 16)
    body = io.BytesIO(zlib.compress(start + repeated * 2**20, 1))
    tracemalloc.start()
    with pytest.raises(EvidenceError, match=reason):
        check(TWINS, TRUE, "model", body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21
