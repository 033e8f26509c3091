"""Offers mutated proofs of true properties for false ones that differ only in a threshold. None may pass or crash.

python -m benchmarks.certificate_mutations [--count 10000] [--seed 0]

The networks are random graphs with every kind of layer. Each false property is violated at a sampled point.
"""

import argparse
import itertools
import re
import sys
from collections import Counter

import numpy as np

from tests.support.networks import OPERATIONS
from tests.support.proofs import mutated, near_miss, proof_by_boxes, proof_by_splits, rejection

EACH = 100  # mutations of one proof


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, reasons, proofs = np.random.default_rng(arguments.seed), Counter[str](), 0
    kinds = itertools.cycle(itertools.product(OPERATIONS, (proof_by_boxes, proof_by_splits), ("model", "real")))
    while reasons.total() < arguments.count:
        operation, prove, arithmetic = next(kinds)
        if miss := near_miss(rng, ("relu", operation), prove, arithmetic):
            proofs += 1
            if why := rejection(miss.network, miss.true, miss.content, arithmetic):
                sys.exit(f"a true proof was rejected: {why}")
            for _ in range(EACH):
                why = rejection(miss.network, miss.false, mutated(rng, miss.content), arithmetic)
                reasons[re.sub(r"-?(\d[\d.,e+-]*|inf)|b['\"].*", "_", why.split(": ")[-1]) if why else "ACCEPTED"] += 1
    for reason, count in reasons.most_common():
        print(f"{count:6}  {reason}")
    print(f"{reasons['ACCEPTED']} of {reasons.total()} mutations of {proofs} proofs were accepted")
    return int(reasons["ACCEPTED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
