"""`workbench inspect`."""

import argparse

from analyses.evidence import Table
from workbench.api.inspect import inspect
from workbench.cli.output import show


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
    rows = [[str(cell) for cell in row] for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{table.title}")
    for row in rows:
        print("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    if table.note:
        print(f"  {table.note}")
