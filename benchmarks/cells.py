"""The rattled cells that the benchmarks share. Needs only ASE, so that a peer's Python can import it."""

import numpy as np
from ase import Atoms
from ase.build import make_supercell

LATTICE = {
    "CsPbI3": 6.29, "CsPbBr3": 5.95, "CsPbCl3": 5.68, "CsSnI3": 6.22, "CsSnBr3": 5.85, "CsSnCl3": 5.60,
    "RbGeI3": 5.92, "KGeBr3": 5.52, "NaSnCl3": 5.55,
    "Cs2AgBiBr6": 11.35, "Cs2AgInCl6": 10.60, "Cs2NaSbI6": 12.20, "MAPbI3": 6.35,
}  # fmt: skip
OXIDES = {"SrTiO3": 3.94}
MAIN = tuple(LATTICE)[:6]
# Near PBE's own lattice constants, where spin-orbit coupling does not yet invert its bands.
UNINVERTED = {"CsPbI3": 6.40, "CsPbBr3": 6.00, "CsPbCl3": 5.73, "CsSnI3": 6.30}


def cubic(name: str, a: float | None = None) -> Atoms:
    sites = np.vstack([[0.5] * 3, [0] * 3, np.eye(3) / 2])
    return Atoms(name, scaled_positions=sites, cell=[a or (LATTICE | OXIDES)[name]] * 3, pbc=True)


def rattled(name: str, seed: int = 0) -> Atoms:
    """The cubic perovskite `name`, with every atom displaced by about 0.08 Å (hydrogen by less)."""
    a = (LATTICE | OXIDES)[name]
    if name == "MAPbI3":
        atoms = Atoms("PbI3", scaled_positions=np.vstack([[0, 0, 0], np.eye(3) / 2]), cell=[a] * 3, pbc=True)
        ring = np.array([[0, np.cos(t), np.sin(t)] for t in np.arange(3) * 2 * np.pi / 3])
        x = np.array([1.0, 0, 0])
        ion = Atoms("CNH6", [-0.75 * x, 0.74 * x, *(1.04 * ring - 1.10 * x), *(-0.96 * ring + 1.12 * x)])
        ion.rotate(25, (0, 1, 2))
        ion.rattle(0.02, seed)
        ion.translate([a / 2] * 3)
        atoms.rattle(0.08, seed)
        return atoms + ion
    if name.endswith("6"):
        sites = np.vstack([[0.25] * 3, [0.75] * 3, [0.5] * 3, [0] * 3, np.eye(3) * 0.247, -np.eye(3) * 0.247])
        atoms = Atoms(name, positions=sites * a, cell=(1 - np.eye(3)) * a / 2, pbc=True)
    else:
        atoms = cubic(name)
    atoms.rattle(0.08, seed + 100 * list(LATTICE | OXIDES).index(name))
    return atoms


def kmesh(name: str) -> tuple[int, int, int]:
    """A Γ-centred mesh that holds the cell's band edges."""
    return (4, 4, 4) if len(rattled(name)) == 5 else (2, 2, 2)


def timed_cell(name: str) -> tuple[Atoms, tuple[int, int, int]]:
    """A cell such as "CsPbI3/20" and its Monkhorst-Pack mesh, at about the same spacing for every size."""
    formula, _, size = name.partition("/")
    atoms, root_two = rattled(formula), [[1, -1, 0], [1, 1, 0], [0, 0, 2]]
    supercell, mesh = {
        "": (np.eye(3), (4, 4, 4) if len(atoms) == 5 else (3, 3, 3)),
        "20": (root_two, (3, 3, 2)),
        "48": (root_two, (2, 2, 1)),
        "40": (2 * np.eye(3), (2, 2, 2)),
        "80": (np.diag([2, 2, 4]), (2, 2, 1)),
        "100": (np.diag([2, 2, 5]), (2, 2, 1)),
        "thin": (np.diag([1, 1, 5]), (4, 4, 1)),
        "triclinic": ([[1, 1, 0], [0, 1, 1], [2, 0, 1]], (3, 3, 2)),
    }[size]
    atoms = make_supercell(atoms, np.array(supercell, int))
    if size == "triclinic":
        atoms.set_cell(atoms.cell @ [[1.02, 0.03, -0.01], [0, 0.99, 0.025], [0.015, 0, 1]], scale_atoms=True)
    atoms.rattle(0.02 * bool(size), len(atoms))
    return atoms, mesh
