"""The distortion of a ferroelectric perovskite: its cations move against its anions, and its cell follows."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from deltaks.crystals.prototypes import A, X

LONE_PAIRS = {("Ge", 2), ("Sn", 2), ("Pb", 2), ("Sb", 3), ("Bi", 3)}
# The shifts of A and B, in bonds, and the stretch of the cell: as in BaTiO3; as in PbTiO3 and BiFeO3.
B_DRIVEN, A_DRIVEN = np.array([0.04, 0.07, 0.025]), np.array([0.25, 0.13, 0.06])
SHEAR, NARROWING = 0.25, 0.15  # shares of the stretch: along the polarisation, not the cubic axes; across it


def polarise(sites: Atoms, ions: Sequence[str], bond: float) -> None:
    """Along `sites.info["polarisation"]`. A ions drive it if they have a lone pair, or are lithium."""
    tags, axis = sites.get_tags(), np.array(sites.info["polarisation"], float)
    axis /= np.linalg.norm(axis)
    charged = zip(ions, np.rint(sites.get_initial_charges()), strict=True)
    driving = np.array([(ion, charge) in LONE_PAIRS or ion == "Li" for ion, charge in charged])
    _, b_shift, stretch = B_DRIVEN + (A_DRIVEN - B_DRIVEN) * driving[tags == A].mean()
    shifts = np.where(tags == A, np.where(driving, A_DRIVEN[0], B_DRIVEN[0]), b_shift * (tags != X))
    sites.positions += bond * np.outer(shifts, axis)
    shape = (1 - SHEAR) * np.diag(axis**2) + SHEAR * np.outer(axis, axis) - NARROWING * np.eye(3)
    sites.set_cell(sites.cell @ (np.eye(3) + stretch * shape), scale_atoms=True)
