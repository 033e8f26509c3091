"""`workbench verify`, which is also the solver command of VNN-LIB 2.0."""

import argparse
import sys
from contextlib import redirect_stdout

from analyses.evidence import Record, exit_status
from analyses.formal.decision import Options
from workbench.api._answers import assignment_lines, serialise_assignment, verdict
from workbench.api.verify import verify
from workbench.cli import problem
from workbench.cli.output import print_record, show
from workbench.cli.progress import Progress

# An empty region is unsatisfiable to the standard; stderr and the exit status still say that it is vacuous.
STANDARD_WORDS = {"timeout": "timed-out", "vacuous": "unsat"}
SHOWN_VALUES = 10  # of the inputs, and again of the outputs


def configure(parser: argparse.ArgumentParser) -> None:
    problem.configure(parser)
    parser.add_argument(
        "--timeout", type=float, default=Options.timeout, metavar="SECONDS", help="default: %(default)g"
    )
    problem.configure_search(parser)
    parser.add_argument("--result-file", metavar="FILE", help="write VNN-COMP's verdict and assignment")
    parser.add_argument("--counterexample", metavar="FILE.npz", help="save the violating input tensors")
    parser.add_argument("--serialise-assignments", metavar="DIR", help="save a VNN-LIB 2.0 assignment as .pb files")


def run(arguments: argparse.Namespace) -> int:
    with Progress("proved") as progress:
        record = verify(
            problem.models(arguments),
            arguments.spec,
            result_file=arguments.result_file,
            counterexample=arguments.counterexample,
            progress=progress,
            **problem.search_options(arguments),
        )
    serialised = arguments.serialise_assignments and "assignment" in record.details
    if serialised:
        serialise_assignment(record, arguments.serialise_assignments)
    if arguments.json:
        return show(record, as_json=True)
    if arguments.network:
        # The standard allows nothing on stdout but its verdict and the assignment.
        word = STANDARD_WORDS.get(record.details["status"], verdict(record))
        print(word, *([] if serialised else assignment_lines(record)), sep="\n")
        with redirect_stdout(sys.stderr):
            print_record(record)
    else:
        print(verdict(record))
        print_record(record)
        _print_counterexample(record)
    return exit_status([record])


def _print_counterexample(record: Record) -> None:
    if found := record.counterexample:
        for name, values in (("inputs ", found.inputs), ("outputs", found.outputs)):
            more = f" ... ({len(values):,} in all)" if len(values) > SHOWN_VALUES else ""
            print(f"  {name}  {' '.join(f'{value:.9g}' for value in values[:SHOWN_VALUES])}{more}")
