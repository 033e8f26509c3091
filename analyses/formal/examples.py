"""Looks for the examples that keep a proof from being vacuous."""

from collections.abc import Iterator, Sequence

import numpy as np

from analyses.claims.argument import AllOf, Argument, Claim, Lazy, Premise
from analyses.formal.prover import Prover
from encoders.network import Floats

PROBED_REGIONS = 8
SIZES = (1.0, 1e3, 1e9)  # of the values to try where a range is very wide


def find_examples(prover: Prover, premises: Sequence[Premise], method: str = "auto") -> bool:
    """Whether each premise has one. The search stops at the first that has none."""
    return all(_refuted(prover, premise.denial, method) for premise in premises)


def _refuted(prover: Prover, denial: Argument, method: str) -> bool:
    if isinstance(denial, Lazy):
        return _refuted(prover, denial.force(), method)
    if isinstance(denial, AllOf):
        return any(_refuted(prover, part, method) for part in denial.parts)
    assert isinstance(denial, Claim)
    return prover.find_example(denial, _probes(denial, prover.options.seed), method).status == "violated"


def _probes(claim: Claim, seed: int) -> Iterator[Floats]:
    """The regions' centres, and then points of ever larger size, moved into them."""
    boxes = [np.array([region.lower, region.upper], dtype=float) for region in claim.query.regions[:PROBED_REGIONS]]
    yield from (box.mean(axis=0) for box in boxes)
    random = np.random.default_rng(seed)
    for size in SIZES:
        for lower, upper in boxes:
            point = size * random.standard_normal(len(lower))
            yield from (np.clip(sign * point, lower, upper) for sign in (1, -1))
