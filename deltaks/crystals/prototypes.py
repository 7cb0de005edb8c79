"""Structure types, as cells of sites in which a metal-anion bond has length 1.

A site's tag is its role, and its initial charge is that of the ion that goes there, at first in a halide.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from ase import Atoms
from ase.build import make_supercell
from ase.spacegroup import crystal

A, B, X, SECOND_B, OUTER_A = range(5)  # the last lies on the face of a Ruddlesden-Popper slab
ROCK_SALT = (0, 1, 1), (1, 0, 1), (1, 1, 0)
# Each perovskite's supercell of the cubic one, and Glazer's superscripts for its tilts about the cubic axes.
PEROVSKITES = {
    "cubic": (((1, 0, 0), (0, 1, 0), (0, 0, 1)), "000"),
    "layered": (((1, 0, 0), (0, 1, 0), (0, 0, 2)), "000"),
    "tetragonal": (((1, -1, 0), (1, 1, 0), (0, 0, 1)), "00+"),
    "antiphase": (ROCK_SALT, "---"),
    "orthorhombic": (((1, -1, 0), (1, 1, 0), (0, 0, 2)), "--+"),
}
# Each ferroelectric's parent among those, and its polarisation along the cubic axes.
POLAR = {
    "P4mm": ("cubic", (0, 0, 1)),
    "Amm2": ("cubic", (1, 1, 0)),
    "R3m": ("cubic", (1, 1, 1)),
    "R3c": ("antiphase", (1, 1, 1)),
}
LAYERS = {"rp1": 1, "rp2": 2, "rp3": 3}  # of octahedra, in a Ruddlesden-Popper slab


def perovskite(
    supercell: Sequence[Sequence[int]], tilts: str, angles: np.ndarray, double: bool = False
) -> Atoms:
    """Tilted by `angles` about the cubic axes. A `double` one has B and B′ in rock-salt order."""
    sites = np.vstack([[1, 1, 1], [0, 0, 0], np.eye(3)])
    atoms = make_supercell(Atoms("X5", sites, cell=[2] * 3, pbc=True, tags=[A, B, X, X, X]), supercell)
    octahedron, bond = np.divmod(np.rint(atoms.positions).astype(int), 2)
    angles, tags = angles * [kind != "0" for kind in tilts], atoms.get_tags()
    for axis, (kind, angle) in enumerate(zip(tilts, angles, strict=True)):
        sign = (-1.0) ** (octahedron.sum(1) - (kind == "+") * octahedron[:, axis]) * (tags == X)
        atoms.positions += np.tan(angle) * sign[:, None] * np.cross(np.eye(3)[axis], bond)
    shrink = (1 + (np.tan(angles) ** 2).sum() - np.tan(angles) ** 2) ** -0.5
    atoms.set_cell(atoms.cell * shrink, scale_atoms=True)
    if tilts == "--+":  # rigid octahedra would also shear the cell, in the xy plane
        atoms.info["shear"] = np.tan(angles[:2]).prod() / 2
    if double:
        tags[(tags == B) & (octahedron.sum(1) % 2 == 1)] = SECOND_B
    atoms.set_tags(tags)
    atoms.set_initial_charges(np.array([1, 1 if double else 2, -1, 3])[tags])
    return atoms


def ruddlesden_popper(layers: int, angles: np.ndarray, double: bool = False) -> Atoms:
    """One slab of A(n+1)B(n)X(3n+1) about z = 0: I4/mmm, or tilted as a⁻a⁻c⁺.

    The array `face` is 1 for the A and X sites on top of the slab, and -1 for those below it.
    """
    plane = PEROVSKITES["tetragonal" if double or angles.any() else "cubic"][0][:2]
    block = perovskite((*plane, (0, 0, layers + 1)), "--+", angles, double)
    bond = block.cell[2, 2] / (2 * layers + 2)  # as projected on z
    block.positions[:, 2] -= (layers + 1) * bond
    level = np.rint(block.positions[:, 2] / bond).astype(int)
    block.new_array("face", np.sign(level) * (np.abs(level) == layers))
    slab = block[np.abs(level) <= layers]
    slab.set_tags(np.where((slab.get_tags() == A) & (slab.arrays["face"] != 0), OUTER_A, slab.get_tags()))
    slab.info = {"period": 2 * layers * bond + np.sqrt(2)}
    # The next slab's terminal anions face this one's outer A sites, and its tilts mesh as in Ca3Ti2O7.
    slab.cell[2] = slab.cell[0, 0] / 2, (-1) ** (layers + 1) * slab.cell[1, 1] / 2, slab.info["period"]
    return slab


def _wyckoff(group: int, lengths: Sequence[float], bond: float, metal: int, *sites: Sequence[float]) -> Atoms:
    """From a typical member's cell and bond in Å, the charge on B, and each site's role and coordinates."""
    cell = [*np.divide(lengths, bond), 90, 90, 120 if 143 <= group < 195 else 90]
    roles = [int(site[0]) + 1 for site in sites]
    atoms = crystal(roles, [site[1:] for site in sites], spacegroup=group, cellpar=cell, primitive_cell=True)
    tags = atoms.numbers - 1
    charges = np.array([1, metal, -1])[tags]
    return Atoms(f"X{len(atoms)}", atoms.positions, cell=atoms.cell, pbc=True, tags=tags, charges=charges)


T, Q = 1 / 3, 1 / 4
# fmt: off
OTHERS: dict[str, Callable[[], Atoms]] = {
    # ABX3 with double chains of edge-sharing octahedra (NH4CdCl3), and with chains of face-sharing ones
    "delta": partial(_wyckoff, 62, (10.46, 4.80, 17.78), 3.13, 2, (A, .415, Q, .671),
                     (B, .160, Q, .438), (X, .163, Q, .002), (X, .299, Q, .287), (X, .032, Q, .614)),
    "hexagonal": partial(_wyckoff, 194, (8.66, 8.66, 7.90), 3.17, 2, (A, T, 2 * T, 3 * Q), (B, 0, 0, 0),
                         (X, .168, .336, Q)),
    # A2BX6 (K2PtCl6), A3B2X9 in sheets (Cs3Bi2Br9) and in dimers (Cs3Bi2I9), and A4BX6 (K4CdCl6)
    "vacancy": partial(_wyckoff, 225, (11.8, 11.8, 11.8), 2.86, 4, (A, Q, Q, Q), (B, 0, 0, 0),
                       (X, .243, 0, 0)),
    "sheet": partial(_wyckoff, 164, (8.10, 8.10, 10.0), 2.86, 3, (A, 0, 0, 0), (A, T, 2 * T, .666),
                     (B, T, 2 * T, .188), (X, .5, 0, 0), (X, .172, .344, .338)),
    "dimer": partial(_wyckoff, 194, (8.55, 8.55, 21.5), 3.06, 3, (A, 0, 0, Q), (A, T, 2 * T, .082),
                     (B, T, 2 * T, .846), (X, .505, .010, Q), (X, .832, .664, .081)),
    "isolated": partial(_wyckoff, 167, (14.3, 14.3, 18.0), 2.99, 2, (A, 0, 0, Q), (A, .375, 0, Q),
                        (B, 0, 0, 0), (X, .187, .027, .096)),
    # Binary halides. The monovalent ones are NaCl, CsCl and ZnS; the rest CdI2, PbCl2, BiI3 and SiF4.
    "rocksalt": partial(_wyckoff, 225, (2, 2, 2), 1, 1, (A, 0, 0, 0), (X, .5, .5, .5)),
    "cesiumchloride": partial(_wyckoff, 221, (1.2, 1.2, 1.2), 1, 1, (A, 0, 0, 0), (X, .5, .5, .5)),
    "zincblende": partial(_wyckoff, 216, (2.14, 2.14, 2.14), 1, 1, (A, 0, 0, 0), (X, Q, Q, Q)),
    "dihalide": partial(_wyckoff, 164, (4.60, 4.60, 7.10), 3.15, 2, (B, 0, 0, 0), (X, T, 2 * T, .262)),
    "cotunnite": partial(_wyckoff, 62, (7.70, 4.56, 9.15), 2.83, 2, (B, .261, Q, .095), (X, .858, Q, .074),
                         (X, .477, Q, .837)),
    "trihalide": partial(_wyckoff, 148, (7.62, 7.62, 21.0), 3.06, 3, (B, 0, 0, .167), (X, .338, .336, .081)),
    "tetrahalide": partial(_wyckoff, 217, (7.45, 7.45, 7.45), 2.64, 4, (B, 0, 0, 0), (X, .190, .190, .190)),
}
# fmt: on
NAMES = (*PEROVSKITES, "double", *OTHERS, *POLAR, *LAYERS)


def prototype(
    name: str, angles: Sequence[float] | np.ndarray = (0.0, 0.0, 0.0), double: bool = False
) -> Atoms:
    """`angles`, in radians, tilt the perovskites and slabs. A ferroelectric is not yet polarised."""
    if name in OTHERS:
        atoms = OTHERS[name]()
        atoms.info["type"] = name
    elif name in LAYERS:
        atoms = ruddlesden_popper(LAYERS[name], np.array(angles), double)
    elif name in POLAR:
        parent, axis = POLAR[name]
        atoms = prototype(parent, angles, double)
        atoms.info["polarisation"] = axis
    elif name == "double":
        atoms = prototype("antiphase", angles, True)
    else:
        supercell, tilts = PEROVSKITES[name]
        if double and name != "orthorhombic":  # the others' cells cannot hold rock-salt order
            supercell, tilts = ROCK_SALT, tilts.replace("+", "-")
        atoms = perovskite(supercell, tilts, np.array(angles), double)
    return atoms
