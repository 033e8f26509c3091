import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("evidence", metavar="DIR")
    parser.add_argument("-o", "--out", metavar="FILE.xlsx", default="traceability.xlsx", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.requirements import export

    print(f"Wrote {export(arguments.evidence, arguments.out)}.")
    return 0
