import argparse
import json
import shlex

from specs.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("model", metavar="MODEL.onnx", nargs="?")
    what.add_argument("--schema", action="store_true", help="print the JSON Schema of a plan instead")
    parser.add_argument("-o", "--out", metavar="FILE", help="where to write the plan (default: plan.yaml)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        if arguments.out:
            raise InputError("--out is for a plan; to save the schema, redirect it: workbench init --schema > FILE")
        from workbench.pipeline.json_schema import plan_schema

        print(json.dumps(plan_schema(), indent=1))
        return 0
    from workbench.api.init import init

    path = shlex.quote(str(init(arguments.model, arguments.out or "plan.yaml")))
    print(f"Wrote {path}. Put in your names, ranges and requirements, then: workbench run {path} --out evidence")
    return 0
