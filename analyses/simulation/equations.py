"""The simulator that a plan writes as equations. Its runs go side by side, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analyses.context import Context
from analyses.loaded import LoadedModel
from analyses.plant import Plant
from analyses.simulation.settings import Equations, Parameter, Scenario
from analyses.simulation.space import held
from analyses.traces.stl.trace import Floats, Trace
from specs.errors import suggest
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import Expression, Name, names, require_known

STEPS_AT_ONCE = 1_000_000  # over all the runs of one call, to bound the memory


class EquationSimulator:
    def __init__(
        self, settings: Equations, parameters: Mapping[str, Parameter], formula: Expression, context: Context
    ) -> None:
        self._steps, self._dt = settings.steps, float(settings.constants.get("dt", settings.dt))
        varying = {name: (0, 0) for name, parameter in parameters.items() if parameter.points}
        settings = settings.model_copy(update={"disturbances": varying | dict(settings.disturbances)})
        controller = LoadedModel.of(context, settings.model) if settings.model else None
        inside = replace(context, keys=(*context.keys, "plant"))
        plant = self._plant = Plant.of(settings, controller, inside, [*parameters, "dt"])
        self._constants = {"dt": self._dt} | {name: float(value) for name, value in plant.constants.items()}
        self._steady = [name for name in parameters if name not in varying]
        self._initial = self._read_initial(settings, inside)

        computed = [*plant.definitions, *(controller.outputs.names if controller else ())]
        self._signals = [name for name in names(formula) if name not in self._steady or name in plant.states]
        with context.at("formula"):
            require_known(formula, [*plant.states, *computed, *plant.disturbances, *parameters, *self._constants])
        expressions = [formula, *plant.updates.values(), *plant.definitions.values(), *self._initial]
        used = {name for each in expressions for name in names(each)}.union(
            controller.inputs.names if controller else ()
        )
        for name, parameter in parameters.items():
            if name in computed:
                raise context.error(
                    f"'{name}' is computed by the plant, so a scenario cannot set it", "scenarios", name
                )
            if name not in used:
                raise context.error(f"nothing uses '{name}'; {suggest(name, sorted(used))}", "scenarios", name)
            if any(isinstance(choice, str) for choice in parameter.choices or ()):
                raise context.error("equations need choices that are numbers", "scenarios", name)

    def _read_initial(self, settings: Equations, context: Context) -> list[Expression]:
        for name in settings.initial:
            if name not in settings.next or name in self._steady:
                raise context.error(f"'{name}' must be a state that no scenario sets", "initial", name)
        initial: list[Expression] = []
        for state in settings.next:
            if state not in settings.initial and state not in self._steady:
                raise context.error(
                    f"the state '{state}' needs a first value, in initial or in scenarios", "next", state
                )
            with context.at("initial", state):
                initial.append(parse_arithmetic(settings.initial[state]) if state in settings.initial else Name(state))
                require_known(initial[-1], [*self._steady, *self._constants])
        return initial

    def __call__(self, scenarios: Sequence[Scenario]) -> list[Trace]:
        size = STEPS_AT_ONCE // self._steps
        return [
            trace for start in range(0, len(scenarios), size) for trace in self._runs(scenarios[start : start + size])
        ]

    def _disturbances(self, scenario: Scenario) -> Floats:
        low, high = np.array(list(self._plant.disturbances.values()), float).reshape(-1, 2).T
        drawn = np.random.default_rng(scenario["seed"]).uniform(low, high, (self._steps + 1, len(low)))
        for column, name in enumerate(self._plant.disturbances):
            if name in scenario:
                drawn[:, column] = held(scenario[name], np.arange(self._steps + 1) / self._steps)
        return drawn

    def _runs(self, scenarios: Sequence[Scenario]) -> list[Trace]:
        count, samples = len(scenarios), self._steps + 1
        given = self._constants | {name: np.array([each[name] for each in scenarios], float) for name in self._steady}
        initial = np.column_stack([np.broadcast_to(evaluate(start, given), count) for start in self._initial])
        # One step more than is kept, so that the controller's outputs are known at the last sample too.
        steady = {name: value for name, value in given.items() if name not in self._plant.updates}
        signals = self._plant.simulate(initial, np.array([self._disturbances(each) for each in scenarios]), steady)
        signals |= {name: np.full((count, samples), given[name]) for name in self._signals if name not in signals}
        time = self._dt * np.arange(samples, dtype=np.float64)
        return [Trace(time, {name: signals[name][run, :samples] for name in self._signals}) for run in range(count)]
