"""What every executor offers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from analyses.parallel import Cluster, Map, granted_cores
from specs.errors import InputError, WorkbenchError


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


def local_map(cores: int | None = None) -> Map:
    """Over this machine's cores. It costs nothing until it is used."""

    def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        from workbench.executors.local import SpreadMap

        return SpreadMap(cores or granted_cores())(function, items)

    return spread


def choose_executor(jobs: int | None = None, scheduler: str | None = None) -> Executor:
    if jobs is not None and jobs < 1:
        raise InputError(f"the number of jobs must be at least 1, not {jobs}")
    if scheduler is None:
        from workbench.executors.local import LocalExecutor

        return LocalExecutor(jobs or granted_cores())
    try:
        from workbench.executors.cluster import ClusterExecutor
    except ModuleNotFoundError:
        raise InputError("a scheduler needs Dask: pip install distributed") from None
    return ClusterExecutor(scheduler)
