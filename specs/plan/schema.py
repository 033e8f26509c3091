"""The plan's own keys. Those of each kind of check are in that kind's module."""

import re
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator

from specs.plan.models import Domain, ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.settings import BaseSettings, OneOrMore
from specs.tables.times import sole_date

PLAN_VERSION = 1


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text.strip()


def _digest(text: str) -> str:
    digest = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("expected a SHA-256 hash of 64 hexadecimal digits")
    return digest


def _date(value: Any) -> Any:
    if isinstance(value, date):
        return value
    if (day := sole_date(str(value))) is None:
        raise ValueError(f"expected a date as year-month-day, such as 2030-06-30, not '{value}'")
    return day


Text = Annotated[str, AfterValidator(_filled)]
Day = Annotated[date, BeforeValidator(_date)]


class CheckEntry(RunOptions):
    """One of a requirement's checks, under the name of its kind."""

    model_config = ConfigDict(extra="allow")

    name: Annotated[Text, Field(max_length=100)] | None = None
    """Its result has the ID REQUIREMENT/NAME. By default the name is its kind."""
    domain: Domain = {}
    """Ranges that replace the requirement's, for this check alone."""


class Requirement(RunOptions):
    """A requirement and, each under the name of its kind, the checks that answer it. Without any, it is open."""

    model_config = ConfigDict(extra="allow")

    id: Annotated[Text, Field(max_length=200)]
    text: Text
    hazard: OneOrMore[Text] | None = None
    """The hazards that it mitigates."""
    domain: Domain = {}
    """Ranges that replace the plan's, for this requirement alone."""
    parent: OneOrMore[Text] | None = None
    """The requirements that hold only if this one does."""
    level: Text | None = None
    """Its integrity level, such as ASIL B or DAL C."""
    attributes: dict[str, str] | None = None
    """Any other facts about it, for the reports."""
    checks: list[CheckEntry] = []
    """Further checks, such as two of one kind."""
    previous_text: Text | None = None
    """Left by an import that changed the text. Until it is deleted, the requirement cannot hold."""
    imported: str | None = None
    """Hashes of the values last imported, by which the next import tells your edits from the source's."""


class Waiver(BaseSettings):
    """Accepts a requirement that is violated or inconclusive, for exactly these inputs and until a date."""

    requirement: Text
    reason: Text
    approver: Text
    expires: Day
    """The last day on which it applies, in UTC."""
    hashes: OneOrMore[Annotated[str, AfterValidator(_digest)]]
    """The record's fingerprint, which `run` prints under a failure. Any one of several will do."""


class Provenance(BaseSettings):
    origin: Literal["real", "simulated", "mixed"]
    description: str = ""


class Signatory(BaseSettings):
    role: Text
    name: str = ""


class Plan(BaseSettings):
    """Requirements on machine-learning components, each with the check that answers it."""

    version: int = Field(default=PLAN_VERSION, json_schema_extra={"const": PLAN_VERSION})
    title: Text = "Verification and validation evidence"
    item: str = ""
    """What is being assessed: a part number or a release."""
    organisation: str = ""
    scope: str = ""
    """The intended use."""
    stage: str = ""
    """The ISO/IEC 22989 life-cycle stage, such as verification-and-validation."""
    signatories: list[Signatory] = []
    fonts: OneOrMore[Text] | None = None
    """TrueType or OpenType files, for scripts that the PDF's own fonts lack, such as Devanagari or Thai."""
    models: dict[str, ModelDeclaration] = {}
    domain: Domain = {}
    """The operating domain: each input's range, in the engineer's units."""
    data: dict[str, Provenance] = {}
    """Where the data comes from, by file name or pattern."""
    confidential: OneOrMore[Text] | None = None
    """Models by name, and files by path, folder or pattern. The evidence has only their hashes."""
    hazards: dict[str, Text] = {}
    options: RunOptions = Field(default_factory=RunOptions)
    requirements: list[Requirement] = []
    waivers: list[Waiver] = []
    not_applicable: dict[str, Text] = {}
    """Clauses that do not apply, each with the reason."""

    @field_validator("version")
    @classmethod
    def _known(cls, version: int) -> int:
        if version != PLAN_VERSION:
            raise ValueError(f"this release reads plans of version {PLAN_VERSION}, not {version}")
        return version
