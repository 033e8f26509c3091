"""A plant, written as difference or differential equations, with an ONNX controller in the loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import Field

from analyses.binding.model import BoundModel
from analyses.context import Context
from analyses.runge_kutta import MOST_SUBSTEPS, TOLERANCE, Rates, stepped
from encoders.network import Floats
from specs.errors import suggest
from specs.expressions.numeric import compiled
from specs.expressions.parser import parse_arithmetic, parse_condition
from specs.expressions.tree import Expression, Name, Number, Operation, names, require_known, substitute
from specs.plan.models import Ranges
from specs.plan.settings import BaseSettings, Exact

CONTROLLER, MONITOR = "the controller", "the monitor"  # their places in the order of evaluation
TIME = "time"

Value = TypeVar("Value")
Compute = Callable[[Expression, Mapping[str, Value]], Value]
Operands = Callable[[Expression], Iterable[str]]
Controller = TypeVar("Controller", bound=BoundModel)


class Fallback(BaseSettings):
    when: str
    """The condition, judged at each sample, under which the fallback has control for that step."""
    use: dict[str, str] = Field(min_length=1)
    """What takes the place of outputs or actions. Here and in `when`, their names mean the controller's proposals."""
    monitor: str | None = None
    """A second model, which reads its inputs by name as the controller does. `when` can use its outputs."""


class PlantSettings(BaseSettings):
    next: dict[str, str] = {}
    """Each state's value after one step. All states change at once."""
    ode: dict[str, str] = {}
    """Each state's time derivative, in place of `next`."""
    period: Annotated[Exact, Field(gt=0)] | None = None
    """The time of one step. With `ode`, the controller's outputs hold for so long. It lets expressions use `time`."""
    constants: dict[str, Exact] = {}
    let: dict[str, str] = {}
    """Named expressions, in any order. They may feed the controller, or use its outputs."""
    disturbances: Ranges = {}
    """Each takes any value in its range, anew at every step or, in a proof with `ode`, at every instant."""
    actions: dict[str, dict[str, str]] = {}
    """Commands that the controller chooses by its largest output: for each, the value that goes with each output."""
    fallback: Fallback | None = None


def _proposed(name: str) -> str:
    return f"proposed {name}"


