"""Runs tasks on Dask distributed. Files travel with the tasks, so workers need no shared file system."""

import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, as_completed, get_client, get_worker, worker_client

from specs.errors import InputError
from workbench.executors.base import Task, WorkerLost, Workplace
from workbench.executors.installation import installation_hash

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 120
FETCH_SECONDS = 5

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
                    result = future.result()
                except KilledWorker:
                    result = WorkerLost("every worker that tried it died, perhaps for lack of memory")
                future.release()  # or else it would stay on its worker, and be computed again if that one died
                yield indices[future], result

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
            return self.run(Workplace(root, get_worker().state.nthreads, _cluster_map, _Neighbours(get_client())))

    def run(self, *arguments: Any) -> Any:
        if installation_hash() != self.installation:
            worker = get_worker().address
            raise InputError(f"the worker at {worker} has other versions of the workbench or its libraries")
        with _turn:
            return self.function(self.item, *arguments)


@dataclass(frozen=True)
class _Pending:
    future: Future

    def poll(self) -> bytes | None:
        try:
            return self.future.result(timeout=FETCH_SECONDS) if self.future.done() else None
        except (TimeoutError, CancelledError, KilledWorker):  # its worker has died
            return None

    def cancel(self) -> None:
        self.future.release()


@dataclass
class _Neighbours:
    """The other workers, as one requirement sees them."""

    client: Client
    common: bytes = b""
    copies: dict[str, Future] = field(default_factory=dict)  # of `common`, by worker

    def idle_workers(self) -> list[str]:
        return [worker for worker, tasks in self.client.processing().items() if not tasks]

    def start(self, worker: str, function: Callable[[bytes, bytes, int], bytes], common: bytes, own: bytes) -> _Pending:
        submit = partial(self.client.submit, workers=[worker], pure=False)
        if common is not self.common:
            self.common, self.copies = common, {}
        if worker not in self.copies:
            self.copies[worker] = submit(bytes, common)
        return _Pending(submit(_lent, function, installation_hash(), self.copies[worker], own))


def _lent(function: Callable[[bytes, bytes, int], bytes], installation: str, common: bytes, own: bytes) -> bytes:
    return bytes(_Call(function, common, installation).run(own, get_worker().state.nthreads))


def _cluster_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    calls = [_Call(function, item, installation_hash()) for item in items]
    _turn.release()
    try:
        with worker_client() as client:
            futures = [client.submit(call.run, key=f"part-{uuid.uuid4().hex}", priority=1) for call in calls]
            return list(client.gather(futures))
    finally:
        _turn.acquire()
