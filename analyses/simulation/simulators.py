"""The simulators that are the user's own code. Each is called in a worker process, in the folder of its files."""

import json
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from specs.errors import InputError, suggest
from specs.tables.read import TableSource, read_table


@dataclass
class FunctionInFile:
    path: Path
    name: str

    @cached_property
    def _function(self) -> Callable[[dict[str, Any]], TableSource]:
        path = self.path.resolve()
        sys.path.insert(0, str(path.parent))
        defined = runpy.run_path(str(path), run_name=path.stem)
        if not callable(defined.get(self.name)):
            known = (name for name, item in defined.items() if callable(item))
            raise InputError(f"there is no function '{self.name}'; {suggest(self.name, known)}", self.path.name)
        return defined[self.name]

    def prepare(self) -> None:
        _ = self._function

    def __call__(self, scenario: dict[str, Any]) -> TableSource:
        return self._function(scenario)


@dataclass
class Command:
    """No shell is involved, so a value is never more than a part of one argument."""

    words: Sequence[str]

    def __call__(self, scenario: dict[str, Any]) -> TableSource:
        def filled(found: re.Match[str]) -> str:
            value = scenario.get(found[1], found[0])
            return ",".join(map(str, value)) if isinstance(value, list) else str(value)

        words = [re.sub(r"\{([^{}]+)\}", filled, word) for word in self.words]
        with tempfile.TemporaryDirectory(dir=".") as folder, open(Path(folder, "output"), "wb") as output:
            ended = subprocess.run(words, input=json.dumps(scenario).encode(), stdout=output, stderr=subprocess.PIPE)
            if ended.returncode:
                said = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise InputError(f"the command ended with status {ended.returncode}" + (f": {said}" if said else ""))
            try:
                return read_table(output.name)
            except InputError as error:
                raise InputError(error.cause, "the command's output", error.place) from None


@dataclass
class MockUp:
    """A Functional Mock-up Unit. A scenario sets its parameters and start values, and drives its inputs."""

    path: Path
    parameters: Sequence[str]
    signals: Sequence[str]
    stop_time: float | None
    output_interval: float | None

    @cached_property
    def _opened(self) -> tuple[str, Any]:
        try:
            import fmpy
        except ImportError:
            raise InputError("an FMU needs FMPy: pip install fmpy") from None
        folder = fmpy.extract(self.path.resolve(), tempfile.mkdtemp(dir=Path.cwd()))
        description = fmpy.read_model_description(folder)
        known = [variable.name for variable in description.modelVariables]
        for name in (*self.parameters, *self.signals):
            if name not in known:
                raise InputError(f"there is no variable '{name}'; {suggest(name, known)}", self.path.name)
        return folder, description

    def prepare(self) -> None:
        _ = self._opened

    def __call__(self, scenario: dict[str, Any]) -> TableSource:
        folder, description = self._opened
        import fmpy

        stop = self.stop_time or float(getattr(description.defaultExperiment, "stopTime", None) or 1)
        varying = {name: values for name, values in scenario.items() if isinstance(values, list)}
        result = fmpy.simulate_fmu(
            folder,
            model_description=description,
            stop_time=stop,
            output_interval=self.output_interval,
            record_events=False,
            start_values={name: scenario[name] for name in self.parameters if name not in varying},
            input=_steps(varying, stop) if varying else None,
            output=list(self.signals),
        )
        return {name: np.array(result[name]) for name in result.dtype.names}


def _steps(signals: dict[str, list[float]], stop: float) -> np.ndarray:
    """Piecewise-constant inputs as FMPy reads them: a time that stands twice is a jump."""
    edges = np.unique([index / len(values) for values in signals.values() for index in range(len(values) + 1)])
    middles = np.repeat((edges[:-1] + edges[1:]) / 2, 2)
    columns = [np.array(values, float)[(middles * len(values)).astype(int)] for values in signals.values()]
    return np.rec.fromarrays(
        [np.repeat(edges * stop, 2)[1:-1], *columns], dtype=[(name, float) for name in ("time", *signals)]
    )
