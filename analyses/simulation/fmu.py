"""Simulates a Functional Mock-up Unit (FMU) with FMPy.

FMPy drops or truncates a value that a variable cannot take, and returns what it has when a unit stops early. So the
variables are checked beforehand, each value is read back from the unit, and the trace must reach the stop time.
"""

import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from analyses.simulation.settings import MAX_STEPS, Fmu, Parameter
from analyses.simulation.signals import Scenario, refuse_idle_demands
from analyses.simulation.simulators import Simulated
from specs.errors import InputError, suggest
from specs.expressions.tree import Expression

REAL_TYPES = ("Real", "Float32", "Float64")
EVENT_MOMENT = 1e-3  # of the output interval
NOT_NUMBERS = ("String", "Binary", "Clock")


@dataclass(frozen=True)
class Experiment:
    start: float
    stop: float
    interval: float

    @classmethod
    def of(cls, description: Any, settings: Fmu) -> "Experiment":
        """The unit's own step is kept, where FMPy would lengthen it until there are at most 1,000 samples."""
        from fmpy.util import auto_interval

        default, unit = description.defaultExperiment, description.coSimulation
        start = float(getattr(default, "startTime", None) or 0)
        usual_stop = getattr(default, "stopTime", None)
        stop = settings.stop_time or (start + 1 if usual_stop is None else float(usual_stop))
        if stop <= start:
            raise InputError(f"the unit starts at time {start:g}, so stop_time must be later than that")
        own_step = getattr(unit, "fixedInternalStepSize", None) or getattr(default, "stepSize", None)
        interval = settings.output_interval or float(own_step or 0) or float(auto_interval(stop - start))
        steps = math.floor((stop - start) / interval * (1 + 1e-9))
        if steps > MAX_STEPS and not settings.output_interval:
            raise InputError(f"the unit's own step of {interval:g} gives {steps:,} samples a run; give output_interval")
        if unit and not unit.canHandleVariableCommunicationStepSize:
            if not steps:
                raise InputError(f"the unit's step of {interval:g} is longer than the run; lower output_interval")
            stop = min(stop, start + steps * interval)
        return cls(start, stop, interval)

    def inputs(self, signals: Mapping[str, list[float]]) -> np.ndarray:
        """Piecewise-constant inputs as FMPy reads them: a time that stands twice is a jump."""
        edges = np.unique([index / len(values) for values in signals.values() for index in range(len(values) + 1)])
        middles = np.repeat((edges[:-1] + edges[1:]) / 2, 2)
        columns = [np.array(values, float)[(middles * len(values)).astype(int)] for values in signals.values()]
        times = np.repeat(self.start + edges * (self.stop - self.start), 2)[1:-1]
        return np.rec.fromarrays([times, *columns], dtype=[(name, float) for name in ("time", *signals)])


