"""The basis functions' Bloch sums as plane waves."""

from collections.abc import Iterator

import numpy as np

from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.geometry import integer_box

CHUNK = 4_000_000  # functions × waves at a time


def waves_within(lattice: np.ndarray, kpoint: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """The integers n, and the vectors k + n · reciprocal lattice, up to a kinetic energy."""
    extent = np.sqrt(2 * cutoff) * np.linalg.norm(lattice, axis=1) / (2 * np.pi)
    indices = integer_box(np.ceil(extent).astype(int) + 1) - np.rint(kpoint).astype(int)
    vectors = (indices + kpoint) @ (2 * np.pi * np.linalg.inv(lattice).T)
    kept = (vectors**2).sum(1) < 2 * cutoff
    return indices[kept], vectors[kept]


def plane_wave_coefficients(
    crystal: Crystal, orbitals: np.ndarray, vectors: np.ndarray
) -> Iterator[np.ndarray]:
    """(state, wave) for some of the `vectors` k + G at a time, from orbitals (function, state) at that k.

    Their squares add up to 1 over all waves.
    """
    lattice, fractional = crystal.geometry.numpy()
    atoms, slots = np.divmod(crystal.slots, crystal.shells.size)
    orbitals = (orbitals.T / np.sqrt(crystal.geometry.volume.item())).astype(np.complex64)
    for some in np.array_split(vectors, 1 + len(vectors) * len(slots) // CHUNK):
        transforms = np.array([crystal.shells.transforms(kind, some) for kind in range(len(crystal.species))])
        phases = np.exp(-1j * fractional @ lattice @ some.T).astype(np.complex64)
        yield orbitals @ (transforms[crystal.kinds[atoms], slots] * phases[atoms])
