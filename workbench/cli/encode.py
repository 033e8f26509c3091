"""`workbench encode`."""

import argparse

from workbench.cli import problem
from workbench.cli.output import show


def configure(parser: argparse.ArgumentParser) -> None:
    problem.configure(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a name ending in .smt2, .lp or .mps")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.queries import encode

    record = encode(*problem.files(arguments), arguments.output, arithmetic=arguments.arithmetic)
    return show(record, as_json=arguments.json)
