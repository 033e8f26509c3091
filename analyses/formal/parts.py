"""Spreads one hard proof over a cluster: its regions are halved, and a part that takes too long is halved again.

The certificate lists the halvings and then each part's own proof. Parts are derived from the halvings and never
listed, so together they cover the query.
"""

import io
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from analyses.formal.decision import Cluster, Confirm, Decision, Map, Options
from analyses.proofs.parts import CASES, DEEPEST, MAGIC, WHOLE, halves, opened
from encoders.evaluate import input_gradient, neuron_values
from encoders.network import Arithmetic, Network
from specs.query import Query, Region

ALONE_SECONDS = 5.0  # most proofs end sooner than they could be spread
LOOK_SECONDS = 1.0
FIRST_ROUND_SECONDS = 5.0
ROUND_GROWTH = 2.0
PARTS_PER_WORKER = (4, 16)  # fewest and most in one round
MOST_FREE_INPUTS = 16  # with more, halving a box gains almost nothing
BETWEEN_PARTS = bytes.fromhex("789c030000000001")  # an empty zlib stream


@dataclass
class _Part:
    region: Region
    depth: int = 0
    move: int = WHOLE
    halves: list["_Part"] = field(default_factory=list)
    decision: Decision = field(default_factory=lambda: Decision("timeout"))

    def halve(self, move: int) -> list["_Part"]:
        self.move, self.halves = move, [_Part(half, self.depth + 1) for half in halves(self.region, move)]
        return self.halves

    def walk(self) -> Iterator["_Part"]:
        yield self
        for half in self.halves:
            yield from half.walk()


def _best_move(network: Network, part: _Part) -> int:
    """The input across whose range the rows change most, or else the cases."""
    region = part.region
    low, high = np.array(region.lower, float), np.array(region.upper, float)
    if part.depth >= DEEPEST or not region.cases:
        return WHOLE
    if not 0 < np.count_nonzero(high > low) <= MOST_FREE_INPUTS:
        return CASES if len(region.cases) > 1 else WHOLE
    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        values = neuron_values(network, random.uniform(low, high, (16, len(low))))
        seeds = np.zeros_like(values)
        for variable, coefficient in {term for case in region.cases for row in case for term in row.terms}:
            seeds[:, network.variables[variable]] += float(coefficient) * random.normal(size=len(values))
        slopes = np.nan_to_num(np.abs(input_gradient(network, values, seeds)).mean(axis=0))
    return int(np.argmax((slopes + 1e-30) * (high - low)))


def decide_in_parts(network: Network, query: Query, confirm: Confirm, options: Options, cluster: Cluster) -> Decision:
    """As `engine.decide`. `confirm` travels to the workers, and what they find is replayed here again."""
    from analyses.formal.engine import decide
    from analyses.formal.kernels import native

    search = partial(decide, network, confirm=confirm)
    roots = [_Part(region) for region in query.regions]
    native.load()  # a first compilation is outside the time limit
    deadline = time.monotonic() + options.timeout
    try:
        return search(query, options=replace(options, progress=_Lookout(network, roots, options.timeout, cluster)))
    except _HelpIsFree:
        waiting, seconds, subproblems = roots, FIRST_ROUND_SECONDS, 0
    while waiting and (left := deadline - time.monotonic()) > 0:
        workers = 1 + cluster.idle_workers()
        fewest, most = (count * workers for count in PARTS_PER_WORKER)
        waiting = _enough_parts(network, waiting, min(max(fewest, 2 * len(waiting)), most))
        turns = -(-len(waiting) // workers)
        each = replace(options, timeout=min(seconds, left / turns), threads=None, progress=None)
        queries = [replace(query, regions=(part.region,)) for part in waiting]
        for part, decision in zip(waiting, cluster.map(partial(search, options=each), queries), strict=True):
            part.decision, subproblems = decision, subproblems + decision.subproblems
            if decision.counterexample is not None and confirm(decision.counterexample):
                return replace(decision, subproblems=subproblems)
        waiting, seconds = [part for part in waiting if part.decision.status == "timeout"], seconds * ROUND_GROWTH
    return replace(_joined(roots), subproblems=subproblems)


class _HelpIsFree(Exception):
    """Ends the undivided search."""


class _Lookout:
    """Dividing starts the proof again, so it pays only while workers are idle and most of the time is left."""

    def __init__(self, network: Network, roots: list[_Part], seconds: float, cluster: Cluster) -> None:
        self._network, self._roots, self._cluster = network, roots, cluster
        self._next_look, self._last_look = time.monotonic() + ALONE_SECONDS, time.monotonic() + seconds / 2

    def __call__(self, _share: float) -> None:
        if not self._next_look <= time.monotonic() <= self._last_look:
            return
        self._next_look = time.monotonic() + LOOK_SECONDS
        divisible = len(self._roots) > 1 or _best_move(self._network, self._roots[0]) != WHOLE
        if divisible and self._cluster.idle_workers():
            raise _HelpIsFree


def _enough_parts(network: Network, parts: list[_Part], wanted: int) -> list[_Part]:
    whole: list[_Part] = []
    halvable = list(parts)
    while halvable and len(whole) + len(halvable) < wanted:
        part = halvable.pop(0)
        if (move := _best_move(network, part)) == WHOLE:
            whole.append(part)
        else:
            halvable += part.halve(move)
    return whole + halvable


def _joined(roots: list[_Part]) -> Decision:
    parts = [part for root in roots for part in root.walk()]
    leaves = [part for part in parts if not part.halves]
    statuses = {part.decision.status for part in leaves}
    shares = [1.0 if part.decision.status == "holds" else part.decision.proved_share for part in leaves]
    decision = Decision(
        "holds" if statuses == {"holds"} else "undecided",
        f"{leaves[0].decision.method}, in {len(leaves)} parts",
        proved_share=sum(share / 2**part.depth for share, part in zip(shares, leaves, strict=True)) / len(roots),
    )
    proofs = [part.decision.certificate for part in leaves]
    if "timeout" in statuses:
        decision.status = "timeout"
    elif statuses - {"holds"} == {"rounding"}:
        decision.status = "rounding"
    elif decision.status == "holds" and None not in proofs:
        moves = np.array([len(parts), *(part.move for part in parts)], "<i4")
        decision.certificate = b"".join([MAGIC, moves.tobytes(), BETWEEN_PARTS.join(filter(None, proofs))])
    return decision


def check_in_parts(network: Network, query: Query, arithmetic: Arithmetic, certificate: bytes, spread: Map) -> None:
    """As `checker.check`, for any certificate. Wherever the body is cut, each part needs a whole proof of its own."""
    query, body = opened(query, certificate)
    bodies = body.split(BETWEEN_PARTS)
    if not len(bodies) == len(query.regions) > 1:
        _check(network, arithmetic, (query, body))
        return
    proofs = [(replace(query, regions=(region,)), own) for region, own in zip(query.regions, bodies, strict=True)]
    list(spread(partial(_check, network, arithmetic), proofs))


def _check(network: Network, arithmetic: Arithmetic, proof: tuple[Query, bytes]) -> None:
    from analyses.proofs.checker import check

    check(network, proof[0], arithmetic, io.BytesIO(proof[1]))
