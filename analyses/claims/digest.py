"""The SHA-256 by which a claim is known. It covers all that the checker reads, in a form that no platform changes."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from fractions import Fraction
from weakref import WeakKeyDictionary

import numpy as np

from analyses.claims.black_box import BlackBox
from encoders.network import Network
from specs.query import Query

_NETWORKS: WeakKeyDictionary[Network, str] = WeakKeyDictionary()  # thousands of claims may share one


def claim_digest(network: Network | BlackBox, query: Query) -> str:
    """A black box adds only its variant: it has no proofs, and each claim replays a counterexample for itself."""
    model = _network_digest(network).encode() if isinstance(network, Network) else b"black box" + network.variant
    digest = hashlib.sha256(model)
    digest.update(f" {query.input_count} {query.output_count}".encode())
    if query.whole:
        digest.update(f"\nwhole {_exact(sorted(query.whole))}".encode())
    for index, pieces in query.pieces:
        digest.update(f"\npieces of {index}: {_exact(end for piece in pieces for end in piece)}".encode())
    for region in query.regions:
        digest.update(f"\nregion {_exact(region.lower)} to {_exact(region.upper)}".encode())
        for case in region.cases:
            digest.update(b"\ncase")
            for row in case:
                terms = _exact(number for term in row.terms for number in term)
                digest.update(f"\n{terms} {'<' if row.strict else '<='} {_exact([row.bound])}".encode())
    return digest.hexdigest()


def _exact(numbers: Iterable[Fraction | int]) -> str:
    return " ".join([f"{number.numerator:x}/{number.denominator:x}" for number in numbers])


def _network_digest(network: Network) -> str:
    if network not in _NETWORKS:
        _NETWORKS[network] = data_digest(network)
    return _NETWORKS[network]


def data_digest(item: object) -> str:
    """Of dataclasses, sequences, arrays, texts and exact numbers, nested in any way."""
    digest = hashlib.sha256()
    for piece in _pieces(item):
        digest.update(len(piece).to_bytes(8, "little"))
        digest.update(piece)
    return digest.hexdigest()


def _pieces(item: object) -> Iterator[bytes]:
    """Every field of every layer, so that a new kind of layer or a new field cannot be left out."""
    if isinstance(item, type):
        yield np.dtype(item).name.encode()
    elif is_dataclass(item):
        yield type(item).__name__.encode()
        for member in fields(item):
            yield from _pieces(getattr(item, member.name))
    elif isinstance(item, tuple | list):
        yield f"{len(item)} items".encode()
        for entry in item:
            yield from _pieces(entry)
    elif item is None or isinstance(item, str | Fraction):
        yield ascii(item).encode()
    else:
        array = np.asarray(item)
        array = array.astype("<i8" if array.dtype.kind in "biu" else "<f8", casting="same_kind", copy=False)
        yield f"{array.dtype.str} {array.shape}".encode()
        yield array.tobytes()