@dataclass
class MockUp:
    """A scenario sets the unit's parameters and start values, and drives its inputs."""

    path: Path
    settings: Fmu
    parameters: Mapping[str, Parameter]
    signals: Sequence[str]
    formula: Expression | None = None

    @cached_property
    def _opened(self) -> tuple[str, Any, Experiment]:
        try:
            import fmpy
        except ImportError:
            raise InputError("an FMU needs FMPy: pip install fmpy") from None
        folder = fmpy.extract(self.path.resolve(), tempfile.mkdtemp(dir=Path.cwd()))
        description = fmpy.read_model_description(folder)
        variables = {variable.name: variable for variable in description.modelVariables}
        for name in (*self.parameters, *self.signals):
            if name not in variables:
                raise InputError(f"there is no variable '{name}'; {suggest(name, variables)}", self.path.name)
            if variables[name].shape or (name in self.signals and variables[name].type in NOT_NUMBERS):
                raise InputError(f"the variable '{name}' is not a single number", self.path.name)
            if name in self.parameters and (obstacle := _obstacle(variables[name], self.parameters[name])):
                raise InputError(f"a scenario cannot set '{name}': {obstacle}", self.path.name)
        if self.formula:
            echoed = [name for name in self.parameters if variables[name].causality in ("input", "parameter")]
            refuse_idle_demands(self.formula, echoed)
        return folder, description, Experiment.of(description, self.settings)

    @cached_property
    def _read_back(self) -> list[str]:
        """An event at the start may rightly change a discrete state at once, so those are left out."""
        return [
            each.name
            for each in self._opened[1].modelVariables
            if each.name in self.parameters and each.type not in NOT_NUMBERS
            if each.causality == "input" or each.variability != "discrete"
        ]

    def prepare(self) -> None:
        _ = self._opened

    def __call__(self, scenario: Scenario) -> Simulated:
        experiment = self._opened[2]
        result, stop = _with_events_apart(self._simulate(scenario), experiment.interval), experiment.stop
        end = result["time"][-1]
        complete = math.isclose(end, stop)
        for name in self._read_back:
            is_signal = isinstance(scenario[name], list)
            if complete or not is_signal:
                _require_applied(name, scenario[name], result[name] if is_signal else result[name][:1])
        table = {name: np.array(result[name]) for name in ("time", *self.signals)}
        return Simulated(table, "" if complete else f"the unit stopped at time {end:g} of {stop:g}")

    def _simulate(self, scenario: Scenario) -> np.ndarray:
        import fmpy

        folder, description, experiment = self._opened
        signals = {name: values for name, values in scenario.items() if isinstance(values, list)}
        unit = fmpy.instantiate_fmu(folder, description)
        if isinstance(unit, fmpy.fmi3.FMU3Slave):
            unit.doStep = _with_true_end(unit.doStep)
        try:
            result: np.ndarray = fmpy.simulate_fmu(
                folder,
                model_description=description,
                fmu_instance=unit,
                start_time=experiment.start,
                stop_time=experiment.stop,
                output_interval=experiment.interval,
                start_values={name: scenario[name] for name in self.parameters if name not in signals},
                input=experiment.inputs(signals) if signals else None,
                output=[*self.signals, *self._read_back],
                early_return_allowed=True,
                step_finished=_require_progress if description.coSimulation else None,
            )
        finally:
            unit.freeInstance()
        return result


def _with_events_apart(result: np.ndarray, interval: float) -> np.ndarray:
    """An event has a sample from before it and one from after it. If they differ, the first moves a moment earlier."""
    later = np.diff(result["time"]) > 0
    result = result[np.append(True, later) | np.append(later, True)]
    result = result[np.append(True, result[1:] != result[:-1])]
    steps = np.diff(result["time"], prepend=-np.inf)
    before = np.flatnonzero(steps[1:] == 0)
    result["time"][before] -= np.minimum(EVENT_MOMENT * interval, steps[before] / 2)
    return result


def _obstacle(variable: Any, parameter: Parameter) -> str:
    """Why the variable would not take the parameter's values, if it would not."""
    if variable.initial == "approx":
        return "its start value is only a first guess (initial is approx)"
    if variable.causality != "input" and (variable.start is None or variable.variability == "constant"):
        return "the unit gives it its value"
    if variable.clocks:
        return "it changes only when a clock ticks"
    if parameter.points and variable.causality != "input" and variable.variability != "tunable":
        return "it is neither an input nor tunable, so it cannot follow a signal; leave out `points`"
    if variable.type not in REAL_TYPES and parameter.range and not parameter.is_fixed:
        return f"its type is {variable.type}, so give `choices` in place of a range"
    return ""


def _require_applied(name: str, given: Any, seen: np.ndarray) -> None:
    for value in given if isinstance(given, list) else [given]:
        number = value.lower() == "true" if seen.dtype == bool and isinstance(value, str) else float(value)
        if not np.isclose(seen.astype(float), number, rtol=1e-6, atol=1e-30).any():
            advice = "; use fewer `points` or a shorter output_interval" if isinstance(given, list) else ""
            raise InputError(f"the unit never took the value {value} for '{name}'{advice}")


def _require_progress(time: float, recorder: Any) -> bool:
    """FMPy tries a step that the unit discards again for ever."""
    if time <= recorder.rows[-2][0]:
        raise InputError(f"the unit could not take the step from time {time:g}; try a shorter output_interval")
    return True


def _with_true_end(do_step: Callable[..., tuple[bool, bool, bool, float]]) -> Callable[..., Any]:
    """FMPy takes the step in which an FMI 3 unit terminates for a whole one, unless it is called an early return."""

    def step(**arguments: float) -> tuple[bool, bool, bool, float]:
        event, terminates, returns_early, reached = do_step(**arguments)
        return event, terminates, returns_early or terminates, max(reached, arguments["currentCommunicationPoint"])

    return step
