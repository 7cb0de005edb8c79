"""The share of each atom's valence orbitals in each band.

The orbitals are made orthogonal as Löwdin did, J. Chem. Phys. 18, 365 (1950). What a state has outside them
is shared out in proportion, so its shares add up to one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from ase import Atoms
from torch import Tensor

from deltaks.bands.edges import EdgeBands
from deltaks.bands.valence import valence_orbitals
from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.lattice.symmetry import Operations, Symmetriser
from deltaks.errors import InputError

LETTERS = "spdf"
EDGE, NEAR = 0.5, 4.0  # eV that a band edge reaches, and the states near it
DEPENDENT = 1e-5  # a combination of valence orbitals with a smaller norm² is left out


def _amplitudes(
    bands: EdgeBands, kpoints: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Batches of k-points, energies, and real amplitudes (part, k, spin, band, atom, slot)."""
    system, crystal, tensor = bands.system, bands.system.crystal, bands.system.geometry.tensor
    own = valence_orbitals(system, bands.hamiltonian)[crystal.kinds]
    columns = np.flatnonzero(own.any(1))
    valence = torch.block_diag(*tensor(own).float())[tensor(crystal.slots)][:, tensor(columns)]
    overlap = system.bloch.group(system.overlap.float())
    for batch, levels, orbitals in bands.states(kpoints, False, count):
        matrices = system.bloch.matrices(overlap, system.bloch.phases(kpoints[batch]).float())
        dual = valence.T.to(matrices.dtype) @ matrices
        norms, vectors = torch.linalg.eigh(dual @ valence.to(dual.dtype))
        root = vectors * torch.where(norms > DEPENDENT, norms.abs().rsqrt(), 0)[:, None] @ vectors.mH
        padded = orbitals.new_zeros(len(batch), bands.spins * count, own[..., 0].size)
        padded[..., tensor(columns)] = ((root @ dual).to(orbitals.dtype) @ orbitals.flatten(2)).mT
        parts = torch.stack([padded.real, padded.imag]) if padded.is_complex() else padded[None]
        yield batch, levels, parts.view(-1, len(batch), bands.spins, count, *own.shape[:2])


def characters_at(
    bands: EdgeBands, kpoints: np.ndarray, count: int, operations: Operations | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Energies (k, band), and shares (k, band, atom, harmonic) averaged over any `operations`."""
    system, shells = bands.system, bands.system.shells
    symmetry = Symmetriser(operations or Operations.identity(), system.crystal, system.pairs)
    turns = [None] if symmetry.trivial else list(symmetry.matrices.float())
    harmonics = system.geometry.tensor(np.eye(len(shells.counts) ** 2, dtype=np.float32)[shells.harmonic_of])
    energies = np.empty((len(kpoints), count))
    shares = np.zeros((len(kpoints), count, len(system.crystal), harmonics.shape[1]), np.float32)
    for batch, levels, parts in _amplitudes(bands, kpoints, count):
        energies[batch] = levels.cpu().numpy()
        for turn, images in zip(turns, symmetry.atoms, strict=True):
            weights = (parts if turn is None else parts @ turn).square().sum((0, 2)) @ harmonics
            shares[batch] += (
                weights.cpu().numpy()[:, :, images] + 1e-12 * weights.any((0, 1)).cpu().numpy()[images]
            )
    return energies, shares / shares.sum((2, 3), keepdims=True)


def characters(bands: EdgeBands, shape: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same at the irreducible points of a Γ-centred mesh, and which of those stands for each point."""
    mesh = gamma_centred(shape)
    used, irreducible, own = bands.system.operations.reduce(mesh)
    return *characters_at(bands, mesh[irreducible], count, used), own


def by_element(atoms: Atoms, shares: np.ndarray) -> dict[str, np.ndarray]:
    """From (…, atom, harmonic)."""
    return {symbol: shares[..., own, :].sum((-2, -1)) for symbol, own in atoms.symbols.indices().items()}


def by_orbital(atoms: Atoms, shares: np.ndarray) -> dict[str, np.ndarray]:
    """The same, with keys such as "Pb p"."""
    parts = {
        f"{symbol} {letter}": shares[..., own, l * l : (l + 1) ** 2].sum((-2, -1))
        for symbol, own in atoms.symbols.indices().items()
        for l, letter in enumerate(LETTERS)
    }
    return {name: part for name, part in parts.items() if part.any()}


def main_orbitals(parts: dict[str, np.ndarray], energies: np.ndarray, gap: float) -> list[str]:
    """First those that make up a band edge, then those with the most states near the gap.

    The `energies` are in eV from the valence band's top.
    """
    windows = (
        np.abs(energies) < EDGE,
        np.abs(energies - gap) < EDGE,
        np.abs(energies - gap / 2) < gap / 2 + NEAR,
    )
    states = np.array([[part[window].sum() for window in windows] for part in parts.values()]).reshape(-1, 3)
    valence, conduction, near = (states / states.sum(0).clip(min=1e-9)).T
    return [list(parts)[n] for n in np.argsort(-np.maximum(valence, conduction) - near / 10)]


def orbital_names(asked: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Elements or orbitals as people type them, such as "Pb-6p, br p", in the spelling of those `known`."""
    spelt = {name.replace(" ", "").lower(): name for name in known}
    words = [word for part in ([asked] if isinstance(asked, str) else asked) for word in part.split(",")]
    keys = {word.strip(): "".join(filter(str.isalpha, word)).lower() for word in words if word.strip()}
    if unknown := [word for word, key in keys.items() if key not in spelt]:
        raise InputError(f"this cell has no valence orbital '{unknown[0]}': choose from {', '.join(known)}")
    return list(dict.fromkeys(spelt[key] for key in keys.values()))
