"""Quality of a data set and its coverage of the operating domain."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def data_quality(data: TableSource, *, domain: Mapping[str, Any] | None = None, **settings: Any) -> Record:
    """Count gaps, repeats and, given the `domain`'s ranges, the cells that have rows.

    `settings` are those of a plan's `data_quality` check, such as `cells` and `require`.
    """
    return check("data_quality", {"data": data, **settings}, domain=domain)
