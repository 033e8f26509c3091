"""Calibration of a sequence model, token by token."""

from typing import Any

from analyses.evidence import Record
from specs.tables.read import TableSource
from workbench.api.check import check


def token_calibration(table: TableSource, **settings: Any) -> Record:
    """Measure saved token predictions, with intervals that allow for the tokens of a sequence depending on each other.

    `settings` are those of a plan's `token_calibration` check, such as `padding` and `require`.
    """
    return check("token_calibration", {"data": table, **settings})
