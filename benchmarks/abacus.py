"""Writes a cell as a job for ABACUS."""

import shutil
from pathlib import Path

from ase import Atoms
from ase.units import Bohr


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
