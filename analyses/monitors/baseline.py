"""The model that a monitor watches."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analyses.binding.ports import Contradiction, PortNames
from analyses.binding.quantities import Quantities
from analyses.claims.subject import Subject
from encoders.model import Model
from encoders.network import Floats
from encoders.runtime import Port
from specs.errors import InputError
from specs.plan.models import Variable


def plain_quantities(name: str, count: int) -> Quantities:
    return Quantities.of([Variable(name=name, size=count)])


def in_port_order(variables: Sequence[Variable], ports: Sequence[Port]) -> list[Variable]:
    """Reordered where their names say which port is whose. What is then still misplaced, `Baseline` refuses."""
    sizes, by_name = {port.name: port.size for port in ports}, {variable.name: variable for variable in variables}
    if sum(sizes.values()) == sum(variable.size for variable in variables):
        with suppress(Contradiction):
            order = PortNames(sizes).order({name: each.size for name, each in by_name.items()}, list(sizes))
            return [by_name[name] for name in order]
    return list(variables)


def _require_own_ports(names: Sequence[str], ports: Sequence[Port], source: str) -> None:
    """`names` has one entry for each value. None that has a port of its own may lie in that of another."""
    known = PortNames({port.name: port.size for port in ports})
    suggested = {name: known.hinted_by(name) for name in set(names)}
    taken = {port for each in suggested.values() for port in each}
    places = [port.name for port in ports for _ in range(port.size)]
    for name, port in zip(names, places, strict=False):
        if suggested[name] and port in taken and port not in suggested[name]:
            advice = "a monitor gives the columns of one sample, in the design's order, and then those of the next"
            raise InputError(f"'{name}' would go to its port '{port}'; {advice}", source)


@dataclass(frozen=True)
class Baseline:
    onnx: Model
    inputs: Quantities  # of one sample
    outputs: Quantities
    seen: tuple[str, ...] = ()  # the tensors that monitors see

    def __post_init__(self) -> None:
        if self.onnx.input_count % len(self.inputs):
            cause = f"its {self.onnx.input_count} inputs are not whole samples of the {len(self.inputs)} named"
            raise InputError(cause, self.onnx.name)
        if self.onnx.output_count != len(self.outputs):
            raise InputError(
                f"it has {self.onnx.output_count} outputs, and {len(self.outputs)} are named", self.onnx.name
            )
        _require_own_ports(self.inputs.groups * self.samples, self.onnx.inputs, self.onnx.name)
        _require_own_ports(self.outputs.groups, self.onnx.outputs, self.onnx.name)

    @property
    def samples(self) -> int:
        return self.onnx.input_count // len(self.inputs)

    @cached_property
    def places(self) -> dict[str, range]:
        """Where each tensor lies in what `subject` gives. The outputs come first."""
        names = list(dict.fromkeys([*self.onnx.output_names, *self.seen]))
        ends = np.cumsum([0, *(self.onnx.port(name).size for name in names)]).tolist()
        return {name: range(start, end) for name, start, end in zip(names, ends, ends[1:], strict=False)}

    def positions(self, tensors: Sequence[str]) -> list[int]:
        return [position for name in tensors for position in self.places[name]]

    def labels(self, tensors: Sequence[str]) -> list[str]:
        names = self.outputs.names
        return [
            names[position] if position < len(names) else f"{name}[{index}]"
            for name in tensors
            for index, position in enumerate(self.places[name])
        ]

    @cached_property
    def subject(self) -> Subject:
        """From the samples in the user's units to the tensors as they are."""
        window = self.inputs.at([*range(len(self.inputs))] * self.samples)
        tensors = plain_quantities("tensor", sum(map(len, self.places.values())))
        return Subject("baseline", self.onnx, list(self.places), window, tensors, None, None, "model")

    def outputs_in(self, tensors: Floats) -> Floats:
        """[rows, tensors] -> [rows, outputs] in the user's units."""
        return self.outputs.from_tensor(tensors[:, : len(self.outputs)])

    def is_same(self, other: "Baseline") -> bool:
        scalings = [(each.names, each.means, each.stds) for each in (self.inputs, other.inputs)]
        return self.onnx.proto == other.onnx.proto and scalings[0] == scalings[1] and self.outputs == other.outputs
