"""Times a plan or an instance list on Dask workers of one core each, on loopback.

python -m benchmarks.cluster PLAN.yaml|instances.csv [--workers 1 2] [--kill-after SECONDS]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Client, LocalCluster

import workbench
from benchmarks.measure import WORKBENCH

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster_of(count: int) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """The workers have loaded the engine, as those of a standing cluster would have."""
    with LocalCluster(n_workers=0, host="127.0.0.1", processes=True, dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads", "1", "--no-nanny"]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as a nanny sets it
        workers = [
            subprocess.Popen([*command, *LOOPBACK], env=environment, stderr=subprocess.DEVNULL) for _ in range(count)
        ]
        try:
            with Client(cluster) as client:
                client.wait_for_workers(count)
                client.run(workbench.selftest)
            yield cluster.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def answered(file: Path, *options: str) -> tuple[float, list[dict[str, str]]]:
    with tempfile.TemporaryDirectory() as out:
        words = ["batch", file] if file.suffix == ".csv" else ["run", file, "--out", out, "--no-cache"]
        start = time.perf_counter()
        done = subprocess.run([*WORKBENCH, *words, "--json", *options], capture_output=True, text=True, check=False)
        if not done.stdout:
            sys.exit(done.stderr)
        return time.perf_counter() - start, json.loads(done.stdout)["records"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--kill-after", type=float, help="kill one worker after so many seconds")
    arguments = parser.parse_args()
    seconds, local = answered(arguments.file)
    print(
        f"| Where | Seconds | Outcomes as locally | Spread proofs |\n|---|---|---|---|\n| Local | {seconds:.1f} | | |"
    )
    for count in arguments.workers:
        with cluster_of(count) as (address, workers):
            if arguments.kill_after and count > 1:
                threading.Timer(arguments.kill_after, workers[0].kill).start()
            seconds, remote = answered(arguments.file, "--scheduler", address)
        pairs = zip(local, remote, strict=True)
        same = sum((here["outcome"], here["basis"]) == (there["outcome"], there["basis"]) for here, there in pairs)
        spread = sum("workers" in record["method"] for record in remote)
        print(f"| {count} workers | {seconds:.1f} | {same} of {len(local)} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
