"""A paired comparison of two models' saved predictions."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def comparison(table: TableSource, baseline: TableSource, **settings: Any) -> Record:
    """Measure the gain over the baseline on the same rows, and test its significance.

    `settings` are those of a plan's `comparison` check, such as `group` and `require`.
    """
    return check("comparison", {"data": table, "baseline_data": baseline, **settings})
