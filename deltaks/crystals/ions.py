"""The sizes of ions, and the organic cations' geometries. Lengths are in Å."""

from functools import cache

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from pymatgen.core import Element
from scipy.spatial.transform import Rotation

from deltaks.errors import InputError

# By charge. A bond in an octahedron of halides is about as long as the sum of two of these, in PBE.
# fmt: off
RADII = {
    -1: {"Cl": 1.87, "Br": 2.00, "I": 2.20},
    1: {"Li": 0.72, "Na": 0.97, "K": 1.30, "Rb": 1.45, "Cs": 1.64, "Cu": 0.62, "Ag": 0.88, "In": 1.20,
        "Tl": 1.30, "MA": 1.72, "FA": 1.90},
    2: {"Ge": 0.76, "Sn": 0.92, "Pb": 0.96, "Mg": 0.66, "Ca": 0.90, "Sr": 1.06, "Ba": 1.24, "Cd": 0.80},
    3: {"Ga": 0.55, "In": 0.69, "Sb": 0.80, "Bi": 0.86},
    4: {"Ge": 0.50, "Sn": 0.64, "Pb": 0.72, "Te": 0.72, "Zr": 0.62},
}
# fmt: on
MOLECULES, SPACERS = ("MA", "FA"), ("BA", "PEA")  # those that fit a cage, and those that part layers
ANION_CHARGES = {"O": -2, "S": -2, "Se": -2, "F": -1, "Cl": -1, "Br": -1, "I": -1}
GROWTH = 0.1  # of a cation with each electron, below its lowest tabulated charge


def radius(ion: str, charge: int) -> float:
    if ion not in RADII[charge]:
        known = ", ".join(RADII[charge])
        raise InputError(f"no bond length is known for {ion} with a charge of {charge:+d}, only for {known}")
    return RADII[charge][ion]


@cache
def _shannon_radii(ion: str) -> dict[int, float]:
    """By rising charge. RADII has the molecules, and the lone-pair ions that Shannon left out."""
    radii = {charge: known[ion] for charge, known in RADII.items() if charge > 0 and ion in known}
    if atomic_numbers.get(ion, 0) > 1 and ion not in ANION_CHARGES:
        for charge, entries in Element(ion).data.get("Shannon radii", {}).items():
            if "VI" in entries and int(charge) > 0:
                radii[int(charge)] = max(spin["ionic_radius"] for spin in entries["VI"].values())
    return dict(sorted(radii.items()))


def shannon_radius(ion: str, charge: float) -> float:
    """Of a high-spin cation in an octahedron (Shannon, Acta Cryst. A 32, 751). The charge may be a mean."""
    if not (radii := _shannon_radii(ion)):
        raise InputError(f"no bond length is known for {ion} as a cation")
    return float(np.interp(charge, list(radii), list(radii.values()))) + GROWTH * max(min(radii) - charge, 0)


def molecule(name: str, rng: np.random.Generator | None = None) -> Atoms:
    """Methylammonium or formamidinium, about the origin. With `rng`, as it vibrates at 300 to 500 K."""
    if name == "MA":
        ring = np.array([[0, np.cos(t), np.sin(t)] for t in np.arange(3) * 2 * np.pi / 3])
        x = np.array([1.0, 0, 0])
        ion = Atoms("CNH6", [-0.78 * x, 0.71 * x, *(1.04 * ring - 1.13 * x), *(-0.97 * ring + 1.08 * x)])
        owners, twists = [0, 0, 0, 1, 1, 1], [(0, 1, slice(5, 8), 0.5)]
    else:
        plane = [(0, 0.45), (1.17, -0.15), (-1.17, -0.15), (0, 1.54), (1.29, -1.17), (2.02, 0.42)]
        ion = Atoms("CN2H5", np.pad([*plane, (-1.29, -1.17), (-2.02, 0.42)], ((0, 0), (0, 1))))
        owners, twists = [0, 1, 1, 2, 2], [(0, 1, slice(4, 6), 0.15), (0, 2, slice(6, 8), 0.15)]
    if rng is None:
        return ion
    positions, thermal_scale = ion.positions, np.sqrt(rng.uniform(300, 500) / 400)
    for start, end, group, spread in twists:
        axis = (positions[end] - positions[start]) / np.linalg.norm(positions[end] - positions[start])
        turn = Rotation.from_rotvec(axis * rng.normal(0, spread * thermal_scale))
        positions[group] = positions[end] + turn.apply(positions[group] - positions[end])
    heavy = len(ion) - len(owners)
    bonds = Rotation.from_rotvec(rng.normal(0, 0.08 * thermal_scale, (len(owners), 3))).apply(
        positions[heavy:] - positions[owners]
    )
    positions[:heavy] += rng.normal(0, 0.026 * thermal_scale, (heavy, 3))
    positions[heavy:] = positions[owners] + bonds * rng.normal(1, 0.028 * thermal_scale, (len(owners), 1))
    return ion
