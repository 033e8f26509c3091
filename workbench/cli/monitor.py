"""`workbench monitor train | calibrate | assess | run`"""

import argparse

import workbench
from specs.errors import InputError
from workbench.cli._stream import piped_lines, print_end, print_event
from workbench.cli.output import show

FUNCTIONS = {"train": "train_monitor", "calibrate": "calibrate_monitor", "assess": "assess_monitor", "run": "monitor"}


def configure(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(title="steps", metavar="STEP", dest="step", required=True)
    train = steps.add_parser("train", help="learn a monitor from healthy runs, or import one")
    calibrate = steps.add_parser("calibrate", help="set its thresholds on other healthy runs")
    assess = steps.add_parser("assess", help="measure it by injecting faults into yet other healthy runs")
    watch = steps.add_parser("run", help="run it on logs, or on a live stream on stdin")

    train.add_argument("design", metavar="DESIGN.yaml", help="the baseline, and what the monitor sees")
    for step in (calibrate, assess, watch):
        step.add_argument("monitor", metavar="MONITOR", help="the file that train wrote")
    for step in (train, calibrate, assess):
        step.add_argument("runs", nargs="+", metavar="RUNS", help="tables or folders of healthy runs")
    watch.add_argument("runs", nargs="*", metavar="RUNS", help="tables or folders; without any, stdin")

    train.add_argument("-o", "--out", dest="save", required=True, metavar="FILE", help="the monitor to write")
    train.add_argument("--method", help="forecaster, autoencoder, classifier, paper-2, paper-10 or paper-autoencoder")
    train.add_argument("--name", help="tells apart the monitors of a combination")
    calibrate.add_argument("-o", "--out", dest="save", metavar="FILE", help="where to write it (default: MONITOR)")
    calibrate.add_argument("--with", dest="others", nargs="+", metavar="MONITOR", help="combine these with it")
    calibrate.add_argument("--alpha", metavar="SHARE", help="the share of healthy runs that may alarm (default: 5%%)")
    calibrate.add_argument("--span", metavar="WINDOWS", help="count spans of so many windows, and not whole runs")
    calibrate.add_argument("--two-sided", action="store_true", help="alarm on unusually low scores too")
    calibrate.add_argument("--percentile", type=float, help="in place of alpha: this percentile of the scores")
    assess.add_argument(
        "--faults",
        nargs="+",
        metavar="KIND[=SIZE]",
        help="of zero, dropout, outlier, stuck, bias, drift and noise (default: the first three)",
    )
    assess.add_argument("--positions", type=int, help="at how many places to inject each (default: 500)")
    assess.add_argument("--require", metavar="CONDITION", help="such as 'detection_rate >= 95%%'")
    watch.add_argument("--formula", help="an STL formula over score, alarm, outputs and columns, which decides instead")
    watch.add_argument("--windows", action="store_true", help="for a stream: also print each window's signals")
    for step in (train, assess):
        step.add_argument("--seed", type=int)
    for step in (train, calibrate, assess, watch):
        step.add_argument("--time", metavar="COLUMN", help="the time column, if its name is not a usual one")
        step.add_argument("--run", metavar="COLUMN", help="the column that tells the runs of one file apart")
        step.add_argument("--time-unit", metavar="UNIT", help="of the time column, if its name does not say")
        step.add_argument("--period", metavar="TIME", help="between rows, for logs without a time column")
        step.add_argument("--json", action="store_true", help="print the record as JSON")


def run(arguments: argparse.Namespace) -> int:
    not_options = ("handler", "step", "json")
    options = {name: value for name, value in vars(arguments).items() if name not in not_options and value is not None}
    if arguments.step == "run" and options["runs"] in ([], ["-"]):
        options |= {"runs": None, "stream": piped_lines("name the files to check")}
        return print_end(workbench.monitor(**options, on_event=print_event))
    if options.pop("windows", False):
        raise InputError("--windows is for a stream; pipe the file to stdin")
    if "others" in options:
        options["monitor"] = [options["monitor"], *options.pop("others")]
    if "faults" in options:
        options["faults"] = [
            dict(zip(("kind", "size"), each.split("=", 1), strict=False)) for each in options["faults"]
        ]
    return show(getattr(workbench, FUNCTIONS[arguments.step])(**options), as_json=arguments.json)
