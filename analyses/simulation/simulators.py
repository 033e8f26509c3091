"""The simulators that are the user's own code. Each is called in a worker process, in the folder of its files."""

import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol

from yaml.representer import Representer, SafeRepresenter

from analyses.simulation.signals import Scenario
from specs.errors import InputError, suggest
from specs.tables.read import TableSource, read_table

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


@dataclass(frozen=True)
class Simulated:
    table: TableSource
    cut: str = ""  # how the run ended before its time, if the simulator can tell
    unread: tuple[str, ...] = ()  # the scenario's keys that certainly had no part in it


class Simulator(Protocol):
    def prepare(self) -> None:
        """Loads what all runs need, and raises if no run could succeed."""

    def __call__(self, scenario: Scenario) -> Simulated: ...


class _Switch(str):
    """A word such as `off`, which Python would take as true."""

    def __bool__(self) -> bool:
        raise InputError(f"'{self}' is text, which is always true; compare it, or write false in the scenario")


def _for_code(value: Any) -> Any:
    """A copy of a parameter's value. A plan's reader leaves `false` as text."""
    if isinstance(value, list):
        return list(map(_for_code, value))
    word = value.lower() if isinstance(value, str) else ""
    return word == "true" if word in ("true", "false") else _Switch(value) if word in ("off", "no") else value


class WatchedScenario(dict[str, Any]):
    """Notes which keys are read. Going through it, as copying and unpacking do, reads them all."""

    def __init__(self, scenario: Iterable[tuple[str, Any]]) -> None:
        super().__init__(scenario)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        self.read.update(dict.keys(self))
        return super().__iter__()

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __getattribute__(self, name: str) -> Any:
        if name not in ("read", "get", "__class__"):
            self.read.update(dict.keys(self))
        return super().__getattribute__(name)


@dataclass
class Function:
    function: Callable[[Scenario], TableSource]

    def prepare(self) -> None:
        """PyYAML goes by exact types, and a function may well write its scenario to a file."""
        for representer in (SafeRepresenter, Representer):
            representer.add_representer(WatchedScenario, SafeRepresenter.represent_dict)
            representer.add_representer(_Switch, lambda dumper, word: dumper.represent_str(str(word)))

    def __call__(self, scenario: Scenario) -> Simulated:
        given = WatchedScenario((name, _for_code(value)) for name, value in scenario.items())
        table = self.function(given)
        return Simulated(table, unread=tuple(name for name in scenario if name not in given.read))


@dataclass
class FunctionInFile:
    path: Path
    name: str

    @cached_property
    def _function(self) -> Function:
        path = self.path.resolve()
        sys.path.insert(0, str(path.parent))
        defined = runpy.run_path(str(path), run_name=path.stem)
        if not callable(defined.get(self.name)):
            known = (name for name, item in defined.items() if callable(item))
            raise InputError(f"there is no function '{self.name}'; {suggest(self.name, known)}", self.path.name)
        return Function(defined[self.name])

    def prepare(self) -> None:
        self._function.prepare()

    def __call__(self, scenario: Scenario) -> Simulated:
        return self._function(scenario)


@dataclass
class Command:
    """No shell is involved, so a value is never more than a part of one argument."""

    words: Sequence[str]

    def prepare(self) -> None:
        pass

    def __call__(self, scenario: Scenario) -> Simulated:
        def filled(found: re.Match[str]) -> str:
            value = scenario.get(found[1], found[0])
            return ",".join(map(str, value)) if isinstance(value, list) else str(value)

        words = [PLACEHOLDER.sub(filled, word) for word in self.words]
        with tempfile.TemporaryDirectory(dir=".") as folder, open(Path(folder, "output"), "wb") as output:
            message = json.dumps({name: _for_code(value) for name, value in scenario.items()})
            read_stdin = _execute(words, message.encode(), output)
            try:
                table = read_table(output.name)
            except InputError as error:
                raise InputError(error.cause, "the command's output", error.place) from None
        named = {name for word in self.words for name in PLACEHOLDER.findall(word)}
        return Simulated(table, unread=() if read_stdin else tuple(name for name in scenario if name not in named))


def _execute(words: Sequence[str], message: bytes, output: IO[bytes]) -> bool:
    """Whether the program read any of the message on its stdin."""
    reading, writing = os.pipe()

    def write() -> None:
        with open(writing, "wb") as pipe:
            pipe.write(message)

    with open(reading, "rb") as stdin:
        threading.Thread(target=write, daemon=True).start()
        ended = subprocess.run(words, stdin=stdin, stdout=output, stderr=subprocess.PIPE)
        left = stdin.read()
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the command ended with status {ended.returncode}" + (f": {said}" if said else ""))
    return left != message
