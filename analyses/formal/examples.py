"""Looks for the examples that keep a proof from being vacuous."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from analyses.claims.argument import AllOf, Argument, Claim, Lazy, Premise
from analyses.claims.terms import ANY_VALUE
from analyses.formal.prover import ENGINE_ALONE, Prover
from encoders.network import Floats
from specs.query import Region

PROBED_REGIONS = 8
REACHES = (10, 10**3, 10**6, 10**9)  # tried in turn for a free variable, whose own range is too wide to search
REACH_SECONDS = 1.0


def find_examples(prover: Prover, premises: Sequence[Premise]) -> bool:
    """Whether each premise has one. The search stops at the first that has none."""
    return all(_refuted(prover, premise.denial) for premise in premises)


def _refuted(prover: Prover, denial: Argument) -> bool:
    if isinstance(denial, Lazy):
        return _refuted(prover, denial.force())
    if isinstance(denial, AllOf):
        return any(_refuted(prover, part) for part in denial.parts)
    assert isinstance(denial, Claim)
    regions = denial.query.regions[:PROBED_REGIONS]
    if any(ANY_VALUE[0] in region.lower or ANY_VALUE[1] in region.upper for region in regions):
        answer = prover.find_example(denial, _within_reach(prover, denial, regions), "smt")
    else:
        answer = prover.find_example(denial, map(_centre, regions))
    return answer.status == "violated"


def _centre(region: Region) -> Floats:
    return np.array([region.lower, region.upper], dtype=float).mean(axis=0)


def _within_reach(prover: Prover, claim: Claim, regions: Sequence[Region]) -> Iterator[Floats]:
    """The centres of the regions, and then what the engine finds there, with free variables held to ever more."""
    for reach in REACHES:
        cut = tuple(_cut(region, Fraction(reach)) for region in regions)
        yield from map(_centre, cut)
        narrower = replace(claim, query=replace(claim.query, regions=cut))
        if witness := prover.explore(narrower, seconds=prover.time_for(REACH_SECONDS), method=ENGINE_ALONE).witness:
            yield np.array(witness, dtype=float)


def _cut(region: Region, reach: Fraction) -> Region:
    sides = list(zip(region.lower, region.upper, strict=True))
    lower = tuple(min(high, Fraction()) - reach if low == ANY_VALUE[0] else low for low, high in sides)
    upper = tuple(max(low, Fraction()) + reach if high == ANY_VALUE[1] else high for low, high in sides)
    return Region(lower, upper, region.cases)
