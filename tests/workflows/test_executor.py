import os
import signal
import sys

import psutil
import pytest
import torch
from distributed import LocalCluster

from deltaks.errors import DeltaKSError, InputError
from deltaks.jobs import in_order
from deltaks.workflows import executor
from deltaks.workflows.executor import Executor


def test_local_workers_keep_to_loopback_survive_a_death_and_name_failures(tmp_path):
    def job(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if number == 5:
            raise InputError("five")
        return number, torch.get_num_threads()

    with Executor(workers=2, threads=1).open() as runner:
        processes = psutil.Process(), *psutil.Process().children(recursive=True)
        listening = {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}
        outcomes = in_order(runner, job, range(8), "")
    assert listening == {"127.0.0.1"}
    assert isinstance(outcomes.pop(5), DeltaKSError)
    assert outcomes == [(number, 1) for number in range(8) if number != 5]


def test_a_scheduler_of_the_users_own(monkeypatch):
    monkeypatch.setattr(executor, "IN_FLIGHT", 3)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        LocalCluster(n_workers=1, processes=False, **local) as cluster,
        Executor(threads=torch.get_num_threads(), cluster=cluster.scheduler_address).open() as runner,
    ):
        assert in_order(runner, abs, range(-10, 0), "") == list(range(10, 0, -1))


def test_a_queue_gets_a_job_for_each_worker_and_another_when_one_ends(tmp_path, monkeypatch):
    import dask

    scripts = {
        "sbatch": f'cp "$1" {tmp_path}/job; bash {tmp_path}/job >/dev/null 2>&1 & echo $!',
        "scancel": 'pkill -P "$1"',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InputError, match="--interface"), Executor(cluster="slurm").open():
        pass
    settings = {
        "jobqueue.slurm.memory": "4GB",
        "jobqueue.slurm.worker-extra-args": ["--no-dashboard"],
        "distributed.deploy.lost-worker-timeout": "0.5s",
    }
    loopback = "lo" if sys.platform == "linux" else "lo0"
    with (
        dask.config.set(settings),
        Executor(1, 2, "slurm", loopback).open() as runner,
    ):
        assert in_order(runner, lambda _: torch.get_num_threads(), [0], "") == [2]
        (first,) = in_order(runner, lambda _: os.getpid(), [0], "")
        for process in psutil.Process(first).parent(), psutil.Process(first):  # as at a job's time limit
            process.kill()
        assert in_order(runner, lambda _: os.getpid(), [0], "") != [first]
    assert "--cpus-per-task=2" in (script := (tmp_path / "job").read_text()) and "--no-dashboard" in script
