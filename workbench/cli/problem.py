"""The arguments of the commands that take models and a spec."""

import argparse
from typing import Any

from analyses.engine.solve import METHODS
from specs.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="MODEL.onnx", help="left out where --network is used")
    # With nargs="?", argparse would not allow an option between the two files.
    spec = parser.add_argument("second", metavar="SPEC", help="a .vnnlib or .yaml file; either file may be gzipped")
    spec.required = False
    parser.add_argument(
        "--network", action="append", default=[], metavar="NAME=MODEL.onnx", help="a network of a VNN-LIB 2.0 query"
    )
    configure_answer(parser)


def configure_answer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arithmetic",
        choices=("model", "real"),
        help="model (default): cover floating-point execution too; real: only the real-valued network",
    )
    parser.add_argument("--json", action="store_true", help="print the evidence as JSON")


def configure_search(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", choices=METHODS, default="auto", help="how to decide (default: auto)")
    parser.add_argument("--budget", type=int, metavar="N", help="stop after N subproblems, alike on every machine")
    parser.add_argument("--no-falsify", dest="falsify", action="store_false", help="skip the counterexample search")
    parser.add_argument("--seed", type=int, default=0, help="of the counterexample search (default: 0)")
    parser.add_argument("--threads", "--jobs", type=int, metavar="N", help="cores to use (default: all)")


def files(arguments: argparse.Namespace) -> tuple[str | dict[str, str], str]:
    """The model or the models by name, and the spec."""
    if bool(arguments.second) == bool(arguments.network):
        raise InputError("give either MODEL.onnx SPEC, or SPEC --network NAME=MODEL.onnx")
    named: dict[str, str] = {}
    for entry in arguments.network:
        name, _, path = entry.partition("=")
        if not path or name in named:
            raise InputError(f"--network takes NAME=MODEL.onnx, once for each name, not '{entry}'")
        named[name] = path
    return (named, arguments.first) if named else (arguments.first, arguments.second)


def search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("timeout", "budget", "arithmetic", "method", "falsify", "seed", "threads")
    return {name: getattr(arguments, name) for name in names}
