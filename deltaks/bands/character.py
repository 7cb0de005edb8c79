"""The share of each atom's s, p, d … orbitals in each band, |S^½ c|².

Löwdin, J. Chem. Phys. 18, 365 (1950).
"""

import numpy as np
import torch

from deltaks.bands.edges import EdgeBands
from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.lattice.symmetry import Symmetriser


def characters(bands: EdgeBands, shape: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the lowest `count` bands at the irreducible points of a Γ-centred mesh.

    Returns energies (k, band), shares (k, band, atom, harmonic) averaged over each point's star, and the
    irreducible point of each point of the mesh.
    """
    system, mesh = bands.system, gamma_centred(shape)
    shells, bloch, tensor, atoms = system.shells, system.bloch, system.geometry.tensor, len(system.crystal)
    used, irreducible, own = system.operations.reduce(mesh)
    symmetry, kpoints = Symmetriser(used, system.crystal, system.pairs), mesh[irreducible]
    turns = [None] if symmetry.trivial else list(symmetry.matrices.float())
    harmonics = tensor(np.eye(len(shells.counts) ** 2, dtype=np.float32)[shells.harmonic_of])
    overlap = bloch.group(system.overlap.float())
    energies = np.empty((len(kpoints), count))
    shares = np.zeros((len(kpoints), count, atoms, harmonics.shape[1]), np.float32)
    for batch, levels, orbitals in bands.states(kpoints, False, count):
        energies[batch] = levels.cpu().numpy()
        norms, vectors = torch.linalg.eigh(bloch.matrices(overlap, bloch.phases(kpoints[batch]).float()))
        root = (vectors * norms.clamp(min=0).sqrt()[:, None] @ vectors.mH).to(orbitals.dtype)
        padded = orbitals.new_zeros(len(batch), bands.spins * count, atoms * shells.size)
        padded[..., tensor(system.crystal.slots)] = (root @ orbitals.flatten(2)).mT
        parts = torch.stack([padded.real, padded.imag]) if padded.is_complex() else padded[None]
        parts = parts.view(-1, len(batch), bands.spins, count, atoms, shells.size)
        for turn, images in zip(turns, symmetry.atoms, strict=True):
            weights = (parts if turn is None else parts @ turn).square().sum((0, 2)) @ harmonics
            shares[batch] += weights.cpu().numpy()[:, :, images] / len(turns)
    return energies, shares, own
