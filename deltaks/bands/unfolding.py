"""A supercell's bands in the zone of a smaller cell (Popescu and Zunger, Phys. Rev. B 85, 085201 (2012)).

A state's weight at k is that of its plane waves k + g, where g belongs to the smaller cell. No atom has to be
matched to another, so alloys, vacancies, tilts and molecules need nothing more.
"""

import numpy as np

from deltaks.bands.edges import EdgeBands
from deltaks.engine.bloch_sums import plane_wave_coefficients, waves_within


def spectral_weights(
    bands: EdgeBands, lattice: np.ndarray, kpoints: np.ndarray, count: int, cutoff: float
) -> np.ndarray:
    """(k, band), at fractional `kpoints` of the smaller `lattice`, with waves up to a kinetic energy."""
    weights, own = (
        np.zeros((len(kpoints), count)),
        kpoints @ (bands.lattice @ np.linalg.inv(lattice)).round().T,
    )
    for batch, _, orbitals in bands.states(own, False, count):
        for k, states in zip(batch, orbitals.flatten(2).cpu().numpy(), strict=True):
            vectors = waves_within(lattice, kpoints[k], cutoff)[1]
            for part in plane_wave_coefficients(bands.system.crystal, states, vectors):
                weights[k] += (np.abs(part) ** 2).sum(1).reshape(bands.spins, count).sum(0)
    return weights
