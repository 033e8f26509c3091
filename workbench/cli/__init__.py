"""The command line. Each command is a module here with `configure(parser)` and `run(arguments) -> exit status`."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from specs.errors import InputError, WorkbenchError
from specs.memory import OUT_OF_MEMORY, out_of_memory
from workbench.version import NAME, __version__

COMMANDS = {
    "demo": "run a bundled example plan to an evidence PDF",
    "init": "write a starter plan from a model's signature, or import requirements into one",
    "inspect": "show a model's inputs, outputs and operators, and what can be verified",
    "verify": "prove or refute a spec on a model",
    "batch": "verify every instance of a VNN-COMP instance list",
    "bounds": "give guaranteed output ranges over a spec's input region",
    "encode": "write the verification condition as .smt2, .lp or .mps",
    "check-proof": "check a proof certificate, independently of the search",
    "supports": "answer the VNN-LIB 2.0 capability queries",
    "stl": "evaluate a temporal-logic formula on traces or a live stream",
    "evaluate": "measure the calibration and accuracy of saved predictions",
    "conformance": "detect unknown errors from the coefficients of a physical model",
    "monitor": "train, calibrate, assess and run a run-time monitor",
    "run": "check a plan of requirements and write the evidence",
    "recheck": "verify an evidence folder: hashes, signature, certificates, counterexamples",
    "diff": "compare two evidence folders",
    "export": "write an evidence folder's traceability matrix as a spreadsheet",
    "selftest": "run known-answer cases on this machine",
}
INTERRUPTED = 130


def _parser(chosen: str) -> argparse.ArgumentParser:
    """Only the chosen command's module is imported: start-up time decides most runs."""
    parser = argparse.ArgumentParser(prog="workbench", description="Verify and validate ML components.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--name", action="version", version=NAME, help="show the solver's name and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == chosen:
            module = import_module(f"workbench.cli.{name.replace('-', '_')}")
            module.configure(command)
            command.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parser(words[0] if words else "").parse_args(words)
        status = int(arguments.handler(arguments))
        sys.stdout.flush()  # a result that cannot be written is a failure
        return status
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        # The reader left. Without this, Python fails again when it flushes stdout on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return WorkbenchError.exit_status
    except SystemExit:
        raise
    except BaseException as error:  # a panic in a Rust library is no `Exception`
        if out_of_memory(error):
            return _fail(OUT_OF_MEMORY, WorkbenchError.exit_status)
        if isinstance(error, WorkbenchError):
            return _fail(str(error), error.exit_status)
        if isinstance(error, OSError):
            return _fail(str(InputError(error.strerror or str(error), error.filename)), InputError.exit_status)
        if os.environ.get("WORKBENCH_DEBUG"):
            raise
        cause = f"internal error: {type(error).__name__}: {error} (set WORKBENCH_DEBUG=1 for the traceback)"
        return _fail(cause, WorkbenchError.exit_status)


def console() -> None:
    """The `workbench` program."""
    status = [WorkbenchError.exit_status]

    def leave() -> None:
        # Runs after the libraries' exit handlers. Tearing them down takes longer than most proofs, and is not
        # safe while a solver that ran out of time is still at work.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status[0])

    import_module("analyses.deadline")  # its exit handler waits for such solvers; `leave` must come before it
    atexit.register(leave)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the console cannot show is no failure
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them reads every package's metadata
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    try:
        status[0] = main()
    except SystemExit as usage:
        status[0] = int(usage.code or 0)


def _fail(message: str, status: int) -> int:
    print(f"workbench: {message}", file=sys.stderr)
    return status
