"""Compares two runs."""

from pathlib import Path

from analyses.evidence import Record
from reports.diff import Change, changes
from specs.files import FilePath
from specs.locate import STALE_FILE
from workbench.api.records import Records
from workbench.pipeline.bundle import read_intact_evidence


def diff(old: FilePath, new: FilePath) -> list[Record]:
    """One record for each change between two evidence folders or evidence.json files.

    A regression, a removed or weakened requirement, a new waiver, and any edit that cannot be shown to be no weaker
    are `violated`. `details["change"]` says which it is.
    """
    found = changes(read_intact_evidence(old)[0], read_intact_evidence(new)[0])
    if Path(new, STALE_FILE).exists() or (Path(new).is_file() and Path(new).with_name(STALE_FILE).exists()):
        found.insert(0, Change("", "stale", True, f"{new} is from an earlier run: a later one did not finish."))
    records = (
        Record(
            "violated" if change.flagged else "holds",
            "none",
            "5.2",
            change.detail,
            id=change.id,
            required=change.flagged,
            details={"change": change.change},
        )
        for change in found
    )
    return Records(records, violated="flagged", measured="listed")
