import argparse

from analyses.evidence import exit_status
from workbench.cli.output import show


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD_DIR")
    parser.add_argument("new", metavar="NEW_DIR")
    parser.add_argument("--json", action="store_true", help="print the changes as JSON records")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.diff import diff

    records = diff(arguments.old, arguments.new)
    if arguments.json:
        return show(records, as_json=True)
    width = min(24, max((len(record.id or "plan") for record in records), default=0))
    for record in records:
        flag = "!" if record.required else " "
        print(f"{flag} {record.id or 'plan':<{width}}  {record.details['change']:<12}  {record.reason}")
    flagged = sum(record.required for record in records)
    print(f"Changes: {len(records)}, of which {flagged} flagged (!)." if records else "No changes.")
    return exit_status(records)
