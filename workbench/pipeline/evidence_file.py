"""Reads evidence.json, which may come from anywhere."""

import json
from collections.abc import Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from analyses.evidence import Counterexample, Outcome, Record, Table
from specs.errors import EvidenceError, InputError
from specs.files import read_bytes

EVIDENCE_FILE = "evidence.json"
FORMAT, VERSION = "vnv-workbench-evidence", 2
Json = dict[str, Any]

# By format version: the figures that a later release defines or bounds in another way, so that they cannot be compared.
REDEFINED_SINCE: dict[int, tuple[str, ...]] = {
    1: (
        "*:subproblems",
        "robustness:certified_share",  # copies of a row, and points that cannot move, no longer count
        "noise_tolerance:certified_share",
        "stl:satisfaction_rate",
        "stl:samples_cross_checked",
        "monitor:latency_ms",  # a timing, which version 1 did not keep among the searches
        *(
            f"{kind}:*{mean}*"  # their intervals allow for heavier tails
            for kind in ("evaluation", "cross_validation", "comparison", "fairness", "token_calibration")
            for mean in ("mae", "mse", "bias", "r2", "log_loss", "perplexity", "mean_prediction")
        ),
        "monitor:*log_loss*",
        # Their intervals allow for classes that lie in the same few groups.
        *(f"*:*{mean}*" for mean in ("balanced_accuracy", "macro_f1", "roc_auc", "average_precision")),
        *("comparison:*brier*", "partial_dependence:rise.*", "partial_dependence:effect.*"),
        *("drift:distance*", "drift:columns", "drift:drifted_columns", "data_quality:smallest_class"),
    )
}


class _Copy(BaseModel):
    sha256: str
    copy_name: str = Field(alias="copy")


class _File(_Copy):
    bytes: int


class _DomainEntry(BaseModel):
    range: tuple[float | str, float | str] | None = None
    values: list[float | str] | None = None


class _Requirement(BaseModel):
    text: str
    hazards: list[str]
    kind: str
    settings: Json
    models: list[str]
    domain: dict[str, tuple[float | str, float | str] | _DomainEntry]
    options: Json
    parents: list[str] = []
    parts: list[str] = []
    check_of: str = ""
    level: str = ""
    previous_text: str = ""
    attributes: dict[str, str] = {}


class _Record(BaseModel):
    id: str
    outcome: Outcome
    basis: str
    required: bool
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    counterexample: Counterexample | None
    bound: dict[str, Json] = {}  # since version 2
    details: Json
    tables: list[Table]
    hashes: dict[str, str]
    requirement: _Requirement
    attachments: list[str]
    waiver: Json | None
    seconds: float
    reused: str | None
    reason: str
    error: Literal["input", "internal"] | None


class _Decision(BaseModel):
    outcome: Outcome


class _Signer(BaseModel):
    keyid: str


class _Evidence(BaseModel):
    """The parts that `recheck` and `diff` rely on."""

    created: datetime
    title: str
    tool: Json
    decision: _Decision
    signer: _Signer | None
    plan: _Copy
    files: dict[str, _File]
    patterns: dict[str, list[str]]
    side_files: dict[str, list[str]]
    models: dict[str, Json]
    not_applicable: dict[str, str]
    records: list[_Record] = Field(min_length=1)


def read_evidence(path: Path) -> Json:
    try:
        evidence = json.loads(content := read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise EvidenceError(f"not valid JSON ({error})", path) from None
    if not isinstance(evidence, dict) or evidence.get("format") != FORMAT:
        raise InputError("this is not an evidence record of the workbench", path)
    if evidence.get("version") not in range(1, VERSION + 1):
        raise InputError(f"this release reads evidence of versions 1 to {VERSION}, not {evidence.get('version')}", path)
    try:
        _Evidence.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise _malformed(error, path) from None
    return evidence


def still_comparable(record: Json, version: int) -> Json:
    """The record without the figures that have changed their meaning since. Its verdict must still stand."""
    changed = [pattern for since, patterns in REDEFINED_SINCE.items() if since >= version for pattern in patterns]
    kind = record["requirement"]["kind"]
    dropped = {name for name in record["values"] if any(fnmatchcase(f"{kind}:{name}", each) for each in changed)}
    return record | {"values": {name: value for name, value in record["values"].items() if name not in dropped}}


def to_record(data: Mapping[str, Any]) -> Record:
    try:
        return _records().validate_python(data)
    except ValidationError as error:
        raise _malformed(error, EVIDENCE_FILE) from None


@cache
def _records() -> TypeAdapter[Record]:
    return TypeAdapter(Record)


def _malformed(error: ValidationError, file: Path | str) -> EvidenceError:
    first = error.errors()[0]
    return EvidenceError(first["msg"], file, ".".join(map(str, first["loc"])))
