"""The jobs that `speed.py` times, each in a process of its own. A job prints one JSON object."""

import json
import resource
import sys
import time
from collections.abc import Callable

import numpy as np
from cells import rattled, timed_cell

STOCK_MESH = 2, 2, 2


def results(name: str) -> dict:
    """Our PBE on a peer's k-points, to hold against the peer's."""
    from ase.dft.bandgap import bandgap

    from deltaks.calculators import DeltaKS

    atoms, mesh = timed_cell(name)
    atoms.calc = DeltaKS(method="pbe", kpts={"size": mesh})
    forces, pressure = atoms.get_forces().tolist(), -atoms.get_stress()[:3].mean()
    return {"gap": bandgap(atoms.calc)[0], "forces": forces, "pressure": pressure}


def stock(way: str) -> dict:
    from ase.units import Hartree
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
    start, mean_field = time.process_time(), dft.KRKS(cell, cell.make_kpts(STOCK_MESH), xc="pbe")
    mean_field = mean_field.multigrid_numint() if way == "multigrid" else mean_field
    mean_field.conv_tol, mean_field.conv_check = 1e-6, False
    mean_field.kernel()
    assert mean_field.converged
    if way != "multigrid":
        gradients = mean_field.Gradients()
        gradients.kernel()
        gradients.get_stress()
    return {"energy": mean_field.e_tot * Hartree, "processor": time.process_time() - start}


def ours(name: str, method: str, mesh: str = "peer", device: str = "cpu") -> dict:
    """Energy, forces and stress. Beside stock PySCF it has no corrections, so that the energies agree."""
    from deltaks.calculators import DeltaKS

    atoms, peers = timed_cell(name)
    steps: list[float] = []
    kpts = {"peer": {"size": peers}, "default": None}.get(mesh, STOCK_MESH)
    start, processor = time.perf_counter(), time.process_time()
    atoms.calc = DeltaKS(
        method=method,
        kpts=kpts,
        device=device,
        corrections=not mesh.startswith("stock"),
        progress=lambda _: steps.append(time.time()),
    )
    results = {"energy": atoms.get_potential_energy()}
    if not mesh.endswith("SCF alone"):
        results |= {
            "largest force": abs(atoms.get_forces()).max(),
            "pressure": -atoms.get_stress()[:3].mean(),
        }
    return results | {
        "seconds": time.perf_counter() - start,
        "processor": time.process_time() - processor,
        "steps": len(steps),
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }


def label(name: str, device: str = "cpu") -> dict:
    from deltaks.settings import Settings
    from deltaks.training.labelling import compute_label

    start, processor = time.perf_counter(), time.process_time()
    found = compute_label(rattled(name), Settings("pbe", device=device))
    times = {"seconds": time.perf_counter() - start, "processor": time.process_time() - processor}
    return times | {"gap": found.hse06.gap, "energy": found.hse06.energy}


def trajectory(name: str, kind: str) -> dict:
    """The times of the first step and of the fourth to seventh, in 2 fs dynamics or a relaxation."""
    from ase.md.velocitydistribution import thermalize_momenta
    from ase.md.verlet import VelocityVerlet
    from ase.optimize import BFGS
    from ase.units import fs

    from deltaks.calculators import DeltaKS

    atoms, times = timed_cell(name)[0], [time.perf_counter()]
    atoms.calc = DeltaKS()
    thermalize_momenta(atoms, 300, rng=np.random.default_rng(0))
    run = (
        VelocityVerlet(atoms, 2 * fs).irun(6)
        if kind == "dynamics"
        else BFGS(atoms, logfile=None).irun(1e-3, 6)
    )
    times += [time.perf_counter() for _ in run]
    return {"first": times[1] - times[0], "later": np.median(np.diff(times)[-4:])}


def kernels(name: str) -> dict:
    """GFLOP/s of the three costliest kernels, and of a large product in the same precision."""
    import torch

    from deltaks.engine.grid.products import fast_products
    from deltaks.problem import set_up
    from deltaks.settings import Settings
    from deltaks.terms.density import DensityFunctionals
    from deltaks.terms.exchange import ExactExchange

    def rate(work: Callable[[], object], flops: float | None = None) -> float:
        with torch.profiler.profile(with_flops=True) as profile:
            work()
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        return (
            (flops or sum(event.flops for event in profile.key_averages() if "mm" in event.key))
            / seconds
            / 1e9
        )

    atoms, settings = timed_cell(name)[0], Settings("hse06")
    run = set_up(settings.cell(atoms, settings.options()), settings.kpoints(atoms), settings.options())
    density, mesh, size = (
        run.system.free_atoms,
        run.term(DensityFunctionals).collocation,
        len(run.crystal.slots),
    )
    real, matrices = torch.randn(3000, 3000), torch.randn(8, size, size, dtype=torch.complex64)
    matrices, large = matrices + matrices.mH, torch.randn(1500, 1500, dtype=torch.complex64)
    with fast_products():
        peak = rate(lambda: real @ real)
    return {
        "real product": peak,
        "complex product": rate(lambda: large @ large, 8 * 1500**3),
        "mesh": rate(lambda: mesh.operator(mesh.density(density))),
        "exchange": rate(lambda: run.term(ExactExchange).operator(density[None])),
        # Tridiagonalisation, its eigenvectors and their back-transformation: 16/3 + 4/3 + 8.
        "diagonalisation": rate(lambda: torch.linalg.eigh(matrices), 8 * 44 / 3 * size**3),
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
