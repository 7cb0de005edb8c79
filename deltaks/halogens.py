"""Bonds between two halogens, which a model's domain does not tell from those to a 4+ metal."""

import numpy as np
from ase.data import covalent_radii
from ase.units import Bohr

from deltaks.engine.geometry import Geometry, Images

HALOGENS = 9, 17, 35, 53
STRETCH = 1.1  # of the covalent radii


def halogen_bond(geometry: Geometry, numbers: np.ndarray) -> tuple[int, int] | None:
    """The atoms at the ends of one, if there is any."""
    if not len(own := np.flatnonzero(np.isin(numbers, HALOGENS))):
        return None
    radii = STRETCH * covalent_radii[numbers[own]] / Bohr
    halogens = Geometry(geometry.lattice, geometry.fractional[geometry.tensor(own)] % 1)
    images = Images.around(halogens, halogens.numpy()[1], 2 * radii.max())
    bonded = np.argwhere((images.distance < radii[:, None] + radii[images.atom])[:, 1:])
    return (own[bonded[0, 0]], own[images.atom[:, 1:][tuple(bonded[0])]]) if len(bonded) else None
