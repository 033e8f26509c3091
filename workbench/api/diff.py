"""Compares two runs."""

from analyses.evidence import Record
from reports.diff import changes
from specs.files import FilePath
from workbench.api.records import Records
from workbench.pipeline.bundle import read_intact_evidence


def diff(old: FilePath, new: FilePath) -> list[Record]:
    """One record for each change between two evidence folders or evidence.json files.

    A regression, a removed or weakened requirement, a new waiver, and any edit that cannot be shown to be no weaker
    are `violated`. `details["change"]` says which it is.
    """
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
        for change in changes(read_intact_evidence(old)[0], read_intact_evidence(new)[0])
    )
    return Records(records, violated="flagged", measured="listed")
