"""What a VNN-LIB file declares, and the number of each variable in the query."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from specs.errors import InputError, suggest
from specs.vnnlib.syntax import SExpression, elements, is_word

MAX_VARIABLES = 5_000_000
ELEMENT_TYPES = ("real", "float16", "float32", "float64", "int32", "int64", "bool")
ROLES = {"declare-input": "input", "declare-hidden": "hidden", "declare-output": "output"}

_SCALAR = re.compile(r"([XY])_(0|[1-9][0-9]{0,6})")
_TENSOR = re.compile(r'([A-Za-z]\w*) (\w+) ?\[([0-9,\s]{0,200})\](?: "(.*)")?')
_ELEMENT = re.compile(r"(\w+)\s*(?:\[([0-9,\s]{0,200})\])?")


@dataclass(frozen=True)
class Tensor:
    name: str
    role: str  # a value of ROLES
    element_type: str
    shape: tuple[int, ...]
    node: str | None = None  # its name in the ONNX graph

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass
class DeclaredNetwork:
    name: str
    equal_to: str | None = None
    isomorphic_to: str | None = None
    tensors: list[Tensor] = field(default_factory=list)

    def having(self, *roles: str) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.role in roles]


class Scalars:
    """Version 1.0: the inputs `X_i` and the outputs `Y_j` of one network."""

    def __init__(self) -> None:
        self._declared: dict[str, int] = {}
        self._counts = {"X": 0, "Y": 0}

    @property
    def input_count(self) -> int:
        return self._counts["X"]

    @property
    def output_count(self) -> int:
        return self._counts["Y"]

    def declare(self, arguments: Sequence[SExpression]) -> None:
        name, *sort = map(str, arguments or [""])
        if not (match := _SCALAR.fullmatch(name)) or (index := int(match[2])) >= MAX_VARIABLES:
            raise InputError(f"'{name[:40]}' is neither an input X_i nor an output Y_j with an index below 5,000,000")
        if sort not in (["Real"], ["()", "Real"]):
            raise InputError(f"{name} must be declared as Real")
        if name in self._declared:
            raise InputError(f"{name} is declared twice")
        self._declared[name] = index
        if index >= self._counts[name[0]]:
            self._counts[name[0]] = index + 1

    def number(self, name: str) -> int:
        if (index := self._declared.get(name)) is None:
            hint = "" if _SCALAR.fullmatch(name) else f"; {suggest(name[:40], list(self._declared)[:100])}"
            raise InputError(f"'{name[:40]}' is not declared{hint}")
        return index if name[0] == "X" else self._counts["X"] + index

    def name(self, variable: int) -> str:
        return f"X_{variable}" if variable < self.input_count else f"Y_{variable - self.input_count}"


class Tensors:
    """Version 2.0. The inputs of all networks come first, then their hidden and output tensors, as declared."""

    def __init__(self) -> None:
        self.networks: dict[str, DeclaredNetwork] = {}
        self.tensors: dict[str, Tensor] = {}

    @property
    def input_count(self) -> int:
        return sum(tensor.size for tensor in self.tensors.values() if tensor.role == "input")

    @property
    def output_count(self) -> int:
        return sum(tensor.size for tensor in self.tensors.values() if tensor.role != "input")

    @cached_property
    def variables(self) -> dict[str, range]:
        """The variables of each tensor, in row-major order."""
        ranges, start = {}, 0
        for tensor in sorted(self.tensors.values(), key=lambda tensor: tensor.role != "input"):
            ranges[tensor.name] = range(start, start + tensor.size)
            start += tensor.size
        return ranges

    def declare(self, arguments: Sequence[SExpression]) -> None:
        if not arguments or not is_word(arguments[0]) or arguments[0] in self.networks:
            raise InputError("a network needs a name of its own")
        network = DeclaredNetwork(str(arguments[0]))
        for member in arguments[1:]:
            keyword, *words = map(str, [member] if is_word(member) else elements(member) or [""])
            if keyword in ROLES:
                network.tensors.append(self._declare_tensor(keyword, " ".join(words)))
            elif keyword in ("equal-to", "isomorphic-to") and len(words) == 1:
                if words[0] not in self.networks:
                    raise InputError(f"no network '{words[0]}' is declared before '{network.name}'")
                setattr(network, keyword.replace("-", "_"), words[0])
            else:
                raise InputError(f"'{keyword[:40]}' does not belong in declare-network")
        if not network.having("input") or not network.having("output"):
            raise InputError(f"network '{network.name}' needs an input and an output")
        if self.input_count + self.output_count > MAX_VARIABLES:
            raise InputError(f"more than {MAX_VARIABLES:,} variables are declared")
        self.networks[network.name] = network

    def _declare_tensor(self, keyword: str, text: str) -> Tensor:
        match = _TENSOR.fullmatch(text)
        if not match or (keyword == "declare-hidden" and match[4] is None):
            node = ' "NODE"' if keyword == "declare-hidden" else ""
            raise InputError(f"expected ({keyword} NAME TYPE [SHAPE]{node}), found '{text[:60]}'")
        name, element_type = match[1], match[2].lower()
        if name in self.tensors:
            raise InputError(f"{name} is declared twice")
        if element_type not in ELEMENT_TYPES:
            raise InputError(f"the element type '{match[2]}' is not supported; {suggest(element_type, ELEMENT_TYPES)}")
        self.tensors[name] = Tensor(name, ROLES[keyword], element_type, _integers(match[3]), match[4])
        return self.tensors[name]

    def number(self, name: str) -> int:
        match = _ELEMENT.fullmatch(name)
        if not match or match[1] not in self.tensors:
            raise InputError(f"'{name[:40]}' is not declared; {suggest(name[:40].partition('[')[0], self.tensors)}")
        shape, indices = self.tensors[match[1]].shape, _integers(match[2] or "")
        if len(indices) != len(shape) or any(index >= length for index, length in zip(indices, shape, strict=True)):
            raise InputError(f"{name} is not an element of {match[1]}, whose shape is {list(shape)}")
        offset = 0
        for index, length in zip(indices, shape, strict=True):
            offset = offset * length + index
        return self.variables[match[1]][offset]

    def name(self, variable: int) -> str:
        name, variables = next(entry for entry in self.variables.items() if variable in entry[1])
        shape, offset = self.tensors[name].shape, variable - variables.start
        indices = [str(offset // math.prod(shape[axis + 1 :]) % length) for axis, length in enumerate(shape)]
        return f"{name}[{','.join(indices)}]" if shape else name


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.replace(",", " ").split()))