@dataclass
class Plant(Generic[Controller]):
    """A model reads the values that have its inputs' names, and its outputs' names are usable in turn."""

    models: Mapping[str, Controller]  # by their places in `order`
    inputs: Mapping[str, Sequence[str]]  # likewise
    outputs: Mapping[str, Sequence[str]]
    constants: Mapping[str, Fraction]
    disturbances: Ranges
    definitions: Mapping[str, Expression]
    commands: list[str]  # the definitions that hold from one sample to the next, as the models' outputs do
    updates: Mapping[str, Expression]  # the next values or, if `continuous`, the derivatives
    order: list[str]  # of the definitions and the models
    continuous: bool
    period: Fraction
    has_clock: bool  # whether `time` is the time, and not a name of the user's

    @classmethod
    def of(
        cls,
        settings: PlantSettings,
        controller: Controller | None,
        context: Context,
        parameters: Iterable[str] = (),
        monitor: Controller | None = None,
    ) -> "Plant[Controller]":
        """`parameters` are further names, whose values each run brings."""
        if bool(settings.next) == bool(settings.ode):
            raise context.error("give the plant's equations under either `next` or `ode`")
        if settings.ode and settings.period is None:
            raise context.error("`ode` needs `period`, the time between the controller's samples", "ode")
        equations = "ode" if settings.ode else "next"
        models = {place: model for place, model in ((CONTROLLER, controller), (MONITOR, monitor)) if model}
        known = dict.fromkeys([*models, *(controller.outputs.names if controller else ())])
        groups = {key: getattr(settings, key) for key in (equations, "constants", "let", "disturbances")}
        groups |= {"actions": settings.actions, "fallback": monitor.outputs.names if monitor else ()}
        for key, group in groups.items():
            for name in group:
                if name in known:
                    raise context.error(f"the name '{name}' is used twice", key, name)
                known[name] = None
        usable = [*(name for name in known if name not in models), *parameters]
        has_clock = settings.period is not None and TIME not in usable
        usable += [TIME] * has_clock
        for place, model in models.items():
            for name in model.inputs.names:
                if name not in usable:
                    raise context.error(f"nothing gives {place} its input '{name}'; {suggest(name, usable)}", equations)

        def read(text: str, *keys: str) -> Expression:
            with context.at(*keys):
                expression = parse_condition(text) if keys == ("fallback", "when") else parse_arithmetic(text)
                require_known(expression, usable)
            return expression

        outputs = {place: list(model.outputs.names) for place, model in models.items()}
        commands = _commands(settings, outputs.get(CONTROLLER, []), read, context)
        outputs = {place: [_proposed(n) if n in commands else n for n in given] for place, given in outputs.items()}
        definitions = {name: read(text, "let", name) for name, text in settings.let.items()} | commands
        source = {name: place for place, given in outputs.items() for name in given}
        needs = {name: list(names(each)) for name, each in definitions.items()}
        inputs = {
            place: [_proposed(n) if _proposed(n) in (*source, *commands) else n for n in model.inputs.names]
            for place, model in models.items()
        }
        needs |= inputs
        try:
            sorter = TopologicalSorter({name: [source.get(n, n) for n in used] for name, used in needs.items()})
            order = [name for name in sorter.static_order() if name in needs]
        except CycleError as error:
            raise context.error(f"these are defined by each other: {' -> '.join(error.args[1])}", "let") from None
        updates = {name: read(text, equations, name) for name, text in getattr(settings, equations).items()}
        timing = bool(settings.ode), settings.period or Fraction(1), has_clock
        fixed, noise = settings.constants, settings.disturbances
        return cls(models, inputs, outputs, fixed, noise, definitions, list(commands), updates, order, *timing)

    @property
    def states(self) -> list[str]:
        return list(self.updates)

    @property
    def sampled(self) -> list[str]:
        """The names whose values hold from one sample to the next."""
        return [*(name for given in self.outputs.values() for name in given), *self.commands]

    def sources(self, used: Iterable[str], *, between_samples: bool = False, operands: Operands = names) -> list[str]:
        """These names and all that they are computed from, in `order`. Between samples, a held value needs nothing."""
        found, held = set(used), self.sampled if between_samples else ()
        for name in reversed(self.order):
            if name in self.models and not between_samples and not found.isdisjoint(self.outputs[name]):
                found.update([name, *self.inputs[name]])
            elif name in self.definitions and name in found and name not in held:
                found.update(operands(self.definitions[name]))
        return [*(name for name in self.order if name in found), *sorted(found.difference(self.order))]

    def equations_use(self, *, between_samples: bool = False) -> list[str]:
        used = (name for update in self.updates.values() for name in names(update))
        return self.sources(used, between_samples=between_samples)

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

    def influenced(self, source: str, steps: int | None = None) -> set[str]:
        """The states whose equations lead back to this name or model within so many steps, or at all."""
        reached, operands = {source}, self._operands
        needs = {state: self.sources(operands(each), operands=operands) for state, each in self.updates.items()}
        for _ in range(len(needs) if self.continuous else min(steps or len(needs), len(needs))):
            reached |= {state for state, used in needs.items() if not reached.isdisjoint(used)}
        return reached & needs.keys()

    def sample(
        self,
        values: dict[str, Value],
        compute: Compute[Value],
        control: Callable[[Controller, list[Value]], Iterable[Value]],
        wanted: Iterable[str] | None = None,
    ) -> None:
        """Add the definitions and the models' outputs to `values`, in any arithmetic: all, or those for `wanted`."""
        for name in self.order if wanted is None else self.sources(wanted):
            if model := self.models.get(name):
                outputs = control(model, [values[each] for each in self.inputs[name]])
                values |= zip(self.outputs[name], outputs, strict=True)
            elif name in self.definitions:
                values[name] = compute(self.definitions[name], values)

    def advance(
        self,
        values: dict[str, Value],
        compute: Compute[Value],
        control: Callable[[Controller, list[Value]], Iterable[Value]],
    ) -> list[Value]:
        """The next states of a discrete plant. `values` gains what `sample` adds."""
        self.sample(values, compute, control)
        return [compute(update, values) for update in self.updates.values()]

    def rates(self, values: dict[str, Value], compute: Compute[Value]) -> list[Value]:
        """The derivatives of a continuous plant, from the states, constants, disturbances, time and held values."""
        for name in self._varying:
            values[name] = compute(self.definitions[name], values)
        return [compute(update, values) for update in self.updates.values()]

    @cached_property
    def _varying(self) -> list[str]:
        used = self.equations_use(between_samples=True)
        return [name for name in used if name in self.definitions and name not in self.commands]

    def times(self, steps: int, substeps: int = 1) -> Floats:
        """Each is the float64 nearest to the exact time, so that it compares with a limit as that does."""
        top, bottom = (self.period / substeps).as_integer_ratio()
        return np.array([step * top / bottom for step in range(steps * substeps + 1)])

    @np.errstate(all="ignore")
    def simulate(
        self,
        initial: Floats,
        disturbances: Floats,
        parameters: Mapping[str, Any] | None = None,
        substeps: int = 0,
        integrate: Callable[[Rates, float, Floats, float, int], Floats] = stepped,
    ) -> dict[str, Floats]:
        """Many runs at once, from [runs, states] and [runs, steps, disturbances], in float64 and on onnxruntime.

        Gives each state as [runs, steps + 1], and each disturbance, definition and output as [runs, steps].
        `parameters` are numbers or have one entry a run, and take the place of constants of the same name.
        With `substeps`, a continuous plant takes so many Runge-Kutta steps a period, and the states are given at each.
        """
        if self.continuous and not substeps:
            substeps = self.enough_substeps(initial, disturbances, parameters)
            dense = self.simulate(initial, disturbances, parameters, substeps)
            return {name: values[:, ::substeps] if name in self.updates else values for name, values in dense.items()}
        runs = len(initial)
        fixed = {name: float(value) for name, value in self.constants.items()} | dict(parameters or {})
        signals = {name: [start] for name, start in zip(self.states, initial.T, strict=True)}

        expressions = (*self.definitions.values(), *self.updates.values())
        functions = {id(expression): compiled(expression) for expression in expressions}  # a tree is slow to hash

        def compute(expression: Expression, values: Mapping[str, Any]) -> Floats:
            return for_each_run(functions[id(expression)](values))

        def for_each_run(value: Any) -> Floats:
            return value if np.shape(value) == (runs,) else np.full(runs, value)

        def control(model: BoundModel, inputs: list[Any]) -> Floats:
            rows = np.column_stack(list(map(for_each_run, inputs)))
            return np.where(np.isnan(rows).any(axis=1), np.nan, model.run(rows).T)  # a model can hide a NaN

        def rates(time: float, states: Floats) -> Floats:
            moved = values | self._clock(time) | dict(zip(self.updates, states, strict=True))
            return np.array(self.rates(moved, compute))

        for time, drawn in zip(self.times(disturbances.shape[1]), disturbances.swapaxes(0, 1), strict=False):
            states = np.array([signals[name][-1] for name in self.states])
            values = fixed | self._clock(time) | dict(zip(self.states, states, strict=True))
            values |= zip(self.disturbances, drawn.T, strict=True)
            if self.continuous:
                self.sample(values, compute, control)
                path = list(integrate(rates, time, states, float(self.period), substeps))
            else:
                path = [np.array(self.advance(values, compute, control))]
            for name, value in values.items():
                if name in self.updates:
                    signals[name] += [each[self.states.index(name)] for each in path]
                elif name not in fixed and name not in self._clock(time):
                    signals.setdefault(name, []).append(value)
        return {name: np.array(values).T for name, values in signals.items()}

    def _clock(self, time: float) -> dict[str, Any]:
        return {TIME: time} if self.has_clock else {}

    @np.errstate(all="ignore")
    def enough_substeps(
        self, initial: Floats, disturbances: Floats, parameters: Mapping[str, Any] | None = None
    ) -> int:
        """The power of two at which most of these runs stay as they are, to `TOLERANCE`, when it is doubled."""

        def sampled(substeps: int) -> Floats:
            signals = self.simulate(initial, disturbances, parameters, substeps)
            return np.array([signals[name][:, ::substeps] for name in self.states])

        substeps, coarse = 1, sampled(1)
        while substeps < MOST_SUBSTEPS and substeps * disturbances.shape[1] < MOST_SUBSTEPS * 8:
            fine = sampled(2 * substeps)
            sizes = abs(fine).max(axis=2, keepdims=True)
            agree = abs(fine - coarse) <= TOLERANCE * np.maximum(sizes, sizes.max(axis=0) / 1000)
            if agree.all(axis=(0, 2)).mean() > 0.5:
                break
            substeps, coarse = 2 * substeps, fine
        return substeps


