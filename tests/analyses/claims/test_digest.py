from dataclasses import replace
from fractions import Fraction

import numpy as np

from analyses.claims.argument import Claim
from encoders.network import Affine, Elementwise, Error, Network
from specs.query import Query, Region, Row

AFFINE = Affine("dense", np.array([[[2.0]]]), np.array([[1]]), np.array([0.5]), Error(1e-7))
NETWORK = Network(1, (AFFINE, Elementwise("bend", "relu", np.array([2]))), np.array([3]))
ROW = Row(((1, Fraction(1)),), Fraction(1, 3))
REGION = Region((Fraction(0),), (Fraction(1),), ((ROW, ROW),))


def digest(network=NETWORK, region=REGION, **more):
    return Claim(network, Query(1, 1, (region,)), **more).digest


def with_layer(**changes):
    return replace(NETWORK, layers=(replace(AFFINE, **changes), NETWORK.layers[1]))


def test_the_digest_is_fixed_since_archives_hold_it():
    assert digest() == "bb5fc420eb8c76c35e620e67c79bd85fc6928ced83e1d8b6d0e83422073702b1"


def test_the_name_and_the_layout_in_memory_do_not_count():
    laid_out = with_layer(weights=np.array([[[2.0]]], ">f8"), operands=np.array([[1]], np.int32))
    assert digest(laid_out, name="other") == digest()


def test_everything_that_the_checker_reads_counts():
    networks = [
        with_layer(weights=np.nextafter(AFFINE.weights, 3)),
        with_layer(bias=np.array([0.25])),
        with_layer(operands=np.array([[0]])),
        with_layer(rounding=Error(0.0, 1e-7)),
        with_layer(rounding=Error(), slack=Error(1e-7)),
        replace(NETWORK, layers=(AFFINE, Elementwise("bend", "tanh", np.array([2])))),
        replace(NETWORK, outputs=np.array([2])),
        replace(NETWORK, element_type=np.float64),
    ]
    rows = [replace(ROW, strict=True), replace(ROW, bound=Fraction(1 / 3)), replace(ROW, terms=((0, Fraction(1)),))]
    regions = [
        replace(REGION, lower=(Fraction(1, 10**30),)),
        replace(REGION, upper=(Fraction(2),)),
        replace(REGION, cases=((ROW,), (ROW,))),
        replace(REGION, cases=((),)),
        replace(REGION, cases=()),
        *(replace(REGION, cases=((ROW, row),)) for row in rows),
    ]
    digests = [digest(), *map(digest, networks), *(digest(region=region) for region in regions)]
    assert len(set(digests)) == len(digests)
