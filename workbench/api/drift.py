"""Drift between reference and operating data."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def drift(reference: TableSource, data: TableSource, **settings: Any) -> Record:
    """Test each column for a change of distribution, corrected for testing many.

    `settings` are those of a plan's `drift` check, such as `columns` and `require`.
    """
    return check("drift", {"reference": reference, "data": data, **settings})
