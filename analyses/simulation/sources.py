"""Sets up the simulator that a check names."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from analyses.context import Context
from analyses.parallel import core_count
from analyses.simulation.equations import EquationBench
from analyses.simulation.settings import Python, Settings
from analyses.simulation.signals import Scenario, TraceReader
from analyses.simulation.simulators import Command, FunctionInFile, MockUp
from analyses.simulation.spread import Spread
from analyses.simulation.trials import Bench, Judge, Trial
from analyses.traces.stl.trace import Options
from specs.expressions.tree import Expression
from specs.plan.settings import File

if TYPE_CHECKING:
    from analyses.simulation.workers import Simulator


@dataclass(frozen=True)
class OwnCode:
    """A simulator of the user's. It runs on copies of its files, so that nothing it writes can touch the evidence."""

    simulator: "Simulator"
    files: Mapping[Path, Path | bytes] | None  # by their place in its folder; a caller's function stays where it is
    read: TraceReader
    judge: Judge
    cores: int
    run_timeout: float

    @contextmanager
    def started(self) -> Iterator[Bench]:
        from analyses.simulation.workers import Workers

        with tempfile.TemporaryDirectory() as scratch:
            for name, source in (self.files or {}).items():
                copy = scratch / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(source, bytes):
                    copy.write_bytes(source)
                else:
                    shutil.copyfile(source, copy)
                copy.chmod(0o700)
            folder = None if self.files is None else Path(scratch)
            with closing(Workers(self.simulator, self.read, self.judge, folder, self.cores, self.run_timeout)) as bench:
                yield bench

    def packed(self) -> "OwnCode":
        """For a machine that does not have the files."""
        files = self.files and {name: own.read_bytes() for name, own in self.files.items() if isinstance(own, Path)}
        return replace(self, files=files)

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> Sequence[Trial | None]:
        with self.started() as bench:
            return bench(scenarios, seconds)


def _own_code(settings: Settings, formula: Expression, judge: Judge, context: Context) -> OwnCode:
    in_memory = callable(settings.python)
    if not in_memory:  # a caller who hands over a function has agreed to its running
        context.admit_code("command" if settings.command else "fmu" if settings.fmu else "python")
    with context.at("formula"):
        read = TraceReader(formula, settings.scenarios, settings.time)
    files: dict[Path, Path] = {}

    def place_of(file: File) -> Path:
        found = {Path(name): source for name, source in context.sources([file]).items()}
        own = {Path(path.name) if path.is_absolute() or ".." in path.parts else path: found[path] for path in found}
        files.update(own)
        return next(iter(own))

    for file in settings.files or ():
        place_of(file)
    simulator: Simulator
    if settings.command:
        simulator = Command(settings.command)
    elif fmu := settings.fmu:
        parameters = list(settings.scenarios)
        simulator = MockUp(place_of(fmu.file), parameters, read.needs.signals, fmu.stop_time, fmu.output_interval)
    elif isinstance(settings.python, Python):
        simulator = FunctionInFile(place_of(settings.python.file), settings.python.function)
    else:
        assert settings.python
        simulator = settings.python
    cores = context.threads or core_count()
    return OwnCode(simulator, None if in_memory else files, read, judge, cores, settings.run_timeout)


@contextmanager
def bench_of(settings: Settings, formula: Expression, options: Options, context: Context) -> Iterator[Bench]:
    judge, cluster = Judge(formula, options), context.cluster

    def workers() -> int:
        return 1 + len(cluster.idle_workers()) if cluster else context.threads or 1

    if settings.plant:
        equations = EquationBench(settings.plant, settings.scenarios, formula, judge, context)
        equations.refuse_stand_ins(context)
        yield Spread(equations, equations, context.map, workers, equations.block)
        return
    code = _own_code(settings, formula, judge, context)
    with code.started() as here:  # which has this machine's cores already
        yield Spread(here, code.packed(), context.map, workers) if cluster else here
