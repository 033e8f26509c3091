"""`workbench inspect`."""

import argparse

from analyses.evidence import Table
from workbench.api.inspect import inspect
from workbench.cli.output import print_aligned, show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="the model, which may be gzipped")
    parser.add_argument("--json", action="store_true", help="print the record as JSON")


def run(arguments: argparse.Namespace) -> int:
    record = inspect(arguments.model)
    status = show(record, as_json=arguments.json)
    if not arguments.json:
        for table in record.tables:
            _print_table(table)
    return status


def _print_table(table: Table) -> None:
    print(f"\n{table.title}")
    print_aligned([[str(cell) for cell in row] for row in table.rows])
    if table.note:
        print(f"  {table.note}")
