"""Sets up the simulator that a check names."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from analyses.binding.logs import Layout
from analyses.context import Context
from analyses.parallel import core_count
from analyses.simulation.equations import EquationBench
from analyses.simulation.fmu import MockUp
from analyses.simulation.settings import Fmu, Python, Settings
from analyses.simulation.signals import Scenario, TraceReader
from analyses.simulation.simulators import Command, Function, FunctionInFile, Simulator
from analyses.simulation.spread import Spread
from analyses.simulation.trials import Bench, Trial, TrialJudge
from analyses.traces.stl.trace import Options
from specs.expressions.tree import Expression
from specs.time_units import UNITS


@dataclass(frozen=True)
class UserCode:
    """A simulator of the user's. It runs on copies of its files, so that nothing it writes can touch the evidence."""

    simulator: Simulator
    files: Mapping[Path, Path | bytes] | None  # by their place in its folder; a caller's function stays where it is
    read: TraceReader
    judge: TrialJudge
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

    def packed(self) -> "UserCode":
        """For a machine that does not have the files."""
        files = self.files and {name: path.read_bytes() for name, path in self.files.items() if isinstance(path, Path)}
        return replace(self, files=files)

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> Sequence[Trial | None]:
        with self.started() as bench:
            return bench(scenarios, seconds)


def runs_code(settings: Settings) -> bool:
    """Whether the plan names code. A caller who hands over a function has agreed to its running."""
    return not (settings.plant or callable(settings.python))


def simulator_files(settings: Settings, context: Context) -> dict[Path, Path]:
    """By their place in the simulator's folder. Its own file, if it has one, comes first."""
    main = [each.file for each in (settings.fmu, settings.python) if isinstance(each, Fmu | Python)]
    files = {}
    for file in (*main, *(settings.files or ())):
        for name, source in context.sources([file]).items():
            path = Path(name)
            files[Path(path.name) if path.is_absolute() or ".." in path.parts else path] = source
    return files


def _user_code(settings: Settings, formula: Expression, judge: TrialJudge, context: Context) -> UserCode:
    if runs_code(settings):
        context.admit_code("command" if settings.command else "fmu" if settings.fmu else "python")
    with context.at("formula"):
        read = TraceReader(formula, settings.scenarios, Layout(settings.time, time_unit=settings.time_unit))
    files = simulator_files(settings, context)
    simulator: Simulator
    if settings.command:
        simulator = Command(settings.command)
    elif settings.fmu:
        simulator = MockUp(next(iter(files)), settings.fmu, settings.scenarios, read.needs.signals, formula)
    elif isinstance(settings.python, Python):
        simulator = FunctionInFile(next(iter(files)), settings.python.function)
    else:
        assert settings.python
        simulator = Function(settings.python)
    cores = context.threads or core_count()
    return UserCode(simulator, files if runs_code(settings) else None, read, judge, cores, settings.run_timeout)


@contextmanager
def bench_of(settings: Settings, formula: Expression, options: Options, context: Context) -> Iterator[Bench]:
    judge, cluster = TrialJudge(formula, options), context.cluster

    def workers() -> int:
        return 1 + len(cluster.idle_workers()) if cluster else context.threads or 1

    if settings.plant:
        unit = UNITS[Layout(time_unit=settings.time_unit).time_unit or "s"]
        equations = EquationBench(settings.plant, settings.scenarios, formula, judge, context, unit)
        equations.refuse_stand_ins(context)
        yield Spread(equations, equations, context.map, workers, equations.block)
        return
    code = _user_code(settings, formula, judge, context)
    with code.started() as here:  # which has this machine's cores already
        yield Spread(here, code.packed(), context.map, workers) if cluster else here
