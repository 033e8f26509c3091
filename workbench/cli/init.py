import argparse
import json
import shlex


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("model", metavar="MODEL.onnx", nargs="?")
    what.add_argument("--schema", action="store_true", help="print the JSON Schema of a plan instead")
    parser.add_argument("-o", "--out", metavar="FILE", default="plan.yaml", help="where to write (default: plan.yaml)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        from workbench.pipeline.json_schema import plan_schema

        print(json.dumps(plan_schema(), indent=1))
        return 0
    from workbench.api.init import init

    path = shlex.quote(str(init(arguments.model, arguments.out)))
    print(f"Wrote {path}. Put in your names, ranges and requirements, then: workbench run {path} --out evidence")
    return 0
