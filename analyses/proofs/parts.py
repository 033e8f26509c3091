"""A proof that was spread over a cluster: halvings of the query's regions, and then one body for all the parts."""

from dataclasses import replace

import numpy as np

from analyses.proofs.reader import require
from specs.query import Query, Region

MAGIC = b"PARTS 1\n"  # no zlib stream starts like this
WHOLE, CASES = -1, -2  # the moves that are not the number of an input to halve
DEEPEST = 100
MOST_ENDS = 1 << 25  # moves times inputs


def halves(region: Region, move: int) -> tuple[Region, Region]:
    if move == CASES:
        count = len(region.cases) // 2
        return replace(region, cases=region.cases[:count]), replace(region, cases=region.cases[count:])
    middle = (region.lower[move] + region.upper[move]) / 2
    lower, upper = ((*ends[:move], middle, *ends[move + 1 :]) for ends in (region.lower, region.upper))
    return replace(region, upper=upper), replace(region, lower=lower)


def opened(query: Query, certificate: bytes) -> tuple[Query, bytes]:
    """The query as a certificate divides it, and the proof of that query."""
    if not certificate.startswith(MAGIC):
        return query, certificate
    start = len(MAGIC) + 4
    count = int.from_bytes(certificate[len(MAGIC) : start], "little")
    end = start + 4 * count
    require(end <= len(certificate), "the list of halvings is cut short")
    require((count - len(query.regions)) * (query.input_count + 64) <= MOST_ENDS, "there are too many halvings")
    waiting, regions = [(region, 0) for region in reversed(query.regions)], []
    for move in np.frombuffer(certificate[start:end], "<i4").tolist():
        fits = waiting and CASES <= move < query.input_count and waiting[-1][1] <= DEEPEST
        require(fits, "the halvings do not fit the query")
        region, depth = waiting.pop()
        if move == WHOLE:
            regions.append(region)
        else:
            waiting += [(half, depth + 1) for half in reversed(halves(region, move))]
    require(not waiting, "the halvings leave a part of the query out")
    return replace(query, regions=tuple(regions)), certificate[end:]
