"""The spread of a model's figures over cross-validation folds."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def cross_validation(table: TableSource, **settings: Any) -> Record:
    """Measure saved out-of-fold predictions, pooled and fold by fold.

    `settings` are those of a plan's `cross_validation` check, such as `fold` and `require`.
    """
    return check("cross_validation", {"data": table, **settings})
