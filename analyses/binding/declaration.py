"""Reads a plan's declaration of a model against the ports, classes and label output of its ONNX file."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from analyses.binding.default_inputs import column_names, port_name
from analyses.binding.layout import laid_out
from analyses.binding.ports import Contradiction, PortNames, listed, plain_name
from analyses.binding.quantities import Quantities
from encoders.labels import LabelOutput
from specs.errors import InputError, suggest
from specs.plan.domain import NUMBERED_INPUT
from specs.plan.models import ModelDeclaration, Variable
from specs.plan.settings import BaseSettings, File

if TYPE_CHECKING:
    from encoders.model import Model
    from encoders.runtime import Port

ALIKE = 0.05  # of a `std`: what rounding a scaler's figures by hand may change
TRUTH_WORDS = (("false", "true"), ("no", "yes"), ("n", "y"), ("neg", "pos"), ("negative", "positive"))
TRUTH_DIGITS = {word: str(digit) for pair in TRUTH_WORDS for digit, word in enumerate(pair)}


@dataclass
class DeclarationReader:
    """Gives everything in the order of the file's tensors."""

    name: str
    declared: ModelDeclaration
    onnx: "Model"
    error: Callable[[str, str], InputError]  # for a cause and a key of the declaration

    @classmethod
    def of_file(cls, onnx: "Model") -> "DeclarationReader":
        """For a plan that gives only the path."""
        declared = ModelDeclaration(path=File(onnx.name))
        return cls(Path(onnx.name).name, declared, onnx, lambda cause, _: InputError(cause, onnx.name))

    def inputs(self, domain: Collection[str], settings: BaseSettings | None, taken: Collection[str] = ()) -> Quantities:
        """Without `inputs`, ports that are columns name them. X_0, X_1, ... do instead if the check writes any.

        Any other port's name stands for all its elements, unless it is `taken` by an input of another model.
        """
        ports = PortNames({port.name: port.size for port in self.onnx.inputs})
        if self.declared.inputs:
            order = self.declared.input_ports
            if order and sorted(order) != sorted(ports.sizes):
                raise self.error(f"list each of the file's inputs once: {listed(list(ports.sizes))}", "input_ports")
            variables = self._arranged(self.declared.inputs, ports, list(ports.sizes), order, "input")
            self._refuse_scaling_twice(variables)
            return self._laid_out(variables, self.onnx.inputs, "input")
        if self.declared.input_ports:
            raise self.error("this gives the order of `inputs`, which are not listed", "input_ports")
        numbered, names = Quantities.numbered("X", self.onnx.input_count), column_names(self.onnx.inputs)
        if not names:
            usable = {name: port_name(name) for name in ports.sizes if port_name(name) not in taken}
            owners = tuple(usable.get(port) or "X" for port, size in ports.sizes.items() for _ in range(size))
            return replace(numbered, ports=owners)
        if any(map(NUMBERED_INPUT.fullmatch, domain)) and (mixed := [name for name in names if name in domain]):
            raise self.error(f"`domain` has both `X` and a port's name, '{mixed[0]}'; keep to one spelling", "path")
        if settings and re.search(r"\bX_\d+\b", json.dumps(settings.model_dump(mode="json"))):
            return replace(numbered, aliases=tuple((name,) for name in names))
        aliases = tuple((name, "X") for name in numbered.names)
        return replace(numbered, names=tuple(names), groups=tuple(names), aliases=aliases)

    def _refuse_scaling_twice(self, variables: list[Variable]) -> None:
        """A pipeline's export holds its scaler, whose figures a plan must not repeat."""

        def undoes(offset: float, factor: float, each: Variable) -> bool:
            return abs(offset - each.mean) < ALIKE * each.std and abs(factor * each.std - 1) < ALIKE

        if scaled := [each for each in variables if not undoes(0, 1, each)]:
            for offset, factor in self.onnx.classifier_graph.scalings():
                if twice := next((each.name for each in scaled if undoes(offset, factor, each)), None):
                    cause = f"model '{self.name}' has a scaler of its own with the `mean` and `std` of '{twice}'"
                    raise self.error(f"{cause}; leave those out, or the input is scaled twice", "inputs")

    @cached_property
    def _output_ports(self) -> PortNames:
        return PortNames({name: self.onnx.port(name).size for name in self.onnx.all_output_names})

    @cached_property
    def tensors(self) -> list[str]:
        """The file's outputs that the plan chooses, by their names or with `output_ports`; else its scores."""
        outputs, chosen = self.declared.outputs, self.declared.output_ports
        everything, usual = self.onnx.all_output_names, self.onnx.output_names
        if chosen:
            for name in chosen:
                if name not in everything:
                    raise self.error(f"the file has no output '{name}'; {suggest(name, everything)}", "output_ports")
            if len(set(chosen)) < len(chosen):
                raise self.error("an output is listed twice", "output_ports")
        elif isinstance(outputs, list):
            named = [self._output_ports.named_by(variable.name) for variable in outputs]
            covers_usual = set(named) <= set(usual) and sum(each.size for each in outputs) == self.onnx.output_count
            chosen = [*filter(None, named), *(usual if None in named or covers_usual else ())]
        elif outputs and len(usual) > 1 and any(self.onnx.port(name).size > 1 for name in usual):
            chosen = [name for name in self._output_ports.suggested_by(outputs) if name in usual]
            if len(chosen) != 1:
                cause = f"the {outputs} of model '{self.name}' could be any of its outputs {listed(usual)}"
                raise self.error(f"{cause}; say which with `output_ports`", "outputs")
        return [name for name in everything if name in (chosen or usual)]

    def outputs(self) -> Quantities:
        """A classifier's are named after its classes."""
        outputs, count = self.declared.outputs, self._output_count
        if isinstance(outputs, list):
            order = self.declared.output_ports
            variables = self._arranged(outputs, self._output_ports, self.tensors, order, "output")
            if len(self.tensors) == 1 and len(variables) == count:
                by_name = {variable.name: variable for variable in variables}
                variables = [by_name[name] for name in self._in_class_order(list(by_name), "outputs")]
            return self._laid_out(variables, [self.onnx.port(name) for name in self.tensors], "output")
        if outputs == "probabilities" and any(map(self.onnx.classifier_graph.is_logarithm, self.tensors)):
            cause = f"model '{self.name}' gives logarithms, which are no probabilities"
            raise self.error(f"{cause}; declare `outputs: logits`", "outputs")
        if not self.declared.classes or not self.classes or self._gives_only_label:
            return replace(Quantities.numbered("Y", count), aliases=self._output_aliases())
        return Quantities.of([Variable(name=name) for name in self.classes[-count:]])  # one score is the second's

    def _output_aliases(self) -> tuple[tuple[str, ...], ...]:
        """What the file calls outputs that the plan does not name: their classes, or else their ports."""
        if classes := self.onnx.class_labels:
            names: list[str | None] = [plain_name(str(label)) or str(label) for label in classes]
        else:
            ports = [self.onnx.port(name) for name in self.tensors]
            names = [plain_name(port.name) if port.size == 1 else None for port in ports for _ in range(port.size)]
        if len(names) != self._output_count or not any(names):
            return ()
        counts = Counter(names)
        aliases = [
            name if name and counts[name] == 1 and not re.fullmatch(r"[XY](_\d+)?", name) else f"Y_{index}"
            for index, name in enumerate(names)
        ]
        return tuple((alias,) for alias in aliases)

    def _laid_out(self, variables: list[Variable], ports: Sequence["Port"], side: str) -> Quantities:
        try:
            return laid_out(variables, ports, "X" if side == "input" else "Y")
        except Contradiction as clash:
            raise self.error(str(clash), f"{side}s") from None

    @cached_property
    def _output_count(self) -> int:
        return sum(self.onnx.port(name).size for name in self.tensors)

    @property
    def _gives_only_label(self) -> bool:
        return len(self.tensors) == 1 and self.tensors[0] in self._label_candidates

    @cached_property
    def classes(self) -> list[str] | None:
        stored = list(map(str, self.onnx.class_labels))
        if not (classes := self.declared.classes):
            return stored or None
        count = len(stored) or (len(classes) if self._gives_only_label else max(self._output_count, 2))
        if len(classes) != count or not (self._gives_only_label or count == max(self._output_count, 2)):
            has = f"{len(stored)} classes" if len(classes) != count and stored else f"{self._output_count} outputs"
            raise self.error(f"model '{self.name}' has {has}, but the plan names {len(classes)} classes", "classes")
        classes = self._in_class_order(classes, "classes")
        if isinstance(self.declared.outputs, list):
            names = list(self.outputs().names)
            if names != classes and sorted(names) == sorted(classes):
                cause = f"the `classes` of model '{self.name}' are not in its outputs' order: {listed(names)}"
                raise self.error(cause, "classes")
        elif len(self.tensors) == len(classes) and not stored:  # a port for each class
            variables = [Variable(name=name) for name in classes]
            ordered = self._arranged(variables, self._output_ports, self.tensors, self.declared.output_ports, "output")
            return [variable.name for variable in ordered]
        return classes

    def _in_class_order(self, names: list[str], key: str) -> list[str]:
        """Names for the classes, in the file's order if it has the same ones. Others rename them as they come."""
        stored = list(map(str, self.onnx.class_labels))
        if sorted(names) == sorted(stored):
            return stored
        if len(names) != len(stored):
            return names
        try:
            _require_same_numbers(names, stored)
            if all(re.fullmatch(r"-?\d+", label) for label in stored):
                return names
            return PortNames(dict.fromkeys(stored, 1)).order(dict.fromkeys(names, 1), stored)
        except Contradiction as clash:
            raise self.error(f"{clash}; list `{key}` in the file's order of classes: {listed(stored)}", key) from None

    @cached_property
    def _label_candidates(self) -> list[str]:
        ports = map(self.onnx.port, self.onnx.all_output_names)
        return [port.name for port in ports if port.size == 1 and port.dtype.kind != "f"]

    def label(self) -> LabelOutput | None:
        """The single whole number, truth value or text that the file gives beside its scores, or in their place."""
        stated, everything = self.declared.label_output, self.onnx.all_output_names
        if stated == "none":
            return None
        if stated is not None:
            if stated not in everything or self.onnx.port(stated).size != 1:
                hint = suggest(stated, [*self._label_candidates, "none"])
                raise self.error(f"the file has no output '{stated}' of one value; {hint}", "label_output")
            return self._related(stated)
        if self._gives_only_label:
            return LabelOutput(self.tensors[0], False) if self.classes else None
        labels = [self._related(name) for name in self._label_candidates if name not in self.tensors]
        classifies = self.classes or isinstance(self.declared.outputs, str)
        if not classifies and len(self.tensors) < len(self.onnx.output_names):  # such as a policy's value head
            labels = [label for label in labels if label.follows_scores]
        if len(labels) > 1 and (classifies or self._output_count > 1):
            cause = f"the decision of model '{self.name}' could be {' or '.join(repr(each.tensor) for each in labels)}"
            raise self.error(f"{cause}; say which with `label_output`, or give it `none`", "label_output")
        return labels[0] if len(labels) == 1 else None

    def describe_label(self) -> str:
        """What decides, in a sentence, or nothing for a model without a label output."""
        try:
            label = self.label()
        except InputError as ambiguity:
            return f"In a plan, {ambiguity.cause}."
        if label is None:
            return ""
        how = "follows from the scores" if label.follows_scores else "is not shown to follow from the scores"
        classes = f" The classes are {listed(self.classes)}." if self.classes else ""
        return f"As a classifier, it decides by its output '{label.tensor}', which {how}.{classes}"

    def _related(self, label: str) -> LabelOutput:
        if len(self.tensors) > 1:
            return LabelOutput(label, False)
        found = self.onnx.classifier_graph.label_output(label, self.tensors[0], lambda name: self.onnx.port(name).shape)
        if not isinstance(self.declared.outputs, list):
            return found
        outputs = self.outputs()
        if len(set(zip(outputs.means, outputs.stds, strict=True))) > 1:  # the scaled outputs have another order
            return LabelOutput(label, False)
        if found.threshold is None:
            return found
        return replace(found, threshold=found.threshold * outputs.stds[0] + outputs.means[0])

    def _arranged(
        self, variables: list[Variable], ports: PortNames, used: list[str], order: list[str] | None, side: str
    ) -> list[Variable]:
        """The variables in the order of the `used` ports. `order` is that in which the plan says it lists them."""
        count, named = sum(ports.sizes[port] for port in used), sum(variable.size for variable in variables)
        if named != count:
            where = f" (in {listed(used)})" if len(ports.sizes) > 1 else ""
            raise self.error(f"model '{self.name}' has {count} {side}s{where}, but the plan names {named}", f"{side}s")
        if order:
            return self._by_stated_order(variables, ports, used, order, side)
        by_name = {variable.name: variable for variable in variables}
        try:
            return [by_name[name] for name in ports.order({each.name: each.size for each in variables}, used)]
        except Contradiction as clash:
            cause = f"{clash}; use the names of the file's {side}s ({listed(list(ports.sizes))})"
            raise self.error(f"{cause}, or give their order with `{side}_ports`", f"{side}s") from None

    def _by_stated_order(
        self, variables: list[Variable], ports: PortNames, used: list[str], order: list[str], side: str
    ) -> list[Variable]:
        if order == used:
            return variables
        waiting, within = variables[::-1], {port: list[Variable]() for port in order}
        for port in order:
            room = ports.sizes[port]
            while room > 0:
                within[port].append(waiting.pop())
                room -= within[port][-1].size
            if room:
                raise self.error(f"'{within[port][-1].name}' does not end with the {side} '{port}'", f"{side}_ports")
        return [variable for port in used for variable in within[port]]


def _require_same_numbers(names: list[str], stored: list[str]) -> None:
    """Names that spell the file's numbers or truth values, as `p1` and `yes` do 1, must not stand for other ones."""

    def number(name: str) -> str:
        return TRUTH_DIGITS.get(name.casefold(), name if re.fullmatch(r"-\d+", name) else re.sub(r"\D", "", name))

    if sorted(map(number, names)) == sorted(map(number, stored)) and all(map(number, stored)):
        for name, label in zip(names, stored, strict=True):
            if number(name) != number(label):
                raise Contradiction(f"'{name}' is listed where the file has class {label}")
