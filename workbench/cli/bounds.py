"""`workbench bounds`."""

import argparse
from dataclasses import replace
from typing import cast

from analyses.outward import interval_text
from workbench.cli import problem
from workbench.cli.output import show

configure = problem.configure


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.queries import bounds

    record = bounds(*problem.files(arguments), arithmetic=arguments.arithmetic)
    if arguments.json:
        return show(record, as_json=True)
    status = show(replace(record, values={}), as_json=False)
    for name, *ends in record.tables[0].rows:
        print(f"  {name}  {interval_text(cast(list[float], ends), '.8g')}")
    return status
