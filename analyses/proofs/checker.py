"""Checks the body of a certificate, as docs/certificate-format.md defines it. Nothing here searches."""

import io
import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from itertools import chain
from typing import BinaryIO

import numpy as np
from threadpoolctl import ThreadpoolController

from analyses.proofs.boxes import BoxTrees
from analyses.proofs.grid import GridProof
from analyses.proofs.reader import Reader, as_the_body_asks, require
from analyses.proofs.rules import WHOLE, Rules, Share
from analyses.proofs.splits import RegionProof
from encoders.network import Arithmetic, Network
from specs.errors import EvidenceError
from specs.query import Query, Region

SMALL_NETWORK = 8192  # neurons


def check(
    network: Network,
    query: Query,
    arithmetic: Arithmetic,
    body: BinaryIO,
    share: Share = WHOLE,
    deadline: float = math.inf,
) -> None:
    """Return only if the body proves that no region has a violation. Otherwise raise `EvidenceError`.

    Past the deadline, raise `TimeoutError`. That is by `time.time()`, since a share may run on another machine.
    """
    if network.has_trees:
        from analyses.proofs.trees.checker import check_trees

        return check_trees(network, query, arithmetic, Reader(body), share, deadline)
    reader = Reader(body)
    rules = Rules(as_the_body_asks(network, reader), arithmetic, deadline)
    trees = BoxTrees(rules, share, query.whole)
    # Infinities and NaNs are left to spread, and no comparison that accepts is true of a NaN.
    with np.errstate(all="ignore"):
        try:
            for number, region in enumerate(query.regions):
                try:
                    _check_region(rules, number, region, reader, trees, share)
                except EvidenceError as error:
                    raise EvidenceError(error.cause, place=error.place or f"region {number}") from None
            trees.flush()
        except OverflowError:
            raise EvidenceError("the spec holds a number beyond the range of float64") from None
    reader.finish()
    return None


def check_in_shares(
    network: Network,
    query: Query,
    arithmetic: Arithmetic,
    body: bytes,
    count: int,
    spread: Callable[..., Iterable[int]],
    deadline: float = math.inf,
) -> None:
    """As `check`, side by side. `spread` is a `map`, perhaps over other processes."""
    check_share = partial(_check_share, network, query, arithmetic, body, count, deadline)
    passed = (spread if count > 1 else map)(check_share, range(count))
    require(count > 0 and list(passed) == list(range(count)), "a share of it was not checked")


def _check_share(
    network: Network, query: Query, arithmetic: Arithmetic, body: bytes, count: int, deadline: float, number: int
) -> int:
    with _blas_for(network):
        check(network, query, arithmetic, io.BytesIO(body), Share(number, count), deadline)
    return number


def _blas_for(network: Network) -> AbstractContextManager[object]:
    """One thread for many small products: on a busy machine, several wait for each other and are far slower."""
    return nullcontext() if network.size > SMALL_NETWORK else _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _check_region(rules: Rules, number: int, region: Region, reader: Reader, trees: BoxTrees, share: Share) -> None:
    letters = iter(partial(reader.take, 1), b"E")
    if (first := next(letters, None)) == b"I":
        from analyses.proofs.guarantees import without_closed_cases

        region, first = without_closed_cases(rules, region, reader), next(letters, None)
    is_open, proof = np.ones(len(region.cases), bool), None
    for letter in chain([first], letters) if first else ():
        require(letter in b"BGQTLN", f"there is no section {letter!r}")
        if letter in b"BGQ":
            if letter == b"B":
                trees.check(number, region, reader)
            elif letter == b"Q":
                from analyses.proofs.taylor.tree import check_taylor_trees

                check_taylor_trees(rules, region, reader, share)
            else:
                GridProof(rules, number, region, reader).check(share)
            is_open[:] = False
            continue
        proof = proof or RegionProof(rules, number, region, reader, share)
        if letter == b"T":
            proof.tuned_bounds()
        elif letter == b"L":
            proof.lemmas()
        else:
            is_open[proof.split_tree()] = False
    if is_open.any():
        raise EvidenceError(f"nothing closes case {is_open.argmax()}")
