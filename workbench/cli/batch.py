"""`workbench batch`."""

import argparse
import sys
from collections import Counter

from analyses.evidence import Record, exit_status
from workbench.cli import problem
from workbench.cli.output import show
from workbench.cli.progress import Progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("instances", metavar="instances.csv", help="rows of model, spec and time limit in seconds")
    parser.add_argument("--results", metavar="FILE", help="also write the rows onnx,vnnlib,verdict,seconds here")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="lower each row's time limit to this")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the rows on this Dask scheduler's workers")
    problem.configure_search(parser)
    problem.configure_answer(parser)


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.batch import batch, write_row

    with Progress("done") as progress:

        def report(record: Record, share: float) -> None:
            with progress.hidden():
                if record.outcome == "error":
                    print(f"workbench: {record.id}: {record.reason}", file=sys.stderr)
                if not arguments.json:
                    write_row(record, sys.stdout)
            progress(share)

        options = problem.search_options(arguments) | {"scheduler": arguments.scheduler}
        records = batch(arguments.instances, results=arguments.results, progress=report, **options)
    if arguments.json:
        show(records, as_json=True)
    counts = Counter(record.details["verdict"] for record in records)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()), file=sys.stderr)
    return max(record.details.get("exit_status", 0) for record in records) or exit_status(records)
