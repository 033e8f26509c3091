"""What every executor offers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from analyses.parallel import Cluster, Map
from specs.errors import WorkbenchError


@dataclass(frozen=True)
class Workplace:
    """What a task has where it runs."""

    root: Path  # absolute; the task's files are under it
    threads: int | None = None
    map: Map = map  # spreads parts of the task further
    cluster: Cluster | None = None


@dataclass(frozen=True)
class Task:
    item: Any
    files: Sequence[str] = ()  # relative to the root


class WorkerLost(WorkbenchError):
    """Given in place of the result of a task whose process died."""


class Executor(Protocol):
    def __call__(
        self, function: Callable[[Any, Workplace], Any], tasks: Sequence[Task], root: Path
    ) -> Iterator[tuple[int, Any]]:
        """Each task's index and `function(item, workplace)`, as they finish. The function and items must pickle."""
