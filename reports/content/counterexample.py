"""A counterexample's names and units, and the command that replays it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import repeat

from analyses.evidence import Cell
from reports.content.surroundings import Surroundings
from reports.status import Json
from reports.text import visible

_TITLES = ("counterexample", "the same input on", "from the formula down to the samples")
_TENSOR_COLUMNS = ["variable", "value", "role"]
_CODE_KEYS = ("python", "command", "fmu")
_AGE = re.compile(r"\[-\d+\]$")  # a monitor's earlier sample
_SIGNAL = re.compile(r"(?:^|(?<=, ))([^,=]+) = [^,\s]+")
_UNITS_NOTE = " Units are those that the plan's models declare for these names."


def is_counterexample(table: Json) -> bool:
    return any(title in table["title"].lower() for title in _TITLES)


def replay_command(record: Json) -> str:
    """To run in the evidence folder. Nothing if there is no violation to replay."""
    if "requirement" not in record or not (record["outcome"] == "violated" or record["counterexample"]):
        return ""
    if record["requirement"]["kind"] == "resources":  # it measured the machine that ran it
        return ""
    words, name = ["workbench", "recheck", "."], record["id"]
    if visible(name) == name and name == " ".join(name.split()):  # any other could not be typed from the page
        words += [f"--only={name}"] if name.startswith("-") else ["--only", name]
    if any(record["requirement"]["settings"].get(key) for key in _CODE_KEYS):
        words.append("--allow-code")
    if record["details"].get("withheld"):
        words += ["--against", "PLAN.yaml"]
    return shlex.join(words)


def with_units(table: Json, record: Json, around: Surroundings) -> Json:
    """The table with the plan's names and units, where its check did not know them."""
    columns, rows, units = table["columns"], table["rows"], around.units(record)
    if columns == _TENSOR_COLUMNS:
        return _in_plan_units(table, record, around)
    if "Unit" in columns or not units:
        return table
    if columns[:1] == ["Name"]:
        columns = ["Name", "Unit", *columns[1:]]
        rows = [[name, units.get(_AGE.sub("", str(name))), *rest] for name, *rest in rows]
    elif columns[-1:] == ["Signals"]:
        rows = [[*rest, _signals(str(signals or ""), units)] for *rest, signals in rows]
    else:
        columns = [f"{name} ({units[name]})" if name in units else name for name in columns]
    if columns == table["columns"] and rows == table["rows"]:
        return table
    return table | {"columns": columns, "rows": rows, "note": table["note"] + _UNITS_NOTE}


def _signals(text: str, units: Mapping[str, str]) -> str:
    return _SIGNAL.sub(lambda match: f"{match[0]} {units.get(match[1], '')}".rstrip(), text)


def _in_plan_units(table: Json, record: Json, around: Surroundings) -> Json:
    """VNN-LIB speaks of the tensors, which hold (value − mean) / std."""
    names, ports = record.get("requirement", {}).get("models", []), record.get("bound", {}).get("model")
    if len(names) != 1 or names[0] not in around.models or not ports:
        return table
    model = around.models[names[0]]
    known = {
        f"{letter}_{index}": element
        for letter, side in (("X", "inputs"), ("Y", "outputs"))
        if _in_tensor_order(model[side], ports[side])
        for index, element in enumerate(_elements(model[side]))
    }
    if not known.keys() & {row[0] for row in table["rows"]}:
        return table
    rows: list[list[Cell]] = []
    for variable, value, role in table["rows"]:
        name, unit, mean, std = known.get(variable, (None, None, 0, 1))
        rows.append([variable, role, value, name, None if None in (name, value) else value * std + mean, unit])
    return table | {"columns": ["Variable", "Role", "In the tensor", "Name", "Value", "Unit"], "rows": rows}


def _in_tensor_order(declared: list[Json] | str | None, ports: list[str]) -> bool:
    """Whether the declared quantities are plain numbers that surely follow the flattened tensors."""
    if not isinstance(declared, list) or not all(entry["size"] for entry in declared):
        return False
    is_plain = all(isinstance(entry[key], int | float | list) for entry in declared for key in ("mean", "std"))
    port_names = [port.partition(" [")[0] for port in ports]
    return is_plain and (len(ports) == 1 or port_names == [entry["name"] for entry in declared])


def _elements(declared: list[Json]) -> Iterator[tuple[str, str, float, float]]:
    for entry in declared:
        means, stds = (entry[key] if isinstance(entry[key], list) else repeat(entry[key]) for key in ("mean", "std"))
        for index, mean, std in zip(range(entry["size"]), means, stds, strict=False):
            yield entry["name"] + (f"_{index}" if entry["size"] > 1 else ""), entry["unit"], mean, std
