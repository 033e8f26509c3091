"""`workbench check-proof`."""

import argparse

from specs.errors import InputError
from workbench.cli import problem
from workbench.cli.output import show


def configure(parser: argparse.ArgumentParser) -> None:
    problem.configure(parser)
    third = parser.add_argument("third", metavar="CERTIFICATE", help="as written by `verify --certificate`")
    third.required = False  # with --network, the second file is the certificate
    parser.add_argument("--exact", action="store_true", help="check in rational numbers (slow; ReLU networks only)")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.verify import check_proof

    certificate = arguments.third
    if arguments.network and not certificate:
        certificate, arguments.second = arguments.second, None
    if not certificate:
        raise InputError("give either MODEL.onnx SPEC CERTIFICATE, or SPEC CERTIFICATE --network NAME=MODEL.onnx")
    record = check_proof(*problem.files(arguments), certificate, arithmetic=arguments.arithmetic, exact=arguments.exact)
    return show(record, as_json=arguments.json)
