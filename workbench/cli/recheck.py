import argparse
import sys

from analyses.evidence import exit_status
from workbench.cli.output import show

_LABELS = {"holds": "confirmed", "inconclusive": "not checked", "error": "FAILED"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--key", metavar="PUBLIC.pem", help="require a signature by this Ed25519 key")
    parser.add_argument("--against", metavar="PLAN.yaml", help="require this plan and its files to be the bundled ones")
    parser.add_argument("--jobs", metavar="N", type=int, help="use N cores (default: all)")
    parser.add_argument("--json", action="store_true", help="print the records as JSON")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.recheck import recheck

    records = recheck(arguments.folder, key=arguments.key, against=arguments.against, jobs=arguments.jobs)
    for record in records:
        if record.outcome == "error":
            print(f"workbench: the evidence failed its check: {record.id}: {record.reason}", file=sys.stderr)
    if arguments.json:
        return show(records, as_json=True)
    width = min(24, max(len(record.id) for record in records))
    for record in records:
        print(f"{record.id:<{width}}  {_LABELS[record.outcome]:<11}  {record.reason}")
    return exit_status(records)
