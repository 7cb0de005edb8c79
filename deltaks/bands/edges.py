"""The band edges, wherever in the Brillouin zone they lie."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import minimum_filter
from torch import Tensor

from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.system import System

SPACING = 0.13  # of the mesh that supplies the starting points, in 1/bohr
WINDOW, STARTS = 0.012, 4  # its local extrema this close to the best one are followed, up to this many
TOLERANCE = 2e-6
STEPS = 25


@dataclass(frozen=True, eq=False)
class Extremum:
    energy: float
    kpoint: np.ndarray
    channel: int = 0  # 1 for the second spin


@dataclass(frozen=True)
class Edges:
    valence: Extremum
    conduction: Extremum
    direct: Extremum

    @property
    def gap(self) -> float:
        return self.conduction.energy - self.valence.energy


Expansion = tuple[np.ndarray, np.ndarray, np.ndarray]


class EdgeBands:
    """The highest filled and lowest empty band, with their slopes and curvatures from perturbation theory."""

    spins = 1  # components of an orbital
    precise = True  # whether the search for the edges is in double precision

    def __init__(self, system: System, hamiltonian: Tensor, filled: int) -> None:
        self.system, self.hamiltonian = system, hamiltonian
        self.lattice = system.geometry.numpy()[0]
        self.filled = filled
        self.known: dict[bytes, Expansion] = {}

    def energies(self, kpoints: np.ndarray, precise: bool = True) -> Tensor:
        """(k, band)."""
        hamiltonian = self.hamiltonian if precise else self.hamiltonian.float()
        return Eigensolver(self.system, kpoints).energies(hamiltonian)

    def states(
        self, kpoints: np.ndarray, precise: bool = True, count: int | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """Batches of k-point indices, the lowest energies and their orbitals (k, function, spin, band)."""
        hamiltonian = self.hamiltonian if precise else self.hamiltonian.float()
        for batch, _, energies, orbitals in Eigensolver(self.system, kpoints).states(hamiltonian, count):
            yield batch, energies[:, :count], orbitals[:, :, None]

    def applied(self, energy: Tensor, far: Tensor) -> Tensor:
        """Each tile of H − energy · S times the state at its far atom, as (pair, slot, spin)."""
        tiles = (self.hamiltonian - energy * self.system.overlap)[:-1]
        return torch.view_as_complex((tiles @ torch.view_as_real(far).flatten(2)).unflatten(2, (-1, 2)))

    def at(self, kpoint: np.ndarray) -> Expansion:
        """Energies (2), and their derivatives (2, 3) and (2, 3, 3) in Cartesian k."""
        if (key := kpoint.tobytes()) not in self.known:
            _, energies, orbitals = next(self.states(kpoint[None], self.precise))
            top, energies, orbitals = self.filled - 1, energies.double(), orbitals.to(torch.complex128)
            bands = [self._expand(kpoint, energies[0], orbitals[0], n) for n in (top, top + 1)]
            value, slope, curvature = (torch.stack(part).cpu().numpy() for part in zip(*bands, strict=True))
            self.known[key] = value, slope, curvature
        return self.known[key]

    def _expand(self, kpoint: np.ndarray, energies: Tensor, orbitals: Tensor, n: int) -> tuple[Tensor, ...]:
        system, pairs, tensor = self.system, self.system.pairs, self.system.geometry.tensor
        slots, first, cells = (
            tensor(system.crystal.slots),
            tensor(pairs.first),
            tensor(pairs.shift @ self.lattice),
        )
        state = orbitals.new_zeros(pairs.atoms, system.shells.size, self.spins)
        state.view(-1, self.spins)[slots] = orbitals[..., n]
        phases = tensor(np.exp(2j * math.pi * pairs.shift @ kpoint))
        applied = self.applied(energies[n], state[tensor(pairs.second)] * phases[:, None, None])
        moved = state.new_zeros(*state.shape, 3).index_add_(
            0, first, 1j * applied[..., None] * cells[:, None, None]
        )
        couplings = orbitals.flatten(0, 1).mH @ moved.flatten(0, 1)[slots].flatten(0, 1)
        distances = energies[n] - energies
        inverse = torch.where(distances.abs() > 1e-6, 1 / distances, 0)
        curvature = 2 * (couplings.mH * inverse @ couplings).real
        curvature -= cells.T * (state[first].conj() * applied).real.sum((1, 2)) @ cells
        return energies[n], couplings[n].real, curvature

    def descend(self, signs: np.ndarray, kpoint: np.ndarray) -> Extremum:
        """Minimises signs · energies by Newton steps in a trust region, which also leave saddle points."""
        radius = SPACING / 2
        for _ in range(STEPS):
            value, slope, curvature = (np.tensordot(signs, part, 1) for part in self.at(kpoint))
            stiffness, axes = np.linalg.eigh(curvature)
            pull = -slope @ axes
            step = np.where(stiffness > 0, pull / stiffness.clip(min=1e-9), np.copysign(radius, pull))
            step = step.clip(-radius, radius)
            if pull @ step - stiffness @ step**2 / 2 < TOLERANCE:
                break
            trial = kpoint + self.lattice @ (axes @ step) / (2 * math.pi)
            if signs @ self.at(trial)[0] < value:
                kpoint = trial
            else:
                radius = np.abs(step).max() / 3
        return Extremum(float(signs @ self.at(kpoint)[0]), kpoint)


def find_edges(edge_bands: EdgeBands, kpoints: np.ndarray, bands: Tensor) -> Edges:
    """`bands` are known already, at `kpoints`."""
    system = edge_bands.system
    lengths = system.geometry.reciprocal.norm(dim=1).cpu().numpy()
    shape = 2 * np.ceil(lengths / SPACING / 2).astype(int)  # even, so that it holds the zone's corners
    mesh, top = gamma_centred(shape), edge_bands.filled - 1
    _, irreducible, own = system.operations.reduce(mesh)
    coarse = edge_bands.energies(mesh[irreducible], precise=False)[:, top : top + 2].cpu().numpy()
    solved, found = bands[:, top : top + 2].cpu().numpy(), []
    for signs in np.array([[-1, 0], [0, 1], [-1, 1]]):
        values = coarse @ signs
        landscape = values[own].reshape(shape)
        minima = np.unique(own[(landscape == minimum_filter(landscape, 3, mode="wrap")).ravel()])
        minima = minima[np.argsort(values[minima])][:STARTS]
        starts = list(mesh[irreducible[minima[values[minima] < values.min() + WINDOW]]])
        if (solved @ signs).min() < values.min() - 1e-5:
            starts.append(kpoints[(solved @ signs).argmin()])
        found.append(min((edge_bands.descend(signs, start) for start in starts), key=lambda e: e.energy))
    valence, conduction, direct = found
    return Edges(Extremum(-valence.energy, valence.kpoint), conduction, direct)
