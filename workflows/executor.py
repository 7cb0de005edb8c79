"""Runs independent jobs on Dask: on this machine, at a scheduler's address, or through a batch queue."""

import ctypes
import logging
import os
import platform
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any
from uuid import uuid4

from deltaks.errors import InputError, LostJobError
from deltaks.jobs import Runner, attempt, serial

QUEUES = {"slurm": "SLURMCluster", "pbs": "PBSCluster"}
IN_FLIGHT = 256  # jobs that the scheduler holds at once, so that the driver's memory does not grow
CONNECT_SECONDS = 15
# Dask's self-monitoring takes turns with the jobs, on cores that have no time to spare.
UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
}


@dataclass(frozen=True)
class Executor:
    """docs/parallel.md describes each field."""

    workers: int = 1
    threads: int | None = None
    cluster: str | None = None
    interface: str | None = None

    def _start(self, threads: int) -> Any:
        """A cluster, or the address of one."""
        if self.cluster is None:
            from distributed import LocalCluster

            return LocalCluster(
                n_workers=self.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0", memory_limit=0, silence_logs=logging.CRITICAL,
            )  # fmt: skip
        if self.cluster.lower() not in QUEUES:
            return self.cluster
        if self.interface is None:
            raise InputError(
                "a queue's workers must reach this machine: name a trusted network with --interface"
            )
        import dask
        import dask_jobqueue

        options = {"interface": self.interface, "dashboard_address": "127.0.0.1:0"}
        queue = getattr(dask_jobqueue, QUEUES[self.cluster.lower()])
        own = dask.config.get(f"jobqueue.{self.cluster.lower()}.worker-extra-args", None) or []
        extra = [*(shlex.split(own) if isinstance(own, str) else own), "--nthreads", "1"]
        cluster = queue(cores=threads, processes=1, worker_extra_args=extra, scheduler_options=options)
        # Unlike `scale`, this submits another job for each one that reaches its time limit.
        cluster.adapt(minimum=self.workers, maximum=self.workers)
        return cluster

    @contextmanager
    def open(self) -> Iterator[Runner]:
        if self.cluster is None and self.workers == 1:
            yield lambda function, items, name: serial(partial(_job, function, self.threads), items, name)
            return
        import dask
        from dask.system import CPU_COUNT
        from distributed import Client

        threads = self.threads or (1 if self.cluster else max(1, CPU_COUNT // self.workers))
        with ExitStack() as stack:
            stack.enter_context(dask.config.set(UNWATCHED))
            try:
                cluster = self._start(threads)
                cluster = cluster if isinstance(cluster, str) else stack.enter_context(cluster)
                client = stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(f"cluster '{self.cluster or 'local'}' cannot be used: {error}") from error
            try:
                client.wait_for_workers(1, CONNECT_SECONDS)
            except TimeoutError:
                logging.getLogger("deltaks").warning(
                    "Waiting for a worker to join %s", client.scheduler.address
                )
            yield partial(_run, client, threads)


def _keep_freed_memory() -> None:
    """Dask tells glibc to hand freed memory back at once, and the page faults double an SCF's time."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for parameter, size in (-1, 2**28), (-3, 2**25):  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(parameter, size)


def _job(function: Callable[[Any], Any], threads: int | None, item: Any) -> Any:
    _keep_freed_memory()
    if threads:
        import torch

        torch.set_num_threads(threads)
    return attempt(function, item)


def _run(
    client: Any, threads: int, function: Callable[[Any], Any], items: Sequence[Any], name: str
) -> Iterator[tuple[int, Any]]:
    from distributed import KilledWorker, as_completed

    # The scheduler never forgets a group, so the jobs share one. It then also hands them out one by one.
    group, waiting, finished = f"deltaks-{uuid4().hex}", enumerate(items), as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for index, item in islice(waiting, count):
            job = partial(_job, function, threads, item)
            finished.add(client.submit(job, key=(group, index), priority=-index))

    submit(IN_FLIGHT)
    for future in finished:
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = LostJobError("each worker that took this job died, perhaps for lack of memory")
        future.release()  # or Dask would compute it again if the worker that holds it died
        submit(1)
        yield future.key[1], outcome
