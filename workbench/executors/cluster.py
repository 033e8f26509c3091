"""Runs tasks on Dask distributed. Files travel with the tasks, so workers need no shared file system."""

import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed, get_client, get_worker, worker_client

from analyses.formal.decision import Cluster
from specs.errors import InputError
from workbench.executors.base import Task, WorkerLost, Workplace
from workbench.executors.installation import installation_hash

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 120

# z3 is not thread-safe, so a worker does one piece of work at a time, and that piece gets all its threads.
_turn = threading.Lock()


@dataclass(frozen=True)
class ClusterExecutor:
    address: str

    def __call__(
        self, function: Callable[[Any, Workplace], Any], tasks: Sequence[Task], root: Path
    ) -> Iterator[tuple[int, Any]]:
        with self._connect() as client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # The scheduler keeps a task's arguments, so unlike scattered data these outlive any worker.
            names = dict.fromkeys(name for task in tasks for name in task.files)
            files = {name: client.submit(bytes, (root / name).read_bytes(), pure=False) for name in names}
            installation, indices = installation_hash(), {}
            for index, task in enumerate(tasks):
                call = _Call(function, task.item, installation)
                contents = [files[name] for name in task.files]
                indices[client.submit(call.with_files, list(task.files), contents, pure=False)] = index
            for future in as_completed(indices, loop=client.loop):
                try:
                    yield indices[future], future.result()
                except KilledWorker:
                    yield indices[future], WorkerLost("every worker that tried it died, perhaps for lack of memory")

    def _connect(self) -> Client:
        try:
            client = Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {self.address}: {error}") from None
        try:
            client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS_SECONDS)
        except TimeoutError:
            client.close()
            raise InputError(f"the Dask scheduler at {self.address} has no workers") from None
        return client


@dataclass(frozen=True)
class _Call:
    """Also hides the item from Dask, which would take its tuples and names for parts of a graph."""

    function: Callable[..., Any]
    item: Any
    installation: str

    def with_files(self, names: list[str], contents: list[bytes]) -> Any:
        with tempfile.TemporaryDirectory(prefix="workbench-") as folder:
            root = Path(folder).resolve()
            for name, content in zip(names, contents, strict=True):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content)
            threads, cluster = get_worker().state.nthreads, Cluster(_cluster_map, _idle_workers)
            return self.run(Workplace(root, threads, _cluster_map, cluster))

    def run(self, *arguments: Any) -> Any:
        if installation_hash() != self.installation:
            worker = get_worker().address
            raise InputError(f"the worker at {worker} has other versions of the workbench or its libraries")
        with _turn:
            return self.function(self.item, *arguments)


def _idle_workers() -> int:
    return sum(not tasks for tasks in get_client().processing().values())


def _cluster_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    calls = [_Call(function, item, installation_hash()) for item in items]
    _turn.release()
    try:
        with worker_client() as client:
            futures = [client.submit(call.run, key=f"part-{uuid.uuid4().hex}", priority=1) for call in calls]
            return list(client.gather(futures))
    finally:
        _turn.acquire()