def _commands(
    settings: PlantSettings, outputs: Sequence[str], read: Callable[..., Expression], context: Context
) -> dict[str, Expression]:
    """The actions and the fallback, as definitions. What the fallback changes is known by `_proposed`."""
    commands = {}
    for name, values in settings.actions.items():
        if set(values) != set(outputs) or len(outputs) < 2:
            listed = ", ".join(outputs)
            raise context.error(f"give a value for each of two or more outputs, which are: {listed}", "actions", name)
        commands[name] = _of_largest(outputs, [read(values[output], "actions", name, output) for output in outputs])
    if not (fallback := settings.fallback):
        return commands
    for name in fallback.use:
        if name not in (replaceable := [*outputs, *commands]):
            cause = f"'{name}' is no output or action; {suggest(name, replaceable)}"
            raise context.error(cause, "fallback", "use", name)
    following: dict[str, Expression] = {}  # the actions that read what is replaced, and so change with it
    for _ in commands:
        changed = {*fallback.use, *following}
        following = {n: each for n, each in commands.items() if n not in fallback.use and changed & {*names(each)}}
    proposals = {name: Name(_proposed(name)) for name in (*fallback.use, *following)}
    commands = {_proposed(n) if n in proposals else n: substitute(each, proposals) for n, each in commands.items()}
    commands |= following
    when = read(fallback.when, "fallback", "when")
    for name, text in fallback.use.items():
        commands[name] = substitute(Operation("if", (when, read(text, "fallback", "use", name), Name(name))), proposals)
    return commands


def _of_largest(outputs: Sequence[str], values: Sequence[Expression]) -> Expression:
    """The value that goes with the largest output, and with the first of those that tie."""
    first, *others = map(Name, outputs)
    if not others:
        return values[0]
    leads = Operation("and", tuple(Operation(">=", (first, other)) for other in others))
    return Operation("if", (leads, values[0], _of_largest(outputs[1:], values[1:])))
