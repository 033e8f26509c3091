"""Calibration and accuracy of saved predictions."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def evaluate(table: TableSource, *, require: str | None = None, **settings: Any) -> Record:
    """Measure a table of labels and predictions, and judge `require` on the intervals of its figures.

    `settings` are those of a plan's `evaluation` check, such as `label`, `probabilities`, `group` or `slices`.
    """
    return check("evaluation", {"data": table, "require": require, **settings})
