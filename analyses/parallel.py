"""How work is shared out: the cores that this process may use, and the means of reaching more."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item")

# In order, and perhaps on other machines: the function and the items must pickle and name no file.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Pending(Protocol):
    def poll(self) -> bytes | None:
        """The result, or None while there is none."""

    def cancel(self) -> None: ...


class Cluster(Protocol):
    def idle_workers(self) -> list[str]: ...

    def start(self, worker: str, function: Callable[[bytes, bytes, int], bytes], common: bytes, own: bytes) -> Pending:
        """Run `function(common, own, threads)` there. `common` is sent to each worker only once."""


def core_count() -> int:
    """For threads. It ignores a container's quota, since asking loky would add a tenth to a short proof."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def granted_cores() -> int:
    """For worker processes, each of which takes memory: within a container's quota too."""
    import loky

    return int(loky.cpu_count())


def worker_count(threads: int | None, cluster: Cluster | None) -> int:
    """How many pieces of work a check's `Map` can run at once."""
    return max(len(cluster.idle_workers()) if cluster else 0, threads or core_count())


def spans(length: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(length)`."""
    size = max(size, 1)
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]


def chunks(items: Sequence[Item], count: int) -> list[Sequence[Item]]:
    """At most `count` consecutive parts of about one length."""
    return [items[span] for span in spans(len(items), -(-len(items) // count))]
