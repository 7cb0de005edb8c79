"""The figures of docs/benchmarks/workflows.md, into results/properties.json.

With no argument, it runs each row that is missing or was run with another model. Named rows run in any case.
HSE06's values are kept in results/properties_hse06.json, and are computed only where they are missing.
Rows that compare with it leave out the fixed corrections, which both sides share.
"""

import argparse
import json
import runpy
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import GPa, Hartree
from cells import MAIN, UNINVERTED, cubic, timed_cell

from deltaks.calculators import DeltaKS
from deltaks.errors import DeltaKSError
from deltaks.io.files import write_json
from deltaks.io.structures import read_structure
from deltaks.model.storage import load_model
from deltaks.workflows import bands, build, dos, eos, relax
from deltaks.workflows.parameters import record

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
MAPBI3 = ROOT.parent / "shared" / "data" / "structures" / "MAPbI3_cubic_effmass.vasp"
LEAD = MAIN[:3]
Rows = Iterator[tuple[str, dict[str, Any]]]


def stored(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / name).read_text()) if (RESULTS / name).exists() else {}


def hse06(key: str, compute: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    if key not in (known := stored("properties_hse06.json")):
        known[key] = {name: np.round(value, 5).tolist() for name, value in compute("hse06").items()}
        write_json(RESULTS / "properties_hse06.json", known)
    return known[key]


def best_method(atoms: Atoms) -> str:
    return "delta" if set(atoms.symbols) <= set(load_model().description.elements) else "pbe"


def gaps(atoms: Atoms, kpts: Any, method: str) -> dict[str, float]:
    calculator = DeltaKS(method=method, kpts=kpts, corrections=False)
    return {name: calculator.get_property(name, atoms) for name in ("band_gap", "band_gap_soc")}


def vasp() -> Rows:
    """MAPbI3 on VASP's geometry and k-mesh. Its HSE06 gaps are 2.032 eV and, with the coupling, 0.872 eV."""
    if MAPBI3.exists():
        compute = partial(gaps, atoms := read_structure(MAPBI3), (6, 6, 6))
        yield "hse06", hse06("MAPbI3", compute)
        yield best_method(atoms), compute(best_method(atoms))


def gpaw() -> Rows:
    for name, theirs in stored("gpaw_spin_orbit.json").items():
        ours = gaps(cubic(name, UNINVERTED[name]), (4, 4, 4), "pbe")
        yield name, {"shift": ours["band_gap_soc"] - ours["band_gap"]} | theirs


def _bands(name: str, method: str) -> dict[str, Any]:
    atoms, found = cubic(name), {}
    atoms.calc = DeltaKS(method=method, corrections=False)
    atoms.get_potential_energy()
    path, calculation = atoms.cell.bandpath(npoints=40), atoms.calc.calculation
    for label, spectrum in ("scalar", calculation.scalar), ("soc", calculation.spinor):
        levels = (spectrum.energies(path.kpts) - spectrum.edges.valence.energy) * Hartree
        found[f"{label} gap"] = spectrum.edges.gap * Hartree
        found[f"{label} masses"] = [mass.mean for mass in spectrum.masses]
        # In these cells the bands with spin-orbit coupling come in equal pairs.
        found[f"{label} bands"] = levels[:, :: spectrum.spins][:, 8:22]
    return found


def band_errors() -> Rows:
    """Against HSE06, with the valence bands' tops aligned."""
    for name in LEAD:
        reference = hse06(f"{name} bands", partial(_bands, name))
        for method in "delta", "pbe":
            ours, row = _bands(name, method), {}
            for label in "scalar", "soc":
                gap, levels = reference[f"{label} gap"], np.array(reference[f"{label} bands"])
                near = (levels > -2) & (levels < gap + 2)
                ratios = np.divide(ours[f"{label} masses"], reference[f"{label} masses"])
                row[f"{label} gap"] = ours[f"{label} gap"] - gap
                row[f"{label} bands MAE"] = np.abs(ours[f"{label} bands"] - levels)[near].mean()
                row[f"{label} masses (%)"] = 100 * (ratios - 1)
            yield f"{name} {method}", row


def _eos(name: str, method: str) -> dict[str, Any]:
    # HSE06's D3 differs from PBE's, so the comparison is of the methods as users run them.
    found = eos(cubic(name), np.linspace(0.9, 1.1, 5), "none", method=method, corrections=False)
    fit = found.summary
    return {
        "a": fit["lattice_constants"][0],
        "B": fit["bulk_modulus"] / GPa,
        "gaps": found.column("band_gap"),
    }


def eos_errors() -> Rows:
    for name in LEAD:
        reference = hse06(f"{name} eos", partial(_eos, name))
        for method in "delta", "pbe":
            ours = _eos(name, method)
            row = {f"{key} (%)": 100 * (ours[key] / reference[key] - 1) for key in "aB"}
            yield (
                f"{name} {method}",
                row | {"largest gap error": np.abs(ours["gaps"] - reference["gaps"]).max()},
            )


def _relaxation(formula: str, phase: str) -> Rows:
    start, method = time.process_time(), best_method(atoms := build(formula, phase))
    found = relax(atoms, cell=True, method=method)
    row = {name: found.summary[name] for name in ("steps", "fmax")} | {"seconds": time.process_time() - start}
    fresh = found.atoms.copy()
    fresh.calc = DeltaKS(method=method, dispersion="d3")
    row["fresh energy (meV/atom)"] = (
        1e3 * (fresh.get_potential_energy() - found.summary["energy"]) / len(fresh)
    )
    yield (
        method,
        row | {"fresh fmax": np.linalg.norm(fresh.get_forces(), axis=1).max(), "cell": fresh.cell.cellpar()},
    )


def nve() -> Rows:
    times, energies, _ = runpy.run_path(str(ROOT / "examples/calculator/dynamics.py"))["main"](100).T
    drift = np.polyfit(times, energies, 1)[0] * times[-1]
    yield "CsPbI3", {"drift (meV/atom)": 1e3 * drift, "standard deviation (meV/atom)": 1e3 * energies.std()}


def cost() -> Rows:
    """Processor time after the SCF, over that of the SCF. Each includes its search for the edges."""

    def seconds(job: Callable[[], Any]) -> float:
        start = time.process_time()
        job()
        return time.process_time() - start

    DeltaKS(kpts=(1, 1, 1)).get_property("band_gap_soc", cubic("CsPbI3"))  # fills the radial tables
    for name in "CsPbI3", "CsPbI3/20":
        atoms, row = timed_cell(name)[0], {}
        for soc in False, True:
            atoms.calc = DeltaKS(soc=soc)
            scf = row["SCF (s)"] = seconds(atoms.get_potential_energy)
            gap = seconds(partial(atoms.calc.get_property, "band_gap", atoms))
            times = {"gap": gap} | {job.__name__: gap + seconds(partial(job, atoms)) for job in (bands, dos)}
            row |= {job + " with SOC" * soc: spent / scf for job, spent in times.items()}
        yield name, row


ROWS: dict[str, Callable[[], Rows]] = {
    "gpaw": gpaw,
    "vasp": vasp,
    "bands": band_errors,
    "eos": eos_errors,
    "relax-CsPbI3": partial(_relaxation, "CsPbI3", "orthorhombic"),
    "relax-MAPbI3": partial(_relaxation, "MAPbI3", "cubic"),
    "nve": nve,
    "cost": cost,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    model, results = record({})["model"], stored("properties.json")
    for title in parser.parse_args().rows or [r for r in ROWS if results.get(r, {}).get("model") != model]:
        begun = time.process_time()
        try:
            rows = {key: {n: np.round(x, 4).tolist() for n, x in row.items()} for key, row in ROWS[title]()}
        except DeltaKSError as error:
            print(title, "failed:", error, flush=True)
            continue
        if rows:
            results[title] = rows | {"model": model, "seconds": round(time.process_time() - begun)}
            (RESULTS / "properties.json").write_text(json.dumps(results, indent=1) + "\n")
            print(title, results[title], flush=True)
