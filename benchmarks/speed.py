"""deltaks beside stock PySCF in one run: rattled CsPbI3 in the same basis, at the same cutoff and k-points.

Each job runs in a fresh process, and is timed after its imports. Stock PySCF takes most of an hour.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cells import rattled

RESULTS = Path(__file__).parent / "results" / "speed.json"
MESH, REPEATS = (2, 2, 2), 3


def stock(clock: Callable[[], float]) -> dict:
    import numpy as np
    from ase.units import Bohr, Hartree
    from pyscf.pbc import dft, gto

    from deltaks import build_cell
    from deltaks.defaults import CUTOFFS

    ours = build_cell(rattled("CsPbI3"))
    cell = gto.M(
        atom=ours.atom,
        a=ours.a,
        unit="Bohr",
        basis=ours.basis,
        pseudo=ours.pseudo,
        ke_cutoff=CUTOFFS["I"],
        verbose=0,
    )
    results, density, start = {}, None, clock()
    # HSE06 starts from PBE's density, as ours does, and its time includes that SCF.
    for method in "pbe", "hse06":
        mean_field = dft.KRKS(cell, cell.make_kpts(MESH), xc=method)
        mean_field.conv_tol, mean_field.conv_check = 1e-6, False
        mean_field.kernel(density)
        assert mean_field.converged
        density, bands = mean_field.make_rdm1(), np.array(mean_field.mo_energy) * Hartree
        results[method] = {
            "energy": mean_field.e_tot * Hartree,
            "gap": bands[:, 17].min() - bands[:, 16].max(),
        }
        if method == "pbe":
            solved, gradients = clock(), mean_field.Gradients()
            results[method]["forces"] = (-gradients.kernel() * Hartree / Bohr).tolist()
            gradients.get_stress()
            results[method]["seconds"] = clock() - start
            start += clock() - solved
    results["hse06"]["seconds"] = clock() - start
    return results


def ours(clock: Callable[[], float], method: str, mesh: str) -> dict:
    from deltaks.calculators import DeltaKS

    atoms, start = rattled("CsPbI3"), clock()
    atoms.calc = DeltaKS(method=method, kpts=MESH if mesh == "same" else None)
    results = {"energy": atoms.get_potential_energy()}
    if method != "hse06":  # stock PySCF has no hybrid stress, so only the SCF is compared
        results["forces"] = atoms.get_forces().tolist()
    return results | {"seconds": clock() - start, "gap": atoms.calc.get_property("band_gap", atoms)}


def in_process(threads: int, *job: str) -> dict:
    environment = os.environ | dict.fromkeys(
        ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads)
    )
    command = [sys.executable, __file__, "--threads", str(threads), "--job", *job]
    results = json.loads(subprocess.check_output(command, env=environment))
    print(*job, json.dumps(results), file=sys.stderr)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--threads", type=int, default=1, help="with 1, processor time is measured, else wall time"
    )
    parser.add_argument("--job", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        clock = time.process_time if arguments.threads == 1 else time.perf_counter
        print(json.dumps({"stock": stock, "ours": ours}[arguments.job[0]](clock, *arguments.job[1:])))
        sys.exit()
    results = {"threads": arguments.threads, "stock": in_process(arguments.threads, "stock")}
    jobs = [("pbe", "same"), ("delta", "same"), ("hse06", "same"), ("pbe", "default"), ("delta", "default")]
    runs = [[in_process(arguments.threads, "ours", *job) for job in jobs] for _ in range(REPEATS)]
    for (method, mesh), *repeats in zip(jobs, *runs, strict=True):
        results.setdefault(mesh, {})[method] = sorted(repeats, key=lambda run: run["seconds"])[REPEATS // 2]
    RESULTS.write_text(json.dumps(results) + "\n")
    for method in "pbe", "hse06":
        slow, fast = (results[side][method]["seconds"] for side in ("stock", "same"))
        print(f"{method}: stock {slow:.0f} s, deltaks {fast:.2f} s, {slow / fast:.0f} times faster")
    for mesh in "same", "default":
        pbe, delta = (results[mesh][method]["seconds"] for method in ("pbe", "delta"))
        print(f"{mesh} k-mesh: PBE {pbe:.2f} s, Δ-KS {delta:.2f} s, {delta / pbe:.2f} times as long")
