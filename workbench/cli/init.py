import argparse
import json
import shlex

from specs.errors import InputError

_SOURCES = (".reqif", ".reqifz", ".xml", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".csv", ".tsv", ".txt")
_MOST_LISTED = 20


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("file", metavar="FILE", nargs="?", help="an ONNX model, or requirements: a spreadsheet or ReqIF")
    what.add_argument("--schema", action="store_true", help="print the JSON Schema of a plan instead")
    parser.add_argument("-o", "--out", metavar="FILE", help="the plan to write or import into (default: plan.yaml)")
    parser.add_argument("--sheet", metavar="NAME", help="the worksheet or ReqIF specification to import")
    roles = "the column of the id, text, parent, level or hazard"
    parser.add_argument("--column", metavar="ROLE=NAME", action="append", default=[], help=roles)


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        if arguments.out:
            raise InputError("--out is for a plan; to save the schema, redirect it: workbench init --schema > FILE")
        from workbench.pipeline.json_schema import plan_schema

        print(json.dumps(plan_schema(), indent=1))
        return 0
    plan = arguments.out or "plan.yaml"
    if arguments.file.lower().removesuffix(".gz").endswith(_SOURCES) or arguments.sheet or arguments.column:
        _import(arguments, plan)
        advice = "A requirement stays open until it has a check or children. Next"
    else:
        from workbench.api.init import init

        plan, advice = str(init(arguments.file, plan)), "Put in your names, ranges and requirements, then"
    print(f"Wrote {shlex.quote(plan)}. {advice}: workbench run {shlex.quote(plan)} --out evidence")
    return 0


def _import(arguments: argparse.Namespace, plan: str) -> None:
    from reports.text import one_line
    from workbench.api.requirements import import_requirements

    for choice in (choice for choice in arguments.column if "=" not in choice):
        raise InputError(f"--column takes ROLE=NAME, such as text=Description, not '{choice}'")
    columns = dict(choice.split("=", 1) for choice in arguments.column)
    done = import_requirements(arguments.file, plan, sheet=arguments.sheet, columns=columns)
    print(one_line("Read " + ", ".join(f"the {role} from '{name}'" for role, name in done.columns.items()) + "."))
    print(f"Added {len(done.added):,} requirements, and updated {len(done.updated) + len(done.reworded):,}.")
    lists = {
        "With a new text, and open until you delete their `previous_text`": done.reworded,
        "Changed in both the source and the plan": done.conflicts,
        "No longer in this source, but kept": done.absent,
        "With a parent that is not in the plan, which is kept as an attribute": done.outside_parents,
        "Not imported, as a heading or a note, or for lack of a text or an ID": done.skipped,
    }
    for title, entries in lists.items():
        if entries:
            rest = [f"and {len(entries) - _MOST_LISTED:,} more"] * (len(entries) > _MOST_LISTED)
            print(f"{title}:", *map(one_line, entries[:_MOST_LISTED] + rest), sep="\n  ")
