"""A solved crystal's Hamiltonian in a basis too large for the engine's meshes, through plane waves."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.fft import fftn, ifftn
from scipy.linalg import block_diag

from deltaks.calculation import Calculation
from deltaks.engine.basis.radial import Gaussians, Shells
from deltaks.engine.grid.mesh import mesh_shape, resized
from deltaks.terms.density import DensityFunctionals

DECAY = 13.0  # the waves end where the square of the tightest Gaussian's transform has fallen by exp(−this)
MESH = 1.5  # the cutoff of the mesh for the potential, over that of the waves


def _on_waves(functions: Sequence[Gaussians], vectors: np.ndarray) -> np.ndarray:
    """(function × m, wave): the Fourier transforms of an atom's functions, which must be in order of l."""
    shells = Shells.tabulate([functions], 1e-5)
    return shells.transforms(0, vectors)[shells.radii[0, shells.radial_of] > 0]


def matrices(solved: Calculation, bases: Sequence[Sequence[Gaussians]], kpoint: np.ndarray) -> np.ndarray:
    """H and S at one k-point, with one of the `bases` for each species."""
    crystal, term = solved.crystal, solved.term(DensityFunctionals)
    (lattice, fractional), volume = crystal.geometry.numpy(), crystal.geometry.volume.item()
    cutoff = DECAY * max(max(function.exponents) for basis in bases for function in basis)
    shape = mesh_shape(lattice, MESH * cutoff)
    waves = resized(term.potentials(solved.solution.fields[term])[0] / volume, term.waves.shape, shape)
    potential = torch.fft.irfftn(waves, shape, norm="forward").float().numpy()
    indices = np.stack(np.meshgrid(*(np.fft.fftfreq(n) * n for n in shape), indexing="ij"), -1) + kpoint
    vectors = indices @ crystal.geometry.reciprocal.numpy()
    kinetic = (vectors**2).sum(-1) / 2
    kept = kinetic < cutoff
    phases = (np.exp(-2j * np.pi * fractional @ indices[kept].T) / np.sqrt(volume)).astype(np.complex64)

    def on_atoms(functions: Sequence[Sequence[Gaussians]]) -> np.ndarray:
        own = [_on_waves(each, vectors[kept]) for each in functions]
        return np.vstack([own[kind] * phase for kind, phase in zip(crystal.kinds, phases, strict=True)])

    basis, projectors = on_atoms(bases), on_atoms([species.projectors for species in crystal.species])
    applied, box = basis * kinetic[kept].astype(np.float32), np.zeros(shape, np.complex64)
    for function, row in zip(basis, applied, strict=True):
        box[kept] = function
        row += fftn(potential * ifftn(box))[kept]
    blocks = [
        np.kron(h, np.eye(2 * l + 1))
        for kind in crystal.kinds
        for l, h in enumerate(crystal.species[kind].couplings)
        if h
    ]
    basis = basis.conj()
    overlaps = basis @ projectors.T
    separable = overlaps @ block_diag(*blocks) @ overlaps.conj().T
    return np.array([basis @ applied.T + separable, basis @ basis.conj().T], np.complex64)
