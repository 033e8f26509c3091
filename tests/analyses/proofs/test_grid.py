"""Trees over a layer's whole numbers: what the checker must reject."""

import struct

import pytest

from encoders.builder import NetworkBuilder
from tests.support.networks import box_query, row
from tests.support.proofs import listed, rejection


def network():
    """(round(x) - 2)^2 by ReLUs, on x in [0, 3]: 4, 1, 0, 1."""
    builder = NetworkBuilder(1)
    whole = builder.whole("q", builder.combine("x", [(1.0, builder.inputs)]))
    hinges = builder.elementwise("h", "relu", builder.affine("z", [[1], [1], [1]], whole, [0, -1, -2]))
    return builder.build(builder.affine("y", [[-3, 2, 2]], hinges, 4))


def between(low, high):
    return box_query(network(), 0, 3, [row({1: -1}, -low), row({1: 1}, high)])


def body(*batches, layer=1, ends=(0, 3)):
    return b"G" + listed(layer) + struct.pack("<2i", *ends) + b"".join(listed(*batch) for batch in batches) + b"E"


EVERY_POINT = [0], [0, 0], [-1] * 4


def test_no_value_lies_between_two_steps():
    assert rejection(network(), between(1.5, 3.5), body(*EVERY_POINT)) is None


@pytest.mark.parametrize("value", [4, 1, 0])
def test_a_value_that_is_taken_is_not_ruled_out(value):
    assert "do not rule out" in rejection(network(), between(value, value + 0.1), body(*EVERY_POINT))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (body([-1]), "do not rule out"),
        (body([0], [-1, -1]), "do not rule out"),
        (body([0], [0, -1], [-1, -1], ends=(1, 3)), "leaves values out"),
        (body([0], [0, -1], [-1, -1], ends=(0, 2)), "leaves values out"),
        (body(*EVERY_POINT, layer=0), "needs a layer of roundings"),
        (body(*EVERY_POINT, layer=9), "does not exist"),
        (body([1]), "does not exist"),
        (body([0], [0, 0], [0, -1, -1, -1]), "a single value is halved"),
        (body([0], []), "is empty"),
        (body([0], [0, 0], [-1] * 3), "entries|ends before"),
    ],
)
def test_a_faulty_tree_is_rejected(content, cause):
    assert any(part in rejection(network(), between(1.5, 3.5), content) for part in cause.split("|"))
