"""`workbench supports`."""

import argparse

from workbench.api.tool import CAPABILITIES, supports


def configure(parser: argparse.ArgumentParser) -> None:
    capabilities = parser.add_mutually_exclusive_group(required=True)
    for name in CAPABILITIES:
        capabilities.add_argument(f"--{name}", dest="capability", action="store_const", const=name)


def run(arguments: argparse.Namespace) -> int:
    print(*supports(arguments.capability), sep="\n")
    return 0
