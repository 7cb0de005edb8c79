"""Writes a cell as a job for ABACUS, and reads the results."""

import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa


def write_job(atoms: Atoms, mesh: tuple[int, int, int], example: Path, folder: Path) -> None:
    """`example` holds an INPUT file, and a .upf and an .orb file for each element."""
    shutil.copytree(example, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    symbols = list(dict.fromkeys(atoms.symbols))
    lines = ["ATOMIC_SPECIES", *(f"{s} 1 {next(example.glob(f'{s}_*.upf')).name}" for s in symbols)]
    lines += ["NUMERICAL_ORBITAL", *(next(example.glob(f"{s}_*.orb")).name for s in symbols)]
    lines += [
        "LATTICE_CONSTANT",
        str(1 / Bohr),
        "LATTICE_VECTORS",
        *(" ".join(map(str, v)) for v in atoms.cell),
    ]
    lines += ["ATOMIC_POSITIONS", "Direct"]
    for symbol in symbols:
        positions = atoms.get_scaled_positions()[atoms.symbols == symbol]
        lines += [symbol, "0", str(len(positions)), *(" ".join(map(str, p)) for p in positions)]
    (folder / "STRU").write_text("\n".join(lines) + "\n")
    (folder / "KPT").write_text("K_POINTS\n0\nMP\n{} {} {} 0 0 0\n".format(*mesh))


def read_results(atoms: Atoms, folder: Path) -> dict[str, Any]:
    """The gap on the job's k-points, the forces in the order of `atoms`, and the stress, in ASE's units."""
    log = (folder / "OUT.ABACUS" / "running_scf.log").read_text()
    tables = re.findall(r"kpoint \(Cartesian\).*\n((?: *\d+ +\S+ +\S+ *\n)+)", log)
    levels, occupations = np.array(" ".join(tables).split(), float).reshape(len(tables), -1, 3).T[1:]
    filled = occupations > occupations.max(0) / 2
    rows = re.findall(
        r"^ *[A-Z][a-z]?\d+((?: +-?\d+\.\d+){3}) *$", log.rpartition("TOTAL-FORCE")[2], re.MULTILINE
    )
    symbols = atoms.get_chemical_symbols()
    order = np.argsort([symbols.index(symbol) for symbol in symbols], kind="stable")
    forces = np.array([row.split() for row in rows], float)[np.argsort(order)]
    pressure = float(re.findall(r"TOTAL-PRESSURE\D*?(-?\d+\.\d+)", log)[-1]) * GPa / 10
    return {"gap": levels[~filled].min() - levels[filled].max(), "forces": forces, "pressure": pressure}
