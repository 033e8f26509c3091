"""`workbench bounds`."""

import argparse
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from workbench.cli import problem
from workbench.cli.output import show

DIGITS = 8

configure = problem.configure


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.bounds import bounds

    record = bounds(*problem.files(arguments), arithmetic=arguments.arithmetic)
    if arguments.json:
        return show(record, as_json=True)
    status = show(replace(record, values={}), as_json=False)
    for name, lower, upper in record.tables[0].rows:
        print(f"  {name}  [{_outward(lower, ROUND_FLOOR)}, {_outward(upper, ROUND_CEILING)}]")
    return status


def _outward(value: Any, rounding: str) -> str:
    """The printed range is a guarantee too."""
    return f"{Context(DIGITS, rounding).create_decimal(value):g}"
