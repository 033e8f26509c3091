"""Compares a stored record with the one that its stored runs give now."""

import math
from collections.abc import Collection

from analyses.evidence import Record
from specs.errors import EvidenceError


def require_same(record: Record, again: Record, tolerance: float = 0.0, ignored: Collection[str] = ()) -> None:
    found, recorded = again.to_json()["values"], record.to_json()["values"]
    close = (
        math.isclose(found[name], recorded[name], rel_tol=tolerance, abs_tol=tolerance)
        for name in found
        if name not in ignored
    )
    if again.outcome != record.outcome or found.keys() != recorded.keys() or not all(close):
        raise EvidenceError(f"the stored runs do not give the recorded result: {again.reason}")
