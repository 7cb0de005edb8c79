"""From a Hamiltonian to the density matrix of its filled states, P = 2 Σ f c c†, for each spin channel.

With smearing, f is Fermi and Dirac's, and the SCF minimises E − TS (Mermin, Phys. Rev. 137, A1441 (1965)).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import entr, expit
from torch import Tensor

from deltaks.engine.crystal import Crystal
from deltaks.engine.scf.eigensolver import CACHE_BYTES, Eigensolver

EMPTY = 1e-10  # a band that is nowhere fuller than this is left out
SHARPEST = 1e-6  # the width with which states are filled in order, and equal ones equally


@dataclass(frozen=True, eq=False)
class Filling:
    bands: Tensor  # (spin, k, band)
    occupations: np.ndarray  # (spin, k, lowest bands), from 0 to 1
    entropy_term: float  # temperature × entropy
    susceptibility: float  # dn/dμ: the density of states at the Fermi level, per volume
    density: Tensor
    weighted_density: Tensor | None  # by the band energies


def gap_of(bands: Tensor | np.ndarray, occupied: int) -> float:
    """For bands (k, band)."""
    return (bands[:, occupied].min() - bands[:, occupied - 1].max()).item()


def filled_bands(
    bands: Tensor, electrons: float, fixed_moment: float | None = None
) -> tuple[int, ...] | None:
    """How many of each spin's bands (spin, k, band) are filled. None if whole ones cannot be."""
    if len(bands) == 1 or fixed_moment is not None:
        counts = [(electrons + sign * (fixed_moment or 0)) / 2 for sign in (1, -1)[: len(bands)]]
    else:
        lowest = bands.mean(1).flatten().argsort()[: int(electrons)]
        counts = [up := int((lowest < bands.shape[2]).sum()), electrons - up]
    return tuple(map(round, counts)) if np.allclose(counts, np.round(counts), 0, 1e-9) else None


def gap_above(bands: Tensor, filled: Sequence[int] | None) -> float:
    """Between each spin's `filled` bands and its others, on these k-points. Negative where they overlap."""
    if filled is None:
        return -math.inf
    top = max(own[:, count - 1].max().item() for own, count in zip(bands, filled, strict=True) if count)
    return min(own[:, count].min().item() for own, count in zip(bands, filled, strict=True)) - top


def fermi_dirac(
    bands: np.ndarray, weights: np.ndarray, electrons: float, width: float
) -> tuple[np.ndarray, float]:
    """Occupations (spin, k, band) and the Fermi level. A lone channel's bands hold two electrons each."""
    low, high = bands.min() - 1, bands.max() + 1
    for _ in range(64):
        level = (low + high) / 2
        occupations = expit((level - bands) / width)
        low, high = (level, high) if 2 * occupations.sum(2).mean(0) @ weights < electrons else (low, level)
    return occupations, float(level)


def _occupations(crystal: Crystal, levels: np.ndarray, weights: np.ndarray, width: float) -> np.ndarray:
    if (moment := crystal.state.fixed_moment) is None:
        occupations = fermi_dirac(levels, weights, crystal.electrons, width)[0]
    else:
        counts = zip(levels, (crystal.electrons + moment, crystal.electrons - moment), strict=True)
        occupations = np.vstack([fermi_dirac(own[None], weights, count, width)[0] for own, count in counts])
    return occupations[..., occupations.max((0, 1)) > EMPTY]


def fill(
    solver: Eigensolver,
    weights: np.ndarray,
    hamiltonian: Tensor,
    smearing: float = 0.0,
    weighted: bool = False,
) -> Filling:
    """In a closed shell without `smearing`, the same number of bands is filled at each k-point."""
    system, crystal, spins = solver.system, solver.system.crystal, len(hamiltonian)
    energies, kept = hamiltonian.new_empty(spins, len(weights), solver.size), None
    occupations = np.ones((1, len(weights), crystal.occupied))
    if smearing or not crystal.is_closed_shell:
        if 2 * energies.nbytes * solver.size < CACHE_BYTES:  # then one diagonalisation does
            kept = [list(solver.states(own)) for own in hamiltonian]
            for levels, states in zip(energies, kept, strict=True):
                for batch, _, values, _ in states:
                    levels[batch] = values
        else:
            energies = torch.stack([solver.energies(own) for own in hamiltonian])
        occupations = _occupations(crystal, energies.double().cpu().numpy(), weights, smearing or SHARPEST)
    entropy = (entr(occupations) + entr(1 - occupations)).sum(2).mean(0) @ weights
    shares = system.geometry.tensor(2 * weights[:, None] * occupations).to(hamiltonian.dtype)
    count, densities = occupations.shape[2], []
    for spin, own in enumerate(hamiltonian):
        sums = [system.bloch.zeros(hamiltonian) for _ in range(1 + weighted)]
        for batch, phases, values, orbitals in kept[spin] if kept else solver.states(own, count):
            energies[spin, batch], orbitals = values, orbitals[..., :count]
            filled = orbitals * shares[spin, batch, None]
            system.bloch.accumulate(sums[0], filled @ orbitals.mH, phases)
            if weighted:
                system.bloch.accumulate(sums[1], filled * values[:, None, :count] @ orbitals.mH, phases)
        densities.append([system.symmetrise.tiles(system.bloch.ungroup(part)) for part in sums])
    density, *others = map(torch.stack, zip(*densities, strict=True))
    entropy_term, partly = 2 * smearing * float(entropy), (occupations * (1 - occupations)).sum(2).mean(0)
    susceptibility = 2 * float(partly @ weights) / (smearing or math.inf) / system.geometry.volume.item()
    return Filling(
        energies.double(), occupations, entropy_term, susceptibility, density, others[0] if weighted else None
    )
