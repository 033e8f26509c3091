"""`workbench stl FORMULA TRACE...`"""

import argparse
import sys

from workbench.cli._stream import piped_lines, print_end, print_event
from workbench.cli.output import show

OPTIONS = {
    "time": ("COLUMN", "the time column, if its name is not a usual one"),
    "run": ("COLUMN", "the column that tells the runs of one file apart"),
    "time_unit": ("UNIT", "the unit of a numeric time column (default: the one in its name, or else s)"),
    "period": ("TIME", "the time between rows, for a table without a time column"),
    "max_gap": ("TIME", "the longest time between samples that is no gap: 20min, inf (default: 3 median periods)"),
}


def share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help="such as 'always(speed > 30 -> eventually[0,2s](brake >= 0.5))'")
    parser.add_argument("traces", nargs="*", metavar="TRACE", help="tables or folders; '-' or none reads stdin live")
    for name, (metavar, summary) in OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=summary)
    parser.add_argument("--dense", action="store_true", help="let each value hold until the next sample")
    parser.add_argument("--at-least", type=share, metavar="SHARE", help="the share of runs that must satisfy it: 95%%")
    parser.add_argument("--cross-check", action="store_true", help="have stock rtamt evaluate the formula too")
    parser.add_argument("--json", action="store_true", help="print the record as JSON")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.traces import stl

    traces = [sys.stdin.buffer if trace == "-" else trace for trace in arguments.traces]
    traces = traces or [piped_lines("give a trace file").buffer]
    options = {name: getattr(arguments, name) for name in (*OPTIONS, "dense", "at_least", "cross_check")}
    record = stl(arguments.formula, *traces, on_alarm=lambda alarm: print_event(alarm.to_json()), **options)
    return show(record, as_json=arguments.json) if isinstance(traces[0], str) else print_end(record)
