"""A discrete-time plant, written as equations, with an ONNX controller in the loop."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import Field

from analyses.binding.model import BoundModel
from analyses.context import Context
from encoders.network import Floats
from specs.errors import suggest
from specs.expressions.numeric import compiled
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import Expression, Name, Number, Operation, names, require_known
from specs.plan.models import Ranges
from specs.plan.settings import BaseSettings, Exact

CONTROLLER = ""  # its place in the order of evaluation; no name is empty

Value = TypeVar("Value")
Controller = TypeVar("Controller", bound=BoundModel)


class PlantSettings(BaseSettings):
    next: dict[str, str] = Field(min_length=1)
    """Each state's value after one step. All states change at once."""
    constants: dict[str, Exact] = {}
    let: dict[str, str] = {}
    """Named expressions, in any order. They may feed the controller, or use its outputs."""
    disturbances: Ranges = {}
    """Each takes any value in its range, anew at every step."""


@dataclass
class Plant(Generic[Controller]):
    """The controller reads the values that have its inputs' names, and its outputs' names are usable in turn."""

    controller: Controller | None
    constants: Mapping[str, Fraction]
    disturbances: Ranges
    definitions: Mapping[str, Expression]
    updates: Mapping[str, Expression]
    order: list[str]  # of the definitions and the controller

    @classmethod
    def of(
        cls, settings: PlantSettings, controller: Controller | None, context: Context, parameters: Iterable[str] = ()
    ) -> "Plant[Controller]":
        """`parameters` are further names, whose values each run brings."""
        inputs, outputs = (controller.inputs.names, controller.outputs.names) if controller else ((), ())
        known: dict[str, None] = {}
        for key in ("next", "constants", "let", "disturbances"):
            for name in getattr(settings, key):
                if name in known or name in outputs:
                    raise context.error(f"the name '{name}' is used twice", key, name)
                known[name] = None
        known |= dict.fromkeys(parameters)
        for name in inputs:
            if name not in known:
                raise context.error(f"nothing gives the controller its input '{name}'; {suggest(name, known)}", "next")

        def parsed(key: str) -> dict[str, Expression]:
            found = {}
            for name, text in getattr(settings, key).items():
                with context.at(key, name):
                    found[name] = parse_arithmetic(text)
                    require_known(found[name], [*known, *outputs])
            return found

        definitions = parsed("let")
        needs = {
            name: [CONTROLLER if used in outputs else used for used in names(each)]
            for name, each in definitions.items()
        }
        if controller:
            needs[CONTROLLER] = list(inputs)
        try:
            order = [name for name in TopologicalSorter(needs).static_order() if name in needs]
        except CycleError as error:
            circle = " -> ".join(name or "the controller" for name in error.args[1])
            raise context.error(f"these are defined by each other: {circle}", "let") from None
        return cls(controller, settings.constants, settings.disturbances, definitions, parsed("next"), order)

    @property
    def states(self) -> list[str]:
        return list(self.updates)

    def _operands(self, expression: Expression) -> set[str]:
        """The names that its value depends on: not those in a product with a factor that is always 0."""
        if isinstance(expression, Operation) and not self._is_zero(expression):
            return set().union(*map(self._operands, expression.operands))
        return {expression.name} if isinstance(expression, Name) else set()

    def _is_zero(self, expression: Expression) -> bool:
        match expression:
            case Number(value):
                return value == 0
            case Name(name):
                return self.constants.get(name) == 0
            case Operation("*" | "neg", operands):
                return any(map(self._is_zero, operands))
            case Operation("/" | "^", (first, second)):
                return self._is_zero(first) and not self._is_zero(second)
        return False

    def influenced(self, sources: Iterable[str], steps: int | None = None) -> set[str]:
        """The states whose equations lead back to one of these names within so many steps, or at all."""
        reached, model = set(sources), self.controller
        for _ in range(min(steps or len(self.updates), len(self.updates))):
            for name in self.order:
                if name != CONTROLLER and not reached.isdisjoint(self._operands(self.definitions[name])):
                    reached.add(name)
                elif name == CONTROLLER and model and not reached.isdisjoint(model.inputs.names):
                    reached.update(model.outputs.names)
            reached |= {state for state, update in self.updates.items() if reached & self._operands(update)}
        return reached & self.updates.keys()

    def advance(
        self,
        values: dict[str, Value],
        compute: Callable[[Expression, Mapping[str, Value]], Value],
        control: Callable[[Controller, list[Value]], Iterable[Value]],
    ) -> list[Value]:
        """The next states, in any kind of arithmetic. `values` gains the definitions and the controller's outputs."""
        for name in self.order:
            if name != CONTROLLER:
                values[name] = compute(self.definitions[name], values)
            elif model := self.controller:
                outputs = control(model, [values[each] for each in model.inputs.names])
                values |= zip(model.outputs.names, outputs, strict=True)
        return [compute(update, values) for update in self.updates.values()]

    def simulate(
        self, initial: Floats, disturbances: Floats, parameters: Mapping[str, Any] | None = None
    ) -> dict[str, Floats]:
        """Many runs at once, from [runs, states] and [runs, steps, disturbances], in float64 and on onnxruntime.

        Gives each state as [runs, steps + 1], and each disturbance, definition and output as [runs, steps].
        `parameters` are numbers or have one entry a run, and take the place of constants of the same name.
        """
        runs = len(initial)
        fixed = {name: float(value) for name, value in self.constants.items()} | dict(parameters or {})
        signals = {name: [start] for name, start in zip(self.states, initial.T, strict=True)}

        expressions = (*self.definitions.values(), *self.updates.values())
        functions = {id(expression): compiled(expression) for expression in expressions}  # a tree is slow to hash

        def compute(expression: Expression, values: Mapping[str, Any]) -> Floats:
            return for_each_run(functions[id(expression)](values))

        def for_each_run(value: Any) -> Floats:
            return value if np.shape(value) == (runs,) else np.broadcast_to(value, runs)

        def control(model: BoundModel, inputs: list[Any]) -> Floats:
            with np.errstate(all="ignore"):
                return model.run(np.column_stack(list(map(for_each_run, inputs)))).T

        for drawn in disturbances.swapaxes(0, 1):
            values = fixed | {name: signals[name][-1] for name in self.states}
            values |= zip(self.disturbances, drawn.T, strict=True)
            following = self.advance(values, compute, control)
            values |= zip(self.states, following, strict=True)
            for name, value in values.items():
                if name in signals or name not in fixed:
                    signals.setdefault(name, []).append(value)
        return {name: np.array(values).T for name, values in signals.items()}
