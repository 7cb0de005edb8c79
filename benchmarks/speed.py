"""Times deltaks beside its peers, on the same cells, k-points and cores. Writes docs/benchmarks/speed.md.

Each group of rows is measured in one go and saved, so a run can be split. All of them take about 20 minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cp2k
import numpy as np
from abacus import read_results, write_job
from cells import timed_cell
from speed_report import write_report

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "speed.json"
SIZES = "CsPbI3", "CsPbI3/20", "CsPbI3/40"
UNTUNED = ("CsPbI3/triclinic",)
Rows = Iterator[tuple[str, dict]]


def threads(count: int) -> dict[str, str]:
    return os.environ | dict.fromkeys(
        ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(count)
    )


def job(*words: str, cores: int | None = None) -> dict:
    """A job's results, with the time of its whole `process`: processor time if it has one core."""
    clock = (lambda: sum(os.times()[2:4])) if cores == 1 else time.perf_counter
    command, start = [sys.executable, HERE / "speed_jobs.py", *words], clock()
    output = subprocess.check_output(command, env=threads(cores or arguments.cores))
    return json.loads(output) | {"process": clock() - start}


def median(*words: str, cores: int | None = None) -> dict:
    return sorted((job(*words, cores=cores) for _ in range(3)), key=lambda run: run["seconds"])[1]


def abacus() -> Rows:
    """ABACUS has a single-threaded MPI rank on each core, which is its fastest way."""
    programs = arguments.abacus / "bin"
    for name in (*SIZES, *UNTUNED):
        with tempfile.TemporaryDirectory() as folder:
            write_job(*timed_cell(name), arguments.abacus_job, Path(folder))
            start, command = (
                time.perf_counter(),
                [programs / "mpirun", "-n", str(arguments.cores), programs / "abacus"],
            )
            assert b"TOTAL-STRESS" in subprocess.check_output(command, cwd=folder, env=threads(1))
            seconds, theirs = time.perf_counter() - start, read_results(timed_cell(name)[0], Path(folder))
        pbe = job("results", name)
        differences = {key: float(np.abs(np.subtract(pbe[key], theirs[key])).mean()) for key in theirs}
        yield (
            name,
            {"peer": {"process": seconds}, "ours": job("ours", name, "delta"), "differences": differences},
        )


def oxide() -> Rows:
    """CP2K has threads and no MPI, so both get one core."""
    (atoms, mesh), data = timed_cell("SrTiO3"), {"CP2K_DATA_DIR": str(arguments.cp2k / "share/cp2k/data")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.inp").write_text(cp2k.job(atoms, mesh))
        start, command = sum(os.times()[2:4]), [arguments.cp2k / "bin" / "cp2k.ssmp", "job.inp"]
        theirs = cp2k.read_results(
            subprocess.check_output(command, cwd=folder, env=threads(1) | data, text=True)
        )
        seconds = sum(os.times()[2:4]) - start
    pbe, ours = job("results", "SrTiO3", cores=1), job("ours", "SrTiO3", "pbe", cores=1)
    differences = {key: float(np.abs(np.subtract(pbe[key], theirs[key])).mean()) for key in theirs}
    yield "SrTiO3", {"peer": {"process": seconds}, "ours": ours, "differences": differences}


def stock() -> Rows:
    """Multigrid is PySCF's fastest SCF, but has no forces or stress with k-points."""
    for way, mesh in ("multigrid", "stock, SCF alone"), ("fft", "stock"):
        yield (
            way,
            {"peer": job("stock", way, cores=1), "ours": median("ours", "CsPbI3", "pbe", mesh, cores=1)},
        )


def labels() -> Rows:
    for name in "CsPbI3", "MAPbI3", "SrTiO3":
        yield name, job("label", name, cores=1)


def overhead() -> Rows:
    for name in "CsPbI3", "CsPbI3/20":
        yield (
            name,
            {
                key: median("ours", name, method, "default")
                for key, method in (("peer", "pbe"), ("ours", "delta"))
            },
        )


def steps() -> Rows:
    for name in "CsPbI3", "CsPbI3/20":
        for kind in "dynamics", "relaxation":
            yield f"{name} {kind}", job("trajectory", name, kind)


def others() -> Rows:
    yield "memory", job("ours", "CsPbI3/100", "delta", "default")
    yield "kernels", job("kernels", "CsPbI3/20")
    command, start = (
        [Path(sys.executable).with_name("deltaks"), "scf", HERE.parent / "examples/CsPbI3.cif"],
        time.perf_counter(),
    )
    with subprocess.Popen(
        command, env=threads(arguments.cores), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        first = next(time.perf_counter() for line in process.stderr if b"SCF step" in line)
        process.stderr.read()
    yield "start", {"first step": first - start, "process": time.perf_counter() - start}


GROUPS = {group.__name__: group for group in (abacus, oxide, stock, labels, overhead, steps, others)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar=" ".join(GROUPS))
    parser.add_argument("--abacus", type=Path, help="the prefix that ABACUS and its mpirun are installed in")
    parser.add_argument("--abacus-job", type=Path, help="a folder with its INPUT, potentials and orbitals")
    parser.add_argument("--cp2k", type=Path, help="the prefix that CP2K is installed in")
    parser.add_argument("--cores", type=int, default=2, help="CP2K, stock PySCF and labels always get one")
    arguments = parser.parse_args()
    for group in arguments.groups or GROUPS:
        for name, row in GROUPS[group]():
            results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
            results.setdefault(group, {})[name] = json.loads(
                json.dumps(row), parse_float=lambda x: round(float(x), 4)
            )
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
            print(group, name, row, flush=True)
    write_report(json.loads(RESULTS.read_text()), HERE.parent / "docs" / "benchmarks")
