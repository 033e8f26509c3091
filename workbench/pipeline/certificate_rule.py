"""What becomes of a proof that has no certificate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from analyses.evidence import Record
from specs.plan.options import RunOptions


def lacks_certificate(record: Mapping[str, Any]) -> bool:
    """Whether it rests on a proof that cannot be checked again. A share of proved points says so in its details."""
    return "proved" in (record["basis"], record["details"].get("proofs"))


def with_certificate_rule(record: Record, options: RunOptions) -> Record:
    if options.certificates == "require" and record.outcome == "holds" and lacks_certificate(vars(record)):
        reason = f"The plan requires a checked certificate, and this proof has none. {record.reason}"
        details = record.details | {"proofs": "proved"}
        return replace(record, outcome="inconclusive", basis="none", reason=reason, details=details)
    return record
