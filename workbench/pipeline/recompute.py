"""Confirms a record that has no certificate, such as a statistic, by computing it again from the bundle's files."""

import math
from collections.abc import Iterator
from dataclasses import replace

from analyses.kinds import kind_module, kind_named
from specs.errors import WorkbenchError
from workbench.executors.base import Workplace
from workbench.pipeline.evidence_file import Json
from workbench.pipeline.jobs import Job, is_timed

# Another processor may sum in another order. A figure near zero has only its interval to give it a scale.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, SHARE_OF_INTERVAL = 1e-3, 1e-6, 1e-2


class NotRepeatable(WorkbenchError):
    """The check runs code of the user's, which a recheck never does."""


def is_recomputed(kind: str) -> bool:
    return not (hasattr(kind_module(kind), "recheck") or is_timed(kind))


def difference(
    job: Job, record: Json, attachments: dict[str, bytes], place: Workplace, *, same_code: bool
) -> str | None:
    """The first way in which a new result differs from the record. Other code may well give more figures."""
    context = replace(job.context(place), allow_code=False, stored=attachments)
    try:
        again = kind_named(job.check.kind).answer(job.check.settings, context).to_json()
    except WorkbenchError as error:
        if context.ran_code:
            raise NotRepeatable("it runs code that the plan names") from None
        return f"it is refused: {error}"
    if unlisted := sorted(context.used.keys() - record["hashes"].keys()):
        return f"it reads {unlisted[0]}, whose hash the record lacks"
    return next(_differences(record, again, same_code), None)


def _differences(record: Json, again: Json, same_code: bool) -> Iterator[str]:
    for key in ("outcome", "basis", "required"):
        if record[key] != again[key]:
            yield f"its '{key}' is {again[key]}, not {record[key]}"
    recorded, found = _figures(record), _figures(again)
    for label, name in {**recorded, **found} if same_code else recorded:
        old, new = recorded.get((label, name), []), found.get((label, name), [])
        low, high = again["intervals"].get(name, (0, 0))
        margin = max(ABSOLUTE_TOLERANCE, SHARE_OF_INTERVAL * (high - low))
        pairs = zip(old, new, strict=True)
        if len(old) != len(new) or not all(
            math.isclose(*pair, rel_tol=RELATIVE_TOLERANCE, abs_tol=margin) for pair in pairs
        ):
            yield f"{label}{name} is {_shown(new)}, not {_shown(old)}"


def _figures(record: Json) -> dict[tuple[str, str], list[float]]:
    values = {("", name): [value] for name, value in record["values"].items()}
    return values | {("the interval of ", name): ends for name, ends in record.get("intervals", {}).items()}


def _shown(numbers: list[float]) -> str:
    return " to ".join(f"{number:g}" for number in numbers) or "absent"
