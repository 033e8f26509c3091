"""Sets up the simulator that a check names."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from analyses.context import Context
from analyses.cores import core_count
from analyses.simulation.campaign import Simulate
from analyses.simulation.equations import EquationSimulator
from analyses.simulation.settings import Python, Settings
from analyses.simulation.simulators import Command, FunctionInFile, MockUp, only_trace
from analyses.simulation.workers import Simulator, Workers
from analyses.traces.stl.reading import Layout, Needs
from specs.expressions.tree import Expression
from specs.plan.settings import File


def _copied(file: File, folder: Path, context: Context) -> list[Path]:
    """Simulators run on copies, so that nothing they write can touch the evidence."""
    copies = []
    for name, source in context.sources([file]).items():
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        copies.append(copy := folder / (name if inside else Path(name).name))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
        copy.chmod(0o700)
    return copies


def _own_code(settings: Settings, needs: Needs, folder: Path, context: Context) -> Simulator:
    for file in settings.files or ():
        _copied(file, folder, context)
    if settings.command:
        return Command(settings.command)
    if fmu := settings.fmu:
        path = _copied(fmu.file, folder, context)[0]
        return MockUp(path, list(settings.scenarios), needs.signals, fmu.stop_time, fmu.output_interval)
    if isinstance(settings.python, Python):
        return FunctionInFile(_copied(settings.python.file, folder, context)[0], settings.python.function)
    assert settings.python
    return settings.python


@contextmanager
def simulator_of(settings: Settings, formula: Expression, context: Context) -> Iterator[Simulate]:
    if settings.plant:
        yield EquationSimulator(settings.plant, settings.scenarios, formula, context)
        return
    in_memory = callable(settings.python)
    if not in_memory:  # a caller who hands over a function has agreed to its running
        context.admit_code("command" if settings.command else "fmu" if settings.fmu else "python")
    needs = Needs.of(formula)
    read = partial(only_trace, needs=needs, layout=Layout(settings.time), optional=frozenset(settings.scenarios))
    with tempfile.TemporaryDirectory() as folder:
        simulator = _own_code(settings, needs, Path(folder), context)
        cores = context.threads or core_count()
        with closing(Workers(simulator, read, None if in_memory else Path(folder), cores, settings.run_timeout)) as run:
            yield run
