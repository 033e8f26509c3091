"""The verification condition as linear constraints and choices between them. Every number is taken exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

Number = float | Fraction

# The variable that says by how much, from 0 to 1, the violation is exceeded. At 0 it changes nothing.
MARGIN = 0


@dataclass(frozen=True)
class Variable:
    name: str
    lower: Number
    upper: Number

    @property
    def magnitude(self) -> float:
        return max(-float(self.lower), float(self.upper))


@dataclass(frozen=True)
class Constraint:
    """`sum(factor * variable) <= bound`; with an `error`, the sum is within that much of `bound` on both sides."""

    variables: Sequence[int]
    factors: Sequence[Number]
    bound: Number
    strict: bool = False
    error: float | None = None
    defines: bool = False  # the first variable, whose factor is 1 or -1, follows from the others
    excess: float | None = None  # the most by which an option's row fails, where that is less than its bounds imply


# At least one of the options holds, and an option is a conjunction.
Choice = list[list[Constraint]]


@dataclass
class Condition:
    """Satisfiable if the property is violated. The parts are in the order of the network's layers."""

    variables: list[Variable] = field(default_factory=lambda: [Variable("margin", 0.0, 1.0)])
    parts: list[Constraint | Choice] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)

    def declare(self, name: str, lower: Number, upper: Number) -> int:
        self.variables.append(Variable(name, lower, upper))
        return len(self.variables) - 1

    def choose(self, options: Choice) -> None:
        if len(options) == 1:
            self.parts += options[0]
        elif all(options):
            self.parts.append(options)
