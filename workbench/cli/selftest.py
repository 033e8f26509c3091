"""`workbench selftest`."""

import argparse

from workbench.cli.output import show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the records as JSON")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.tool import selftest

    return show(selftest(), as_json=arguments.json)
