"""Writes a starter plan from a model's signature."""

import json
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from analyses.binding.declaration import DeclarationReader
from analyses.binding.ports import PortNames, plain_name
from analyses.binding.shapes import shapes_hint
from encoders.model import Model, load_model
from encoders.runtime import Port
from encoders.spans import consecutive
from specs.errors import InputError
from specs.files import FilePath

RANGE = "[LOWEST, HIGHEST]"
MOST_LISTED = 16  # the elements of a larger tensor share one line

_INPUTS = """\
    # A port's own name binds to it; other names go in the order of the flattened tensors.
    # If a tensor holds (value - mean) / std, say so:
    #   - {name: speed, unit: m/s, mean: 20, std: 10}
    inputs:"""
_CLASSIFIER_HINT = "    # For a classifier: `outputs: probabilities` or `outputs: logits`, and `classes: [cat, dog]`."

_PLAN = """\
# Put in your names, ranges and requirements, then: workbench run {file}
version: 1
title: {title}
stage: verification-and-validation

models:
  {name}:
    path: {path}
{declaration}

# The operating domain, in your units. A proof says nothing about inputs outside it.
# For an input that may be missing, write {{range: [0, 100], missing: true}}.
# domain:
{domain}

requirements:
  - id: M-1
    text: The time and memory that a prediction takes. This only measures.
    resources: {{model: {name}}}

  # - id: R-1
  #   text: {property_text}
  #   property: {{model: {name}, {property}}}

  # - id: R-2
  #   text: A higher {input} never gives a lower {output}.
  #   monotonic: {{model: {name}, output: {output}, increasing_in: {input}}}

  # - id: R-3
  #   text: {evaluation_text}
  #   evaluation: {{model: {name}, data: test.csv, label: label, require: {evaluation}}}

  # - id: R-4
  #   text: No input meets the violation that a VNN-LIB file describes.
  #   vnnlib: {{model: {name}, spec: property.vnnlib}}
"""


def init(model: FilePath, out: FilePath = "plan.yaml") -> Path:
    """Write a plan that runs as it is, and return its path. An existing file is never replaced.

    It guesses no domain: a proof over a guess would be reported as holding everywhere. Nor does it guess the length
    of a free axis, which has to be put in first.
    """
    target = Path(out)
    text = _starter(load_model(model), Path(model), target)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError("this file exists and is left alone; choose another with --out", target) from None
    return target


def _starter(model: Model, path: Path, target: Path) -> str:
    stem = path.name.removesuffix(".gz").removesuffix(".onnx")
    inputs, outputs, scores = {"X": 2}, {"Y": 2}, ""
    if axes := model.free_axes():
        lines = ["    # Put in the length of each free axis. Every result is for these lengths only."]
        lines += [f"    {shapes_hint(model.inputs, axes)}", _CLASSIFIER_HINT]
    else:
        taken: set[str] = set()
        inputs, scores = _variables(model.inputs, "x", taken), _scores(model)
        lines = [_INPUTS, _listed(inputs), *_port_order(model.inputs, inputs, "input")]
        if label := DeclarationReader.of_file(model).describe_label():
            lines += [f"    # {line}" for line in textwrap.wrap(label if label.isprintable() else ascii(label), 100)]
        if scores:
            lines.append(f"    outputs: {scores}")
        else:
            outputs = _variables(model.outputs, "y", taken)
            lines += [
                _CLASSIFIER_HINT,
                "    outputs:",
                _listed(outputs),
                *_port_order(model.outputs, outputs, "output"),
            ]
    extents = dict.fromkeys(inputs, RANGE) if axes else _extents(model, inputs)
    numbers = {name: size for name, size in inputs.items() if "values" not in extents[name]}
    first, output = _first_element(numbers or inputs), _first_element(outputs)
    text, condition = f"Over the operating domain, {output} stays between 0 and 1.", f"then: 0 <= {output} <= 1"
    if scores == "probabilities":  # which do so by their form, and with no margin for a proof
        text = f"From some value of {first} on, the first class is unlikely."
        condition = f"given: {first} >= LIMIT, then: {output} <= 0.1"
    return _PLAN.format(
        file=_quoted(target.name),
        title=_quoted(f"Verification and validation of {stem}"),
        name=plain_name(stem) or "model",
        path=_quoted(Path(os.path.relpath(path.absolute(), target.parent.resolve())).as_posix()),
        declaration="\n".join(lines),
        domain="\n".join(f"#   {name}: {extent}" for name, extent in extents.items()),
        input=first,
        output=output,
        property_text=text,
        property=condition,
        evaluation_text="The classifier is accurate and calibrated." if scores else "The error is small.",
        evaluation="accuracy >= 90% and ece <= 0.05" if scores else "rmse <= 0.1",
    )


def _extents(model: Model, inputs: dict[str, int]) -> dict[str, str]:
    """Each name's entry in the domain, with the categories that the file lists."""
    entries, kinds = {}, model.input_kinds
    for name, span in zip(inputs, consecutive(inputs.values()), strict=True):
        known = model.categories.get(span.start) if inputs[name] == 1 else None
        if known or kinds[span.start] == "O":
            entries[name] = f"{{values: {json.dumps(known) if known else '[ONE, OTHER]'}}}"
        else:
            entries[name] = RANGE if kinds[span.start] == "f" else f"{{range: {RANGE}, integer: true}}"
    return entries


def _scores(model: Model) -> str:
    """What a classifier's outputs seem to be. The user reads this in the plan before anything depends on it."""
    if len(model.outputs) > 1:
        return ""
    rows = np.random.default_rng(0).random((4, model.input_count))
    rows[:, list(model.categories)] = model.example[:, list(model.categories)]
    scores = model.run(rows)
    if model.output_count > 1 and (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3):
        return "probabilities"
    return "logits" if model.class_labels and model.outputs[0].dtype.kind == "f" else ""


def _port_order(ports: Sequence[Port], variables: dict[str, int], side: str) -> list[str]:
    """The key that states the order, where a port's name had to be changed so much that it no longer shows it."""
    names = PortNames({port.name: port.size for port in ports})
    if len(ports) == 1 or list(dict.fromkeys(map(names.named_by, variables))) == list(names.sizes):
        return []
    return [f"    {side}_ports: {json.dumps(list(names.sizes))}"]


def _variables(ports: Sequence[Port], fallback: str, taken: set[str]) -> dict[str, int]:
    """The size of each variable, by a name that expressions can use."""
    variables: dict[str, int] = {}
    for port in ports:
        name = plain_name(port.name) or fallback
        while any(other == name or other.startswith(f"{name}_") or name.startswith(f"{other}_") for other in taken):
            name = f"{fallback}{len(taken)}{name}"
        taken.add(name)
        separate = 1 < port.size <= MOST_LISTED
        variables |= {f"{name}_{index}": 1 for index in range(port.size)} if separate else {name: port.size}
    return variables


def _first_element(variables: dict[str, int]) -> str:
    name, size = next(iter(variables.items()))
    return name if size == 1 else f"{name}_0"


def _listed(variables: dict[str, int]) -> str:
    entries = (name if size == 1 else f"{{name: {name}, size: {size}}}" for name, size in variables.items())
    return "\n".join(f"      - {entry}" for entry in entries)


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w.][\w./ -]*\w", text) else json.dumps(text, ensure_ascii=False)
