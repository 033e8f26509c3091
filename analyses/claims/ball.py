"""The inputs within a Euclidean distance of one point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.claims.argument import AnyClaim, Claim, CustomClaim, Witness
from analyses.claims.black_box import BlackBox
from analyses.claims.builder import ClaimBuilder
from analyses.claims.digest import data_digest
from analyses.claims.neighbourhood import ROOM, Neighbourhood
from analyses.claims.subject import STORED
from analyses.claims.terms import constant, term_of
from analyses.parallel import Map
from analyses.proofs.ball import BODY, Ball, is_ruled_out
from analyses.proofs.rules import Rules
from encoders.network import Arithmetic, Floats, Network
from specs.errors import EvidenceError, InputError
from specs.formula import all_of, compare

FEW_INPUTS = 16  # up to which the engine's splitting gains more than the ball's own bounds
INSIDE = 1 - 2.0**-30  # covers the rounding of a distance
WELL_INSIDE = 1 - 2.0**-10  # and that of a point to float32, nearly always


@dataclass(frozen=True, eq=False)
class BallClaim(CustomClaim):
    """`box` is about one region, and this is about its points in the ball. `box` replays only those."""

    box: Claim
    ball: Ball
    name: str = ""

    @cached_property
    def digest(self) -> str:
        return data_digest(["ball", self.box.digest, self.ball])

    def witness(self, point: Floats) -> Witness | None:
        return self.box.witness(point)

    def is_broken_by(self, witness: Witness) -> bool:
        return self.box.is_broken_by(witness)

    def check(self, certificate: bytes, arithmetic: Arithmetic, deadline: float, spread: Map) -> None:
        assert isinstance(self.box.network, Network)
        rules, (region,) = Rules(self.box.network, arithmetic, deadline), self.box.query.regions
        if certificate != BODY or not is_ruled_out(rules, region, self.ball):
            raise EvidenceError("the bounds on the ball do not rule out a violation")


class Euclidean(Neighbourhood):
    """At size s, the inputs x of the domain with `sum(((x_i - centre_i) / reach_i)^2) <= s^2`. `region` holds them."""

    def claim(self, size: Fraction) -> AnyClaim:
        def is_violation(witness: Witness) -> bool:
            return self.size_of(witness) <= INSIDE * size and self.goal.is_broken(witness)

        if (subject := self.goal.analysed).inputs.codings:
            raise InputError(
                f"`euclidean` needs inputs that take any real number, which those of '{subject.name}' do not"
            )
        box = replace(self.box_claim(size), is_violation=is_violation)
        if isinstance(box.network, BlackBox):
            inside = replace(box.network, with_whole_numbers=lambda points: self._inside(points, WELL_INSIDE * size))
            return replace(box, network=replace(inside, variant=b"ball"))
        if np.count_nonzero(self.reach) > FEW_INPUTS and not box.network.has_trees:
            return BallClaim(box, Ball(self.centre, self.reach * float(size) * ROOM))
        return self._with_distance(size, is_violation)

    def _with_distance(self, size: Fraction, is_violation: Callable[[Witness], bool]) -> Claim:
        """The squared distance is one more output of the network."""
        subject, region, moves = self.goal.analysed, self.region(size), self.reach > 0
        claims = ClaimBuilder(subject.inputs.names, subject.element_type, real=True)
        layers, reach = claims.builder, self.reach[moves]
        offsets = layers.combine(
            "distance", [(1 / reach, layers.inputs[moves])], -self.centre[moves] / reach, slack=STORED
        )
        (total,) = layers.affine(
            "distance", np.ones((1, len(reach))), layers.elementwise("distance", "square", offsets)
        )
        near = compare("<=", term_of(total), constant((size * Fraction(ROOM)) ** 2))
        broken = self.goal.violation(claims.apply(subject, claims.inputs))
        return claims.claim(
            all_of([claims.within(zip(region.lower, region.upper, strict=True)), near, broken]), is_violation
        )

    def size_of(self, witness: Witness) -> float:
        return float(np.linalg.norm(self.moves(self.point(witness))))

    def within(self, witness: Witness, size: float) -> Witness:
        return list(map(Fraction, self._inside(self.point(witness), size).tolist()))

    def _inside(self, points: Floats, size: float) -> Floats:
        """Each [..., inputs], drawn toward the centre until it is within the size."""
        sizes = np.linalg.norm(self.moves(points), axis=-1, keepdims=True)
        return np.asarray(self.centre + (points - self.centre) * size / np.maximum(sizes, size))
