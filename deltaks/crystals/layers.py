"""How far apart the slabs of a Ruddlesden-Popper phase lie. Lengths are in Å, and the slabs normal to z."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from deltaks.crystals.ions import SPACERS
from deltaks.crystals.prototypes import OUTER_A, SECOND_B, B, X

# An outer A ion's bonds over the sum of the radii, as in Sr2TiO4: into its own slab, and to the next.
INWARD, OUTWARD = 1.03, 0.97
SHALLOWEST = 0.7  # bonds, between an outer A ion and the nearest plane of B ions
# The room between the terminal anions of two slabs, times the B-X bond, as in BA2PbI4 and PEA2PbI4 (Å²).
GALLERIES = {"BA": 23.8, "PEA": 32.0}
AMMONIUM_DEPTH = 0.55  # of a spacer's nitrogen, below the terminal anions


def spread(atoms: Atoms, period: float, extra: float) -> None:
    """Parts the slabs, which are centred on multiples of `period` along z, by `extra` more."""
    atoms.positions[:, 2] += extra * np.rint(atoms.positions[:, 2] / period)
    atoms.cell[:, 2] += extra * np.rint(atoms.cell[:, 2] / period)


def stack(sites: Atoms, ions: Sequence[str], radii: np.ndarray, bond: float) -> None:
    """Sets the height of the outer A sites and the period of the slabs, for ions of these `radii`."""
    tags, face, period = sites.get_tags(), sites.arrays["face"], sites.info["period"]
    outer, terminal = tags == OUTER_A, (tags == X) & (face != 0)
    heights = np.abs(sites.positions[:, 2] - period * np.rint(sites.positions[:, 2] / period))
    top = heights[terminal].mean()
    if galleries := [GALLERIES[ion] for ion in ions if ion in SPACERS]:
        height, wanted = top - AMMONIUM_DEPTH, 2 * top + np.mean(galleries) / bond
    else:
        cation, plane = radii[outer].mean(), heights[np.isin(tags, (B, SECOND_B))].max()
        inward = INWARD * (cation + radii[(tags == X) & ~terminal].mean())
        height = plane + np.sqrt(max(inward**2 - bond**2, (SHALLOWEST * bond) ** 2))
        # The terminal anions of two slabs must not overlap either. They are √2 bonds apart in the plane.
        apart = np.sqrt(max(4 * radii[terminal].mean() ** 2 - 2 * bond**2, 0))
        wanted = top + max(height + OUTWARD * (cation + radii[terminal].mean()), top + apart)
    sites.positions[outer, 2] += (face * (height - heights))[outer]
    spread(sites, period, wanted - period)
    sites.info["period"] = wanted
