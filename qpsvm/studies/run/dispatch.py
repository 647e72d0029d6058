"""Send jobs to worker processes, here or on a Dask cluster, and yield each row as it finishes."""

from __future__ import annotations

import queue
import socket
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

from qpsvm.studies.run.job import Job
from qpsvm.studies.run.measure import certify_iterates
from qpsvm.studies.run.store import environment
from qpsvm.studies.run.timing import ReportedIterate
from qpsvm.worker import Stopped, Worker, hard_cap

_SCHEDULER_SECONDS = 15  # to wait for a Dask scheduler's answer
_IDLE_SECONDS = 3.0  # on a cluster, a worker process that gets no next job ends after this long
_RESUME = "The finished rows are stored, and the same command does the rest."
_on_cluster = threading.local()


def run_job(job: Job, worker: Worker) -> dict[str, Any]:
    """Return the job's row, with whatever was known of it if its worker had to be stopped."""
    limits = {
        "seconds": hard_cap(job.settings["time_limit"]),
        "memory": job.settings["memory_limit_gb"] * 1e9,
    }
    row: dict[str, Any] = {}
    iterates: list[ReportedIterate] = []
    peak_bytes = 0
    try:
        for item in worker.stream(type(job).fields, job, **limits):
            if isinstance(item, ReportedIterate):  # each trial counts its reports from 1
                iterates = [item] if item.number == 1 else [*iterates, item]
            elif isinstance(item, dict):
                peak_bytes = peak_bytes if "status" in row else worker.peak_bytes
                row |= item
    except Stopped as stop:
        if "status" not in row:  # otherwise the answer stands, and only its path is lost
            row |= {"status": stop.status, "message": str(stop)}
            peak_bytes = worker.peak_bytes
    if iterates and "points" not in row and not worker.retired:
        with suppress(Stopped):
            for item in worker.stream(certify_iterates, job, iterates, **limits):
                row |= item if isinstance(item, dict) else {}
    where = {"host": socket.gethostname(), "threads": int(job.settings["threads"])}
    memory = {"memory_mb": round(peak_bytes / 1e6, 1)}
    names = {"key": job.key, "seed": job.seed}
    return names | row | memory | where | {"environment": environment()}


def run_locally(jobs: Sequence[Job], count: int) -> Iterator[tuple[Job, dict[str, Any]]]:
    workers = [Worker(int(job.settings["threads"])) for job in jobs[:count]]
    idle: queue.Queue[Worker] = queue.Queue()
    for worker in workers:
        idle.put(worker)

    def run(job: Job) -> tuple[Job, dict[str, Any]]:
        worker = idle.get()
        try:
            return job, run_job(job, worker)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(count)
    try:
        for finished in as_completed([pool.submit(run, job) for job in jobs]):
            yield finished.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.retire()
        pool.shutdown()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Dask runs a lost worker's job again elsewhere; only this process writes rows.

    A solver's crash ends only its own process. So a lost Dask worker is the cluster's failure,
    and a job that Dask gives up on gets no row.
    """
    try:
        import distributed
    except ImportError:
        raise ValueError("a scheduler needs the dask extra: `pip install distributed`") from None
    try:
        client = distributed.Client(address, timeout=_SCHEDULER_SECONDS, set_as_default=False)
    except OSError:
        raise ValueError(f"no Dask scheduler answers at {address}") from None
    lost = []
    with client:
        futures = {client.submit(_run_there, job, pure=False): job for job in jobs}
        for finished in distributed.as_completed(futures, loop=client.loop):
            try:
                row = finished.result()
            except distributed.KilledWorker:
                lost.append(futures[finished].name)
            except (CancelledError, OSError) as error:
                if isinstance(error, OSError) and finished.status == "error":
                    raise  # from the job itself, not from the connection
                raise ValueError(f"lost the Dask scheduler at {address}. {_RESUME}") from None
            else:
                yield futures[finished], row
    if lost:
        raise ValueError(f"Dask lost the workers of {len(lost)} runs, such as {lost[0]}. {_RESUME}")


def _run_there(job: Job) -> dict[str, Any]:
    """Run a job in this Dask thread's own worker process, which does not outlive the study."""
    threads = int(job.settings["threads"])
    workers = vars(_on_cluster).setdefault("workers", {})
    worker, closer = workers.get(threads, (Worker(threads), None))
    if closer is not None:
        closer.cancel()
        closer.join()  # in case it is closing the worker just now
    try:
        return run_job(job, worker)
    finally:
        closer = threading.Timer(_IDLE_SECONDS, worker.close)
        workers[threads] = worker, closer
        closer.start()
