"""From a Hamiltonian to the density matrix of its filled states, P = 2 Σ f c c†.

With smearing, f is Fermi and Dirac's, and the SCF minimises E − TS (Mermin, Phys. Rev. 137, A1441 (1965)).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit
from torch import Tensor

from deltaks.engine.scf.eigensolver import Eigensolver

EMPTY = 1e-10  # a band that is nowhere fuller than this is left out


@dataclass(frozen=True, eq=False)
class Filling:
    bands: Tensor  # (k, band)
    occupations: np.ndarray  # (k, lowest bands), from 0 to 1
    fermi_level: float | None  # only with smearing
    entropy_term: float  # temperature × entropy
    density: Tensor
    weighted_density: Tensor | None  # by the band energies


def fermi_dirac(
    bands: np.ndarray, weights: np.ndarray, electrons: float, width: float
) -> tuple[np.ndarray, float]:
    """Occupations (k, band) and the Fermi level."""
    low, high = bands.min() - 1, bands.max() + 1
    for _ in range(64):
        level = (low + high) / 2
        occupations = expit((level - bands) / width)
        low, high = (level, high) if 2 * weights @ occupations.sum(1) < electrons else (low, level)
    return occupations[:, occupations.max(0) > EMPTY], float(level)


def fill(
    solver: Eigensolver,
    weights: np.ndarray,
    hamiltonian: Tensor,
    smearing: float = 0.0,
    weighted: bool = False,
) -> Filling:
    """Without `smearing`, the same number of bands is filled at each k-point."""
    system, level = solver.system, None
    occupations = np.ones((len(weights), system.crystal.occupied))
    if smearing:
        levels = solver.energies(hamiltonian).double().cpu().numpy()
        occupations, level = fermi_dirac(levels, weights, system.crystal.electrons, smearing)
    entropy_term = 2 * smearing * float(weights @ (entr(occupations) + entr(1 - occupations)).sum(1))
    shares = system.geometry.tensor(2 * weights[:, None] * occupations).to(hamiltonian.dtype)
    energies, count = hamiltonian.new_empty(len(weights), solver.size), occupations.shape[1]
    shape = *system.bloch.members.shape, system.shells.size**2
    sums = [hamiltonian.new_zeros(shape) for _ in range(1 + weighted)]
    for batch, phases, values, orbitals in solver.states(hamiltonian, count):
        energies[batch] = values
        filled = orbitals * shares[batch, None]
        system.bloch.accumulate(sums[0], filled @ orbitals.mH, phases)
        if weighted:
            system.bloch.accumulate(sums[1], filled * values[:, None, :count] @ orbitals.mH, phases)
    density, *others = (system.symmetrise.tiles(system.bloch.ungroup(part)) for part in sums)
    return Filling(
        energies.double(), occupations, level, entropy_term, density, others[0] if weighted else None
    )
