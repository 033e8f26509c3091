"""`workbench verify`, which is also the solver command of VNN-LIB 2.0."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from analyses.engine.decision import Options
from analyses.evidence import Record, Table, exit_status
from workbench.cli import problem
from workbench.cli.output import print_aligned, print_record, show
from workbench.cli.progress import Progress

# An empty region is unsatisfiable to the standard; stderr and the exit status still say that it is vacuous.
STANDARD_WORDS = {"timeout": "timed-out", "vacuous": "unsat"}
VERDICTS = (b"sat", b"unsat", b"timeout", b"unknown", b"error")
SHOWN_ROWS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    problem.configure(parser)
    parser.add_argument(
        "--timeout", type=float, default=Options.timeout, metavar="SECONDS", help="default: %(default)g"
    )
    problem.configure_search(parser)
    parser.add_argument("--certificate", metavar="FILE", help="check the proof independently, and save it")
    parser.add_argument("--result-file", metavar="FILE", help="write VNN-COMP's verdict and assignment")
    parser.add_argument("--counterexample", metavar="FILE.npz", help="save the violating input tensors")
    parser.add_argument("--serialise-assignments", metavar="DIR", help="save a VNN-LIB 2.0 assignment as .pb files")
    _withdraw_before_parsing(parser)


def _withdraw_before_parsing(parser: argparse.ArgumentParser) -> None:
    """An earlier verdict must not outlive a usage error. Any other file stays, since its name may be the mistake."""
    parse = parser.parse_known_args

    def withdraw_and_parse(words: Sequence[str], namespace: Any = None) -> Any:
        finder = argparse.ArgumentParser(add_help=False)
        finder.add_argument("--result-file", nargs="?", const="", default="", type=Path)
        if (path := finder.parse_known_args(words)[0].result_file) and path.is_file():
            with path.open("rb") as file:
                stale = file.readline(20).strip() in VERDICTS
            if stale:
                path.resolve().unlink()
        return parse(words, namespace)

    parser.parse_known_args = withdraw_and_parse  # type: ignore[assignment, method-assign]


def run(arguments: argparse.Namespace) -> int:
    from encoders.problem import is_yaml
    from workbench.api.result_files import assignment_lines, serialise_assignment, vnncomp_answer
    from workbench.api.verify import verify

    models, spec = problem.files(arguments)
    with Progress("proved") as progress:
        record = verify(
            models,
            spec,
            result_file=arguments.result_file,
            counterexample=arguments.counterexample,
            certificate=arguments.certificate,
            progress=progress,
            **problem.search_options(arguments),
        )
    serialised = arguments.serialise_assignments and "assignment" in record.details
    if serialised:
        serialise_assignment(record, arguments.serialise_assignments)
    if arguments.json:
        return show(record, as_json=True)
    if is_yaml(spec):
        _explain(record)
    elif arguments.network:
        # The standard allows nothing on stdout but its verdict and the assignment.
        word = STANDARD_WORDS.get(record.details["status"], vnncomp_answer(record))
        print(word, *([] if serialised else assignment_lines(record)), sep="\n")
        with redirect_stdout(sys.stderr):
            print_record(record)
    else:
        print(vnncomp_answer(record))
        _explain(record)
    return exit_status([record])


def _explain(record: Record) -> None:
    for other in record.details.get("requirements", ()):
        if other["id"] != record.id:
            print_record(Record(clause=record.clause, **other))
    print_record(record)
    if record.outcome == "violated" and record.tables:
        _print_table(record.tables[0])


def _print_table(table: Table) -> None:
    """A long table loses its middle, since the outputs come last."""
    rows = [
        [f"{cell:.9g}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in row]
        for row in table.rows
    ]
    if len(rows) > SHOWN_ROWS:
        rows[SHOWN_ROWS // 2 : -SHOWN_ROWS // 2] = [["..."] * len(table.columns)]
    print(f"{table.title}:")
    print_aligned([table.columns, *rows])
