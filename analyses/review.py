"""A requirement that is met by review or user testing: a document, who judged it and when."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.judging.review import Attestation
from analyses.kinds import Kind
from specs.files import file_sha256, sha256
from specs.plan.schema import Day, Text
from specs.plan.settings import BaseSettings, Files, OneOrMore

CLAUSE = "6.3"
_EARLIEST_ZONE = timedelta(hours=14)


class Settings(BaseSettings):
    document: Files
    """The minutes or the test report, in any format. It is hashed, not read."""
    by: OneOrMore[Text]
    date: Day
    result: Literal["accepted", "rejected"]
    method: Literal["review", "inspection", "user testing"] = "review"
    model: str | None = None
    """The model that was judged, so that the review lapses with it."""
    covers: str | None = None
    """The hash of the text and files that were judged, which `run` prints."""


def assess(settings: Settings, context: Context) -> Finding:
    if settings.date > (datetime.now(UTC) + _EARLIEST_ZONE).date():
        raise context.error(f"{settings.date} is in the future, so this review has not taken place", "date")
    documents = context.sources(settings.document)
    for name, path in documents.items():
        if not isinstance(path, Path) or not path.stat().st_size:
            raise context.error(f"'{name}' is empty or is no file, so it records no review", "document")
    files = [*documents.values(), *_model_files(settings, context)]
    judged = {"text": context.text.split(), "files": sorted(map(file_sha256, files))}
    context.bind("review", documents=len(documents))
    ground = Attestation(
        accepted=settings.result == "accepted",
        act=f"the {settings.method} by {', '.join(settings.by)} on {settings.date}",
        quoted=settings.covers,
        current=sha256(json.dumps(judged).encode())[:16],
    )
    assumption = "A review took place as the plan states. The workbench hashes its document and does not read it."
    return Finding(CLAUSE, settings.method, [ground], assumptions=[assumption])


def _model_files(settings: Settings, context: Context) -> list[Path]:
    if settings.model is None:
        return []
    from encoders.model import load_model

    path = context.source(context.models[context.model_name(settings.model)].path)
    return [path, *(path.parent / name for name in load_model(path).side_files)]


KIND = Kind(Settings, assess, reads_text=True)
