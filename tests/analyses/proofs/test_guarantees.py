"""The ranges that operators guarantee: a Clip's very limits, and a gated state."""

from fractions import Fraction

import numpy as np
import pytest

from analyses.proofs.checker import check
from analyses.proofs.exact import check_exactly
from encoders.blends import blends
from encoders.builder import NetworkBuilder
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Error
from encoders.operators.piecewise import clamp
from tests.support.networks import box_query, row
from tests.support.proofs import listed, proof_by_boxes, rejection

BOTH = b"I" + listed(0, 1) + b"E"


def clipped(low=-2.0, high=3.0, gain=9.5, after=1.0):
    math = RoundingBuilder(1, np.float32)
    y = clamp(math, math.rescale(math.inputs, gain), low, high)
    return math.finish(math.rescale(y, after))


def outside(network, low, high, strict=True):
    output = network.input_count
    return box_query(network, -1, 1, [row({output: 1}, low, strict)], [row({output: -1}, -high, strict)])


@pytest.mark.parametrize("checker", [check, check_exactly])
def test_a_clip_holds_its_very_limits_and_no_more(checker):
    network, hair = clipped(), Fraction(1, 10**30)
    assert proof_by_boxes(network, outside(network, -2, 3)) == BOTH
    assert rejection(network, outside(network, -2, 3), BOTH, checker=checker) is None
    for query in (outside(network, -2 + hair, 3), outside(network, -2, 3 - hair), outside(network, -2, 3, False)):
        assert "do not rule out" in rejection(network, query, BOTH, checker=checker)
    assert "nothing closes" in rejection(network, outside(network, -2, 3), b"I" + listed(1) + b"E", checker=checker)
    assert "no section" in rejection(network, outside(network, -2, 3), b"I" + listed() + BOTH, checker=checker)


@pytest.mark.parametrize("checker", [check, check_exactly])
def test_the_other_cases_are_left_to_the_search(checker):
    builder = NetworkBuilder(1)
    x = builder.affine("x", [[9.5], [5.0]], builder.inputs)
    network = builder.build(builder.elementwise("y", "relu", builder.affine("gap", [[2, -1.9]], x)))
    content = proof_by_boxes(network, outside(network, 0, 10))
    assert content.startswith(b"I" + listed(0)) and not rejection(
        network, outside(network, 0, 10), content, checker=checker
    )
    assert rejection(network, outside(network, 0, 9), content, checker=checker)


def test_a_clip_guarantees_nothing_past_an_overflow_or_a_later_rounding():
    network = clipped(gain=1e38)
    assert "do not rule out" in rejection(network, outside(network, -2, 3), BOTH)
    network = clipped(after=0.3)
    assert "do not rule out" in rejection(network, outside(network, -2 * Fraction(0.3), 3 * Fraction(0.3)), BOTH)


def gated(blend, steps=12):
    builder = NetworkBuilder(2)
    state = builder.elementwise("start", "tanh", builder.affine("x", [[0, 9]], builder.inputs))
    for _ in range(steps):
        gate, fresh = (
            builder.elementwise(name, name, builder.affine("x", [weights], builder.inputs))
            for name, weights in (("sigmoid", [9, 0]), ("tanh", [0, 9]))
        )
        state = blend(builder, gate, fresh, state)
    return builder.build(state)


def as_gru(builder, z, n, h, rest=1.0):
    parts = builder.product("", builder.combine("", [(-1.0, z)], rest), n), builder.product("", z, h)
    return builder.combine("", [(1.0, part) for part in parts])


def as_gru_cell(builder, z, n, h):
    return builder.combine("", [(1.0, builder.product("", builder.combine("", [(1.0, h), (-1.0, n)]), z)), (1.0, n)])


def with_scaled_gate(builder, z, n, h):
    return as_gru(builder, builder.combine("", [(-1.0, z)], 1.0), n, h)


@pytest.mark.parametrize("blend", [as_gru, as_gru_cell, with_scaled_gate])
def test_a_gated_state_stays_within_one(blend):
    network = gated(blend)
    assert proof_by_boxes(network, outside(network, -1.001, 1.001)) == BOTH
    assert rejection(network, outside(network, -1.001, 1.001), BOTH) is None
    assert "do not rule out" in rejection(network, outside(network, -1.001, 0.999), BOTH)


def test_gates_that_do_not_add_up_to_one_guarantee_no_such_range():
    network = gated(lambda *parts: as_gru(*parts, rest=1.1))
    assert "do not rule out" in rejection(network, outside(network, -2, 2), BOTH)


def test_a_square_has_no_extremes_at_its_corners():
    assert not blends(gated(lambda builder, z, n, h: as_gru(builder, z, z, h), steps=1))


def test_each_error_in_a_blend_is_charged():
    def erring(builder, z, n, h):
        return as_gru(
            builder, builder.combine("", [(1.0, z)], rounding=Error(absolute=0.1)), n, builder.combine("", [(-1.0, n)])
        )

    network = gated(erring, steps=1)  # (1 - 2 z) n, where z reaches from -0.1 to 1.1
    assert "do not rule out" in rejection(network, outside(network, -1.19, 1.19), BOTH)
    assert rejection(network, outside(network, -1.5, 1.5), BOTH) is None
