"""Chooses where work runs. An executor is imported only when it is used."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from analyses.parallel import Map, granted_cores
from specs.errors import InputError

if TYPE_CHECKING:
    from workbench.executors.base import Executor


def local_map(cores: int | None = None) -> Map:
    """Over this machine's cores. It costs nothing until it is used."""

    def spread(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        from workbench.executors.local import SpreadMap

        return SpreadMap(cores or granted_cores())(function, items)

    return spread


def choose_executor(jobs: int | None = None, scheduler: str | None = None) -> "Executor":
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
