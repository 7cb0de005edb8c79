"""Each element's valence orbitals: the lowest states of each l that its own functions give in the crystal."""

import math

import numpy as np
import scipy.linalg
from ase.data import atomic_numbers
from torch import Tensor

from deltaks.engine.basis.species import Species
from deltaks.engine.system import System

WITH_EMPTY_D = "K", "Ca", "Rb", "Sr", "Cs", "Ba"


def shell_counts(species: Species) -> list[int]:
    """Of s, p, d and f: the shells that hold electrons, and the empty ones that bond."""
    counts = [math.ceil(n / (4 * l + 2)) for l, n in enumerate([*species.electrons, 0, 0, 0][:4])]
    counts[0] = max(counts[0], 1) + (species.symbol == "Pd")
    counts[1] = max(counts[1], atomic_numbers[species.symbol] > 2)
    counts[2] = max(counts[2], species.symbol in WITH_EMPTY_D)
    counts[3] = max(counts[3], species.symbol == "La")
    return counts


def valence_orbitals(system: System, hamiltonian: Tensor) -> np.ndarray:
    """(species, slot, slot). The n-th orbital of each l has the column of the n-th function."""
    crystal, shells, on_site = system.crystal, system.shells, system.geometry.tensor(system.pairs.on_site)
    levels = hamiltonian.reshape(-1, *hamiltonian.shape[-3:])[:, on_site].mean(0).cpu().numpy()
    overlaps, orbitals = (
        system.overlap[on_site].cpu().numpy(),
        np.zeros((len(crystal.species), *levels.shape[1:])),
    )
    for kind, species in enumerate(crystal.species):
        for l, wanted in enumerate(shell_counts(species)):
            functions, width = sum(f.l == l for f in species.basis), 2 * l + 1
            if count := min(wanted, functions):
                own = slice(start := shells.slot(l, 0), start + functions * width)
                blocks = (m[crystal.kinds == kind][:, own, own].mean(0) for m in (levels, overlaps))
                h, s = (
                    np.einsum("ambm", b.reshape(functions, width, functions, width)) / width for b in blocks
                )
                lowest = scipy.linalg.eigh(h, s)[1][:, :count]
                orbitals[kind, own, start : start + count * width] = np.kron(lowest, np.eye(width))
    return orbitals
