import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.api.run import Run
    from workbench.pipeline.jobs import Result
    from workbench.pipeline.plan import Check

_MOST_NAMED = 8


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
    from workbench.pipeline import bundle

    records = outcome.evidence["records"]
    for record, reason in zip(records, outcome.reasons, strict=True):
        if record["outcome"] == "error":
            print(f"workbench: {record['id']}: {reason}", file=sys.stderr)
    if as_json:
        print(*_bundled(outcome), sep="\n", file=sys.stderr)
        sys.stdout.buffer.write(bundle.as_json(outcome.evidence))  # another run may have replaced the file by now
        return outcome.exit_status
    width = min(24, max(len(record["id"]) for record in records))
    for record, whole_reason in zip(records, outcome.reasons, strict=True):
        status, basis = status_of(record), record["basis"].replace("none", "")
        reason = whole_reason if sys.stdout.isatty() else record["reason"]  # others may read a log
        print(f"{record['id']:<{width}}  {status:<12}  {basis:<14}  {reason}")
        if record["waiver"]:
            print(f"{'':<{width}}  {waiver_text(record)}")
        if status in ("violated", "inconclusive") and record["fingerprint"]:
            print(f"{'':<{width}}  fingerprint, for a waiver: {record['fingerprint']}")
    for change in (outcome.evidence["baseline"] or {}).get("changes", []):
        if change["flagged"]:
            print(f"Since the baseline, {change['id'] or 'the plan'} is {change['change']}: {change['detail']}")
    reused = sum(bool(record["reused"]) for record in records)
    print(f"\n{headline(outcome.evidence)}. {tally(outcome.evidence)}" + (f" Reused: {reused}." if reused else ""))
    print(*_bundled(outcome), f"Report: {outcome.folder / 'report.pdf'}", sep="\n")
    return outcome.exit_status


def _bundled(outcome: "Run") -> Iterator[str]:
    """What goes to whoever gets the folder, and what does not."""
    files = outcome.evidence["files"]
    withheld = [name for name, entry in files.items() if entry.get("confidential")]
    copied = [
        name
        for name, entry in ({outcome.evidence["plan"]["name"]: {}} | files).items()
        if not entry.get("confidential")
    ]
    lists = {
        f"Copied in full to {outcome.folder / 'inputs'}": copied,
        "Confidential, so only hashed": withheld,
        "Left out as secret": outcome.left_out,
    }
    for title, names in lists.items():
        if names:
            rest = len(names) - _MOST_NAMED
            yield f"{title}: {', '.join(names[:_MOST_NAMED])}" + (f" and {rest:,} more" if rest > 0 else "")
