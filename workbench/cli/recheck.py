import argparse
import sys

from workbench.cli.output import show

_LABELS = {"holds": "confirmed", "inconclusive": "not checked", "violated": "VIOLATED", "error": "FAILED"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--key", metavar="PUBLIC.pem", help="require a signature by this Ed25519 key")
    parser.add_argument("--against", metavar="PLAN.yaml", help="require this plan and its files to be the bundled ones")
    parser.add_argument("--only", metavar="ID", help="replay this requirement alone, and say what it found")
    parser.add_argument("--jobs", metavar="N", type=int, help="use N cores (default: all)")
    parser.add_argument("--allow-code", action="store_true", help="run the simulators that the plan names again")
    parser.add_argument("--json", action="store_true", help="print the records as JSON")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.recheck import recheck

    records = recheck(
        arguments.folder,
        key=arguments.key,
        against=arguments.against,
        only=arguments.only,
        jobs=arguments.jobs,
        allow_code=arguments.allow_code,
    )
    for record in records:
        if record.outcome == "error":
            print(f"workbench: the evidence failed its check: {record.id}: {record.reason}", file=sys.stderr)
    if arguments.json:
        return show(records, as_json=True)
    width = min(24, max(len(record.id) for record in records))
    for record in records:
        label = "OPEN" if record.required and record.outcome == "inconclusive" else _LABELS[record.outcome]
        print(f"{record.id:<{width}}  {label:<11}  {record.reason}")
    return records.exit_status
