"""Reads evidence.json, which may come from anywhere."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from analyses.evidence import Outcome, Record
from specs.errors import EvidenceError, InputError
from specs.files import read_bytes

EVIDENCE_FILE = "evidence.json"
FORMAT, VERSION = "vnv-workbench-evidence", 1
Json = dict[str, Any]


class _Copy(BaseModel):
    sha256: str
    copy_name: str = Field(alias="copy")


class _Requirement(BaseModel):
    text: str
    hazards: list[str]
    kind: str
    settings: Json
    models: list[str]
    domain: dict[str, tuple[float | str, float | str]]
    options: Json


class _Record(BaseModel):
    id: str
    outcome: Outcome
    basis: str
    required: bool
    values: dict[str, float]
    details: Json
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
    decision: _Decision
    signer: _Signer | None
    plan: _Copy
    files: dict[str, _Copy]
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
    if evidence.get("version") != VERSION:
        raise InputError(f"this release reads evidence of version {VERSION}, not {evidence.get('version')}", path)
    try:
        _Evidence.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise _malformed(error, path) from None
    return evidence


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
