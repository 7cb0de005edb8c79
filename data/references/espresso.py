"""Computes PBE references with Quantum ESPRESSO and the SSSP precision potentials.

    micromamba create -p PREFIX -c conda-forge qe sssp
    python data/references/espresso.py PREFIX train

A stored cell is skipped, so a run resumes. Several runs with the same `--scratch` share the work.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any

import compounds
import numpy as np
from ase import Atoms
from ase.calculators.espresso import Espresso, EspressoProfile
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import read, write
from ase.units import Ry

from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.training.labels import label_key

HERE = Path(__file__).parent
# Wave-function cutoffs in Ry, at which a dense salt's stress is within 0.5 kbar of that at 90 Ry.
CUTOFFS = dict.fromkeys(["Rb", "Cs", "Ge", "Sn", "Pb", "Sb", "Bi", "Br", "I"], 44)
CUTOFFS |= dict.fromkeys(["K", "Ag", "In"], 60)
HARD_CUTOFF = 80  # for every other element
EMPTY_BANDS = 4
MOST_WITH_EDGE = 9  # atoms; in larger cells a further k-point costs too much
REPEAT = 5.2  # Å; a shifted mesh that repeats the cell this far samples like an unshifted one of twice that
# pw.x otherwise spends a third of its time taking memory from the system and giving it back.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**32),
    "MALLOC_TRIM_THRESHOLD_": str(2**33),
}


def cutoff_of(atoms: Atoms) -> int:
    return max(CUTOFFS.get(symbol, HARD_CUTOFF) for symbol in atoms.symbols)


def mean_value_points(atoms: Atoms) -> np.ndarray:
    """Both codes use the same k-points, so few will do."""
    shape = np.ceil(REPEAT / atoms.cell.lengths()).astype(int)
    return gamma_centred(shape) + 0.25 / shape


def jobs(name: str) -> Iterator[tuple[Atoms, np.ndarray, int]]:
    """Cells, with their k-points and cutoffs."""
    if name == "test":
        for reaction in compounds.test_cells():  # one cutoff for a reaction, so that its error cancels
            yield from ((atoms, mean_value_points(atoms), cutoff_of(reaction[0])) for atoms in reaction)
    elif name == "magnets":
        for atoms in compounds.magnets():
            yield atoms, gamma_centred([4 if len(atoms) < 5 else 3] * 3), HARD_CUTOFF
    else:
        cells = {
            "train": compounds.training_cells,
            "wider": compounds.wider_cells,
            "wider-test": lambda: map(compounds.perovskite, compounds.UNSEEN_PEROVSKITES),
        }[name]()
        yield from ((atoms, mean_value_points(atoms), cutoff_of(atoms)) for atoms in cells)
        if name == "wider":
            first = [atoms for atoms in read(HERE / "wider.extxyz", ":") if "eased" not in atoms.info]
            yield from (
                (atoms, mean_value_points(atoms), cutoff_of(atoms)) for atoms in compounds.eased(first)
            )


def reference(atoms: Atoms, kpoints: np.ndarray, cutoff: int, prefix: Path, folder: Path) -> Atoms:
    """With bands at the `kpoints`, and in small cells also where this phase usually has its gap."""
    library = prefix / "share" / "sssp" / "precision"
    files = {re.split(r"[._-]", path.name)[0].capitalize(): path for path in library.iterdir()}
    valence = {symbol: _valence(files[symbol]) for symbol in atoms.symbols.species()}
    occupied = round(sum(valence[symbol] for symbol in atoms.symbols)) // 2
    points = np.column_stack([kpoints, np.ones(len(kpoints))])
    if len(atoms) <= MOST_WITH_EDGE:
        points = np.vstack([points, [*[0.5 * (atoms.info["family"] == "cubic")] * 3, 0]])
    smearing = {}
    if width := atoms.info.get("smearing"):
        smearing = {
            "occupations": "smearing",
            "smearing": "fermi-dirac",
            "degauss": width / Ry,
            "nbnd": occupied + 2 * EMPTY_BANDS,
        }
    sampling: dict[str, Any] = {"kpts": points}
    if magnetic := atoms.get_initial_magnetic_moments().any():  # symmetric, and on a Γ-centred mesh
        sampling = {"kpts": (round(len(kpoints) ** (1 / 3)),) * 3}
        smearing |= {"nosym": False, "diago_full_acc": False, "electron_maxstep": 60, "mixing_beta": 0.5}
    calculator = Espresso(
        profile=EspressoProfile(str(prefix / "bin" / "pw.x"), library),
        directory=folder,
        pseudopotentials={symbol: files[symbol].name for symbol in valence},
        **sampling,
        input_data={
            "ecutwfc": cutoff, "ecutrho": 4 * cutoff, "nbnd": occupied + EMPTY_BANDS, "nosym": True,
            "conv_thr": 2e-8 * len(atoms), "diago_full_acc": True, "tprnfor": True, "tstress": True,
            "electron_maxstep": 25, "disk_io": "none", "verbosity": "high",
        } | smearing,
    )  # fmt: skip
    results = {name: calculator.get_property(name, atoms) for name in ("energy", "forces", "stress")}
    solved = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    solved.calc = SinglePointCalculator(solved, **results)
    if magnetic:
        solved.set_initial_magnetic_moments(atoms.get_initial_magnetic_moments())
        output = (folder / "espresso.pwo").read_text(encoding="utf-8")
        spheres = np.array(re.findall(r"R=(\S+)\).*magn=\s*(\S+)", output)[-len(atoms) :], float)
        solved.calc.results["magmoms"] = spheres[:, 1]
        radii = spheres[:, 0] * np.linalg.norm(atoms.cell[0])  # of the spheres that those are summed in
        solved.info = atoms.info | {"cutoff": cutoff, "kpts": sampling["kpts"], "radii": radii}
        return solved
    bands = np.array([calculator.get_eigenvalues(k) for k in range(len(points))])
    solved.info = atoms.info | {"cutoff": cutoff, "occupied": occupied, "kpoints": points, "bands": bands}
    return solved


def _valence(potential: Path) -> float:
    found = re.search(r'z_valence="\s*(\S+?)\s*"|(\S+)\s+Z valence', potential.read_text(encoding="latin-1"))
    assert found, potential
    return float(found[1] or found[2])


def compute(name: str, prefix: Path, scratch: Path) -> None:
    path = HERE / f"{name}.extxyz"
    stored = {atoms.info["key"] for atoms in read(path, ":")} if path.exists() else set()
    for atoms, kpoints, cutoff in jobs(name):
        opposed = np.flatnonzero(atoms.get_initial_magnetic_moments() < 0).tolist()
        key, start = label_key(atoms, [kpoints, cutoff, *opposed]), time.time()
        if key in stored or (folder := scratch / key).exists():
            continue
        folder.mkdir(parents=True)  # and so claims the cell
        atoms.info["key"], text = key, StringIO()
        try:
            write(text, reference(atoms, kpoints, cutoff, prefix, folder), format="extxyz")
        except subprocess.CalledProcessError, AssertionError:  # the second is ASE's, if unconverged
            print(atoms.symbols, "failed: see", folder, flush=True)
            continue
        with path.open("a", encoding="utf-8") as file:
            file.write(text.getvalue())
        shutil.rmtree(folder / "pwscf.save", ignore_errors=True)
        print(atoms.info["family"], atoms.symbols, f"{cutoff} Ry, {time.time() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=Path, help="a conda environment with qe and sssp")
    parser.add_argument("sets", nargs="+", choices=["train", "test", "wider", "wider-test", "magnets"])
    parser.add_argument("--scratch", type=Path, help="an empty folder; by default a temporary one")
    arguments = parser.parse_args()
    os.environ |= ENVIRONMENT
    for name in arguments.sets:
        compute(name, arguments.prefix.absolute(), arguments.scratch or Path(tempfile.mkdtemp()))
