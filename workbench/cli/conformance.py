"""`workbench conformance calibrate | check | watch`"""

import argparse
from typing import Any

from workbench.cli._stream import piped_lines, print_end, print_event
from workbench.cli.output import show


def configure(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(title="steps", metavar="STEP", dest="step", required=True)
    calibrate = steps.add_parser("calibrate", help="set thresholds on healthy runs")
    check = steps.add_parser("check", help="check recorded runs against saved thresholds")
    watch = steps.add_parser("watch", help="check a live stream on stdin, and print events as JSON lines")

    calibrate.add_argument("physics", metavar="PHYSICS.yaml", help="the equations and their coefficients")
    calibrate.add_argument("calibration", nargs="+", metavar="RUNS", help="tables or folders of healthy runs")
    calibrate.add_argument("-o", "--out", dest="save", required=True, metavar="FILE", help="the thresholds to write")
    calibrate.add_argument(
        "--training", nargs="+", metavar="RUNS", help="runs to learn from (default: a fifth of RUNS)"
    )
    calibrate.add_argument("--alpha", metavar="SHARE", help="the share of healthy runs that may alarm (default: 5%%)")
    for step in (check, watch):
        step.add_argument("thresholds", metavar="THRESHOLDS.json", help="the file that calibrate wrote")
        step.add_argument("--formula", help="an STL formula over the coefficient stream, which decides instead")
        step.add_argument("--allow-gaps", action="store_true", help="let a run with gaps hold")
    check.add_argument("traces", nargs="+", metavar="RUNS", help="tables or folders")
    check.add_argument("--fault", metavar="COLUMN", help="measure the detector: the column is 0 while a run is healthy")
    check.add_argument("--require", metavar="CONDITION", help="with --fault, such as 'detection_rate >= 90%%'")
    watch.add_argument("--windows", action="store_true", help="also print each window's coefficients and scores")
    for step in (calibrate, check, watch):
        step.add_argument("--time", metavar="COLUMN", help="the time column, if its name is not a usual one")
    for step in (calibrate, check):
        step.add_argument("--run", metavar="COLUMN", help="the column that tells the runs of one file apart")
        step.add_argument("--json", action="store_true", help="print the record as JSON")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.traces import conformance

    not_options = ("handler", "step", "json", "windows")
    options = {name: value for name, value in vars(arguments).items() if name not in not_options}
    if arguments.step != "watch":
        return show(conformance(**options), as_json=arguments.json)

    def emit(event: dict[str, Any]) -> None:
        if arguments.windows or event["event"] != "window":
            print_event(event)

    lines = piped_lines("give files to `workbench conformance check`")
    return print_end(conformance(**options, stream=lines, on_event=emit))
