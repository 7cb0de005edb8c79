"""Cells to label: rattled, strained, tilted and alloyed halide perovskites, and their rival δ phase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.build import make_supercell
from ase.data import chemical_symbols, covalent_radii
from ase.neighborlist import neighbor_list
from ase.spacegroup import crystal

from deltaks.errors import InputError

# A B–X bond in a cubic perovskite is as long as the sum of these, in Å, at about PBE's volume.
RADII = {"Ge": 0.76, "Sn": 0.92, "Pb": 0.96, "Cl": 1.87, "Br": 2.00, "I": 2.20}
LARGEST_RADIUS = 2.05  # Å; the covalent radius of an alkali metal overstates its ion
SHORTEST_BOND = 0.97  # of the covalent radii: a sample with a shorter contact is drawn again


@dataclass(frozen=True)
class Phase:
    """A supercell of the cubic perovskite, and its octahedral tilts."""

    supercell: tuple[tuple[int, int, int], ...]
    tilts: str = "000"  # Glazer's superscripts, for the three cubic axes


ROCK_SALT = (0, 1, 1), (1, 0, 1), (1, 1, 0)
PHASES = {
    "cubic": Phase(((1, 0, 0), (0, 1, 0), (0, 0, 1))),
    "layered": Phase(((1, 0, 0), (0, 1, 0), (0, 0, 2))),
    "tetragonal": Phase(((1, -1, 0), (1, 1, 0), (0, 0, 1)), "00+"),
    "antiphase": Phase(ROCK_SALT, "---"),
    "orthorhombic": Phase(((1, -1, 0), (1, 1, 0), (0, 0, 2)), "--+"),
}
SHARES = {
    "cubic": 0.56,
    "layered": 0.06,
    "tetragonal": 0.12,
    "antiphase": 0.12,
    "orthorhombic": 0.1,
    "delta": 0.04,
}


def perovskite(phase: Phase, angles: np.ndarray) -> Atoms:
    """With B–X bonds of length 1, tilted by `angles` about the cubic axes. Tags 0, 1 and 2 are A, B and X."""
    sites = np.vstack([[1, 1, 1], [0, 0, 0], np.eye(3)])
    atoms = make_supercell(Atoms("X5", sites, cell=[2] * 3, pbc=True, tags=[0, 1, 2, 2, 2]), phase.supercell)
    grid, moves = np.rint(atoms.positions).astype(int), np.zeros((len(atoms), 3))
    for axis, (kind, angle) in enumerate(zip(phase.tilts, angles, strict=True)):
        octahedron, bond = np.divmod(grid, 2)
        sign = (-1.0) ** (octahedron.sum(1) - (kind == "+") * octahedron[:, axis])
        moves += np.tan(angle) * sign[:, None] * np.cross(np.eye(3)[axis], bond)
    atoms.positions += moves * (atoms.get_tags() == 2)[:, None]
    shrink = (1 + (np.tan(angles) ** 2).sum() - np.tan(angles) ** 2) ** -0.5
    atoms.set_cell(atoms.cell * shrink, scale_atoms=True)
    return atoms


def delta_phase() -> Atoms:
    """Double chains of edge-sharing octahedra (the NH4CdCl3 type), scaled and tagged as `perovskite` is."""
    sites = [(0.415, 0.671), (0.160, 0.438), (0.163, 0.002), (0.299, 0.287), (0.032, 0.614)]
    lengths = np.array([10.46, 4.80, 17.78]) / 3.13
    atoms = crystal("HHeLi3", [(x, 0.25, z) for x, z in sites], spacegroup=62, cellpar=[*lengths, 90, 90, 90])
    return Atoms(f"X{len(atoms)}", atoms.positions, cell=atoms.cell, pbc=True, tags=atoms.numbers - 1)


def disturbed(atoms: Atoms, rng: np.random.Generator, rattle: float = 0.2, strain: float = 0.04) -> Atoms:
    """A copy with atoms moved by up to `rattle` Å (r.m.s. per axis) and strained by up to `strain`."""
    least = SHORTEST_BOND * covalent_radii[atoms.numbers].clip(max=LARGEST_RADIUS)
    while len(neighbor_list("d", atoms, least / 0.93)):  # molecules have shorter bonds than salts
        least *= 0.97
    while True:
        new, level = atoms.copy(), rng.uniform() ** 1.3
        shear = rng.normal(0, strain * 0.45 * rng.uniform(), (3, 3))
        deformation = np.eye(3) * (1 + rng.uniform(-strain, strain)) + (shear + shear.T) / 2
        new.set_cell(new.cell @ deformation, scale_atoms=True)
        new.positions += rng.normal(0, rattle * level, (len(new), 3))
        if len(neighbor_list("d", new, least)) == 0:
            return new


def sample(
    rng: np.random.Generator, elements: Sequence[Sequence[str]], phases: Sequence[str] = ()
) -> Iterator[Atoms]:
    """Endless cells with the given `elements` on the A, B and X sites. About half are alloys."""
    phases = phases or list(SHARES)
    if not all(elements) or not set(elements[0]) <= set(chemical_symbols):
        raise InputError("each site needs at least one element, given by its symbol")
    if unknown := sorted({*elements[1], *elements[2]} - set(RADII)):
        raise InputError(f"no bond length is known for {', '.join(unknown)}: give structure files to disturb")
    if unknown := sorted(set(phases) - set(SHARES)):
        raise InputError(f"unknown phase {', '.join(unknown)}: choose from {', '.join(SHARES)}")
    shares = np.array([SHARES[name] for name in phases])
    while True:
        name = str(rng.choice(phases, p=shares / shares.sum()))
        atoms = delta_phase() if name == "delta" else perovskite(PHASES[name], _angles(PHASES[name], rng))
        for tag, choices in enumerate(elements):
            site = atoms.get_tags() == tag
            mixed = rng.uniform() < 0.4
            atoms.symbols[site] = list(
                rng.choice(choices, site.sum() if mixed else 1).repeat(1 if mixed else site.sum())
            )
        bond = sum(np.mean([RADII[s] for s in atoms.symbols[atoms.get_tags() == tag]]) for tag in (1, 2))
        atoms.set_cell(atoms.cell * bond, scale_atoms=True)
        atoms = disturbed(atoms, rng, *((0.2, 0.04) if name == "cubic" else (0.14, 0.025)))
        atoms.set_array("tags", None)
        atoms.info = {"family": name}
        yield atoms


def _angles(phase: Phase, rng: np.random.Generator) -> np.ndarray:
    """Up to 15°. Antiphase tilts come about one, two or all three axes."""
    angles = np.radians(rng.uniform(2, 15)) * rng.uniform(0.6, 1, 3) * [kind != "0" for kind in phase.tilts]
    return angles * (np.arange(3) < rng.integers(1, 4)) if phase.tilts == "---" else angles
