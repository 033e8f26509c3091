import argparse
import shlex

from workbench.cli.run import show_progress, show_run


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        default="tour",
        help="tour (default), credit, insulin, aircraft, braking, pendulum, vessel or vision",
    )
    parser.add_argument("--out", metavar="DIR", help="the evidence folder (default: demo-NAME)")
    parser.add_argument("--json", action="store_true", help="print evidence.json")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.demo import demo

    outcome = demo(arguments.name, arguments.out, progress=show_progress)
    status = show_run(outcome, as_json=arguments.json)
    if not arguments.json:
        inputs = shlex.quote(str(outcome.folder / "inputs"))
        print(f"To try a change: cp -r {inputs} mine, edit mine/plan.yaml, then: workbench run mine/plan.yaml")
    return status
