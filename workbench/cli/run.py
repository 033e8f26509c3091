import argparse
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.api.run import Run
    from workbench.pipeline.jobs import Result
    from workbench.pipeline.plan import Check


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("plan", metavar="PLAN.yaml")
    parser.add_argument("--out", metavar="DIR", default="evidence", help="the evidence folder (default: evidence)")
    parser.add_argument("--key", metavar="PRIVATE.pem", help="sign the evidence with this Ed25519 key")
    parser.add_argument("--baseline", metavar="DIR", help="report the changes since this earlier evidence")
    add_executor_options(parser)
    caching = parser.add_mutually_exclusive_group()
    caching.add_argument("--cache", metavar="DIR", default=True, help="keep results here (default: the user's cache)")
    caching.add_argument("--no-cache", dest="cache", action="store_false", help="neither reuse nor keep results")
    parser.add_argument("--allow-code", action="store_true", help="run the simulators that the plan names")
    parser.add_argument("--json", action="store_true", help="print evidence.json")


def add_executor_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", metavar="N", type=int, help="use N cores (default: all)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.run import run as run_plan

    options = {name: getattr(arguments, name) for name in ("key", "baseline", "jobs", "scheduler", "cache")}
    outcome = run_plan(
        arguments.plan, arguments.out, **options, allow_code=arguments.allow_code, progress=show_progress
    )
    return show_run(outcome, as_json=arguments.json)


def show_progress(done: int, total: int, check: "Check", result: "Result") -> None:
    """One line that is rewritten on a terminal, and a line for each requirement in a log."""
    from reports.status import status_of

    how = "reused" if result.reused else f"{result.seconds:.1f} s"
    line = f"[{done}/{total}] {check.id[:30]}: {status_of(result.record)} ({how})"
    if sys.stderr.isatty():
        bar = f"{'#' * (20 * done // total):-<20} {line}" if done < total else ""
        print(f"\r\x1b[K{bar}", end="", file=sys.stderr, flush=True)
    else:
        print(line, file=sys.stderr)


def show_run(outcome: "Run", *, as_json: bool) -> int:
    from reports.status import headline, status_of, tally, waiver_text

    records = outcome.evidence["records"]
    for record in records:
        if record["outcome"] == "error":
            print(f"workbench: {record['id']}: {record['reason']}", file=sys.stderr)
    if as_json:
        sys.stdout.buffer.write((outcome.folder / "evidence.json").read_bytes())
        return outcome.exit_status
    width = min(24, max(len(record["id"]) for record in records))
    for record in records:
        status, basis = status_of(record), record["basis"].replace("none", "")
        print(f"{record['id']:<{width}}  {status:<12}  {basis:<14}  {record['reason']}")
        if record["waiver"]:
            print(f"{'':<{width}}  {waiver_text(record)}")
        if status in ("violated", "inconclusive"):
            print(f"{'':<{width}}  fingerprint, for a waiver: {record['fingerprint']}")
    for change in (outcome.evidence["baseline"] or {}).get("changes", []):
        if change["flagged"]:
            print(f"Since the baseline, {change['id'] or 'the plan'} is {change['change']}: {change['detail']}")
    reused = sum(bool(record["reused"]) for record in records)
    print(f"\n{headline(outcome.evidence)}. {tally(outcome.evidence)}" + (f" Reused: {reused}." if reused else ""))
    print(f"Report: {outcome.folder / 'report.pdf'}")
    return outcome.exit_status
