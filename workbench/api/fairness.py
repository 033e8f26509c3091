"""Group fairness of saved predictions."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def fairness(table: TableSource, protected: str, **settings: Any) -> Record:
    """Compare the groups of the column `protected`.

    `settings` are those of a plan's `fairness` check, such as `favourable` and `require`.
    """
    return check("fairness", {"data": table, "protected": protected, **settings})
