"""Certificate bodies: written by hand, found by the search, and mutated to be offered for false properties."""

import io
import struct
import zlib
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from analyses.engine import neuron_search
from analyses.engine.crew import Crew
from analyses.engine.decision import Options
from analyses.engine.driver import decide
from analyses.engine.kernels import native
from analyses.engine.lemmas import Effort, prove_lemmas
from analyses.engine.root import narrow_bounds
from analyses.engine.split_tree import SplitTree
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_domain
from analyses.proofs.checker import check
from encoders.evaluate import output_values
from encoders.network import Network
from specs.errors import EvidenceError
from specs.query import Query
from tests.support.networks import box_query, random_network, row, samples

ODD_NUMBERS = [
    *(struct.pack("<i", value) for value in (-3, -2, -1, 0, 1, 2, 255, 2**31 - 1, -(2**31))),
    *(struct.pack(kind, value) for kind in ("<f", "<d") for value in (np.nan, np.inf, -np.inf, -1, 3e38, -3e38, 1e-45)),
    *(struct.pack("<d", value) for value in (1.7e308, -1.7e308, 5e-324)),
]


def listed(*values):
    return struct.pack(f"<{len(values) + 1}i", len(values), *values)


def doubles(*values):
    return struct.pack(f"<{len(values)}d", *values)


def singles(*values):
    return struct.pack(f"<{len(values)}f", *values)


def unpacked(body):
    content = b""
    while body:
        stream = zlib.decompressobj()
        content, body = content + stream.decompress(body), stream.unused_data
    return content


def rejection(network, query, content, arithmetic="model", checker=check):
    """Why the uncompressed body is rejected, or None."""
    try:
        checker(network, query, arithmetic, io.BytesIO(zlib.compress(content)))
    except EvidenceError as error:
        return str(error)
    return None


def proof_by_boxes(network, query, arithmetic="model", budget=3000):
    options = Options(budget=budget, certify=True, falsify=False, threads=1, arithmetic=arithmetic)
    body = decide(network, query, lambda _: False, options).certificate
    return body and unpacked(body)


def proof_by_splits(network, query, arithmetic="model", budget=1500):
    """With a round of tuned bounds and one of lemmas, which the search itself saves for hard problems."""
    native.load()
    with Crew(1, None) as crew:
        target, transcript = Target(network, query.regions[0], arithmetic, lambda _: False, crew), Transcript()
        domain = new_domain(target.packed, target.role, target.low, target.high)
        if narrow_bounds(target.packed, domain, crew) < len(network.layers):
            return None
        narrow_bounds(target.packed, domain, crew, neuron_search.TUNING_STEPS, transcript)
        list(prove_lemmas(target, domain, Effort(2, 1), transcript))
        tree, start = SplitTree(target, domain, np.arange(target.rows.case_count), True), crew.subproblems
        transcript.extend(tree.bound_roots())
        while not tree.finished and crew.subproblems < start + budget:
            tree.advance()
        return unpacked(transcript.take() + tree.body()) + b"E" if tree.finished and not tree.stuck else None


@dataclass
class NearMiss:
    """A true property with its proof, and a false one that differs only in a threshold."""

    network: Network
    true: Query
    false: Query
    content: bytes


def near_miss(rng, operations, prove, arithmetic="model", inputs=2, width=6):
    """The proof is of the tightest of a few thresholds that the search can manage."""
    network, radius = random_network(rng, inputs, operations, width), min(1, 2 / inputs)
    points = samples(rng, -radius, radius, inputs).astype(np.float32).astype(float)
    values = output_values(network, points)
    (least, other), spread = values[values[:, 0].argmin()], np.ptp(values[:, 0])
    beside = row({inputs + 1: 1, 0: Fraction(1, 3)}, other + 1)  # met at the least point

    def query(margin):
        too_high = [row({inputs: -1}, -least - 3 * spread)]
        return box_query(network, -radius, radius, [row({inputs: 1}, least - margin * spread), beside], too_high)

    for margin in (0.003, 0.03, 0.3, 3):
        if content := prove(network, query(margin), arithmetic):
            return NearMiss(network, query(margin), query(-1e-9), content)
    return None


def mutated(rng, content):
    """One to three changes: a bit, an odd number, or a stretch that is dropped, repeated, zeroed or cut off."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(max(len(content), 1)), rng.choice([1, 4, 4, 8, 12, 40])
        aligned = at - (at - 1) % 4 if at else 0
        odd = ODD_NUMBERS[rng.integers(len(ODD_NUMBERS))]
        match rng.integers(9):
            case 0 | 1 if content:
                content[at] ^= 1 << rng.integers(8)
            case 2 | 3:
                content[aligned : aligned + len(odd)] = odd
            case 4:
                content[at : at + len(odd)] = odd
            case 5:
                del content[aligned : aligned + length]
            case 6:
                content[aligned:aligned] = content[aligned : aligned + length]
            case 7:
                content[at : at + length] = bytes(length)
            case _:
                content[at:] = b"E"
    return bytes(content)
