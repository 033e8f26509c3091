"""The simulator that a plan writes as equations. Its runs go side by side, as arrays."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from analyses.binding.logs import Needs, Trace
from analyses.binding.model import BoundModel
from analyses.binding.readings import refuse_misreadings
from analyses.binding.time import Floats
from analyses.context import Context
from analyses.plant import CONTROLLER, TIME, Plant
from analyses.runge_kutta import converged
from analyses.simulation.settings import Equations, Parameter
from analyses.simulation.signals import PREFIX, Scenario, explicit, held, refuse_idle_demands
from analyses.simulation.trials import Trial, TrialJudge
from specs.errors import suggest
from specs.expressions.numeric import Values, evaluate
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import Expression, Name, names, require_known

RUNS_AT_ONCE = 256
STEPS_AT_ONCE = 1_000_000  # over all the runs of a block, to bound the memory


class EquationBench:
    """Runs go in blocks of a fixed size, since a controller's rounding may depend on the rows that it gets together."""

    def __init__(
        self,
        settings: Equations,
        parameters: Mapping[str, Parameter],
        formula: Expression,
        judge: TrialJudge,
        context: Context,
        time_unit: str,
    ) -> None:
        self._formula, self._judge, self._steps, self._unit = formula, judge, settings.steps, time_unit
        self._substeps = settings.samples if settings.ode else 1
        self.block = min(RUNS_AT_ONCE, STEPS_AT_ONCE // (settings.steps * self._substeps))
        varying = {name: (0, 0) for name, parameter in parameters.items() if parameter.points}
        settings = settings.model_copy(update={"disturbances": varying | dict(settings.disturbances)})
        controller = BoundModel.of(context, settings.model) if settings.model else None
        inside = replace(context, keys=(*context.keys, "plant"))
        watching = settings.fallback and settings.fallback.monitor
        monitor = BoundModel.of(context, watching) if watching else None
        plant = self._plant = Plant.of(settings, controller, inside, [*parameters, "dt"], monitor)
        step = float(settings.period or settings.dt)
        self._constants = {"dt": step} | {name: float(value) for name, value in plant.constants.items()}
        if settings.period and ("dt" in parameters or self._constants["dt"] != step):
            raise inside.error("'dt' is the time of a step, which `period` fixes; use another name", "period")
        self._steady = [name for name in parameters if name not in varying]
        self._initial = self._read_initial(settings, inside)

        computed = [*plant.definitions, *plant.sampled, *[TIME] * plant.has_clock]
        self._borrowed = {*explicit(parameters), *self._steady}.difference(plant.states)
        self._signals = [name for name in names(formula) if name not in self._borrowed]
        self._applied = {PREFIX + name: name for name in varying if PREFIX + name in names(formula)}
        with context.at("formula"):
            require_known(formula, [*plant.states, *computed, *plant.disturbances, *self._borrowed, *self._constants])
        used = self._influences()
        if controller and used.isdisjoint(plant.outputs[CONTROLLER]):
            raise inside.error(f"nothing uses the outputs of '{controller.name}', so it is not in the loop", "model")
        for name, parameter in parameters.items():
            if name in computed:
                raise context.error(
                    f"'{name}' is computed by the plant, so a scenario cannot set it", "scenarios", name
                )
            if not {name, PREFIX + name} & used:
                raise context.error(f"nothing uses '{name}'; {suggest(name, sorted(used))}", "scenarios", name)
            if (parameter.points or 0) > settings.steps:
                raise context.error(f"'{name}' has more points than the run has steps", "scenarios", name)
            if any(isinstance(choice, str) for choice in parameter.choices or ()):
                raise context.error("equations need choices that are numbers", "scenarios", name)
        if "dt" in settings.model_fields_set and self._constants["dt"] != settings.dt:
            raise inside.error("'dt' has another value among the constants; give it once", "dt")
        if (parameters["dt"].least if "dt" in parameters else self._constants["dt"]) <= 0:
            raise context.error("'dt' is the time of a step, so it must be above 0")
        timed = settings.period or "dt" in {*settings.model_fields_set, *plant.constants, *used}
        if Needs.of(formula).unit and not timed:
            raise context.error("a window with a unit needs 'dt', the seconds that one step takes", "plant")
        if Needs.of(formula).time and "dt" in (*plant.states, *computed, *plant.disturbances):
            raise context.error("the formula's windows need a 'dt' that stays the same throughout a run", "plant")

    def _influences(self) -> set[str]:
        """The names on which the formula or a state depends. One that only an unused `let` reads is not among them."""
        plant = self._plant
        used = (name for each in (self._formula, *plant.updates.values(), *self._initial) for name in names(each))
        return set(plant.sources(used))

    def refuse_stand_ins(self, context: Context) -> None:
        """A parameter that starts a state of another name is easily taken for that state."""
        with context.at("formula"):
            for state, start in zip(self._plant.states, self._initial, strict=True):
                for name in sorted(self._borrowed.intersection(names(start), names(self._formula))):
                    cause = f"'{name}' only starts the state '{state}'; name the state, or write {PREFIX}{name}"
                    raise context.error(f"{cause} for the parameter", "formula")
            refuse_idle_demands(self._formula, self._borrowed)

    def _read_initial(self, settings: Equations, context: Context) -> list[Expression]:
        for name in settings.initial:
            if name not in self._plant.states or name in self._steady:
                raise context.error(f"'{name}' must be a state that no scenario sets", "initial", name)
        initial: list[Expression] = []
        for state in self._plant.states:
            if state not in settings.initial and state not in self._steady:
                cause = f"the state '{state}' needs a first value, in initial or in scenarios"
                raise context.error(cause, "ode" if settings.ode else "next", state)
            with context.at("initial", state):
                initial.append(parse_arithmetic(settings.initial[state]) if state in settings.initial else Name(state))
                require_known(initial[-1], [*self._steady, *self._constants])
        return initial

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> list[Trial | None]:
        deadline, trials = time.monotonic() + seconds, list[Trial | None]()
        while (block := scenarios[len(trials) : len(trials) + self.block]) and (now := time.monotonic()) <= deadline:
            judged = list(map(self._judge, block, *self._runs(block)))
            each = (time.monotonic() - now) / len(block)
            for trial in judged:
                trial.seconds = each
            trials += judged
        return trials + [None] * (len(scenarios) - len(trials))

    def _disturbances(self, scenarios: Sequence[Scenario]) -> Floats:
        """[runs, samples, disturbances]"""
        low, high = np.array(list(self._plant.disturbances.values()), float).reshape(-1, 2).T
        drawn = np.empty((len(scenarios), self._steps + 1, len(low)))
        if not self._plant.disturbances:
            return drawn
        for run, scenario in zip(drawn, scenarios, strict=True):
            run[:] = np.random.default_rng(scenario["seed"]).uniform(low, high, run.shape)
            for column, name in enumerate(self._plant.disturbances):
                if name in scenario:
                    run[:, column] = held(scenario[name], np.arange(self._steps + 1) / self._steps)
        return drawn

    def _runs(self, scenarios: Sequence[Scenario]) -> tuple[list[Trace], list[str]]:
        """The traces, and how each was cut short by a state that stopped being a number."""
        count, samples = len(scenarios), self._steps * self._substeps + 1
        given = self._constants | {name: np.array([each[name] for each in scenarios], float) for name in self._steady}
        initial = np.column_stack([np.broadcast_to(evaluate(start, given), count) for start in self._initial])
        # One step more than is kept, so that the controller's outputs are known at the last sample too.
        steady = {name: value for name, value in given.items() if name not in self._plant.updates}
        signals = self._plant.simulate(initial, self._disturbances(scenarios), steady, self._substeps, converged)
        if self._plant.continuous:
            signals = self._at_each_instant(signals, steady, samples)
        elif self._plant.has_clock:
            signals[TIME] = np.tile(self._plant.times(self._steps + 1)[:-1], (count, 1))
        signals |= {name: np.full((count, samples), given[name]) for name in self._signals if name not in signals}
        for equation in (*self._plant.definitions.values(), *self._plant.updates.values()):
            refuse_misreadings(equation, given | signals)
        times = np.multiply.outer(given["dt"], np.arange(float(samples)))
        if self._plant.continuous or self._plant.has_clock:
            times = self._plant.times(self._steps, self._substeps)
        times = np.broadcast_to(times, (count, samples))
        shown = {name: signals[self._applied.get(name, name)] for name in (*self._signals, *self._applied)}
        traces = [
            Trace(times[run].copy(), {name: each[run, :samples].copy() for name, each in shown.items()}, "", self._unit)
            for run in range(count)
        ]
        cuts = [""] * count
        for state in self._plant.states:
            lost = ~np.isfinite(signals[state][:, :samples])
            for run in np.flatnonzero(lost.any(axis=1)):
                cause = "cannot be integrated" if self._plant.continuous else "is not a number"
                cuts[run] = f"'{state}' {cause} at step {math.ceil(lost[run].argmax() / self._substeps)}"
        return traces, cuts

    def _at_each_instant(self, signals: Mapping[str, Floats], steady: Values, samples: int) -> dict[str, Floats]:
        """Commands and disturbances hold through a period, and the other definitions follow the states."""
        plant = self._plant
        dense = {
            name: (values if name in plant.updates else np.repeat(values, self._substeps, axis=1))[:, :samples]
            for name, values in signals.items()
        }
        shape = dense[plant.states[0]].shape
        if plant.has_clock:
            dense[TIME] = np.broadcast_to(plant.times(self._steps, self._substeps), shape)
        fixed = {name: np.reshape(value, (-1, 1)) for name, value in steady.items()}
        for name in plant.sources(self._signals, between_samples=True):
            if name in plant.definitions and name not in plant.commands:
                dense[name] = np.broadcast_to(evaluate(plant.definitions[name], fixed | dense), shape)
        return dense
