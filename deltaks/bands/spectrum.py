"""The bands of a solved calculation, with or without spin-orbit coupling. In atomic units."""

import math
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor

from deltaks.bands.edges import EdgeBands, Edges, Extremum, find_edges
from deltaks.bands.masses import Mass, effective_mass
from deltaks.bands.spinors import SpinorBands
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.filling import SHARPEST, fermi_dirac, filled_bands, gap_above
from deltaks.engine.scf.loop import SMALLEST_GAP, Solution
from deltaks.engine.system import System
from deltaks.terms.spin_orbit import spin_orbit_tiles

WINDOW = 0.22  # 6 eV: band structures and densities of states reach this far above the lowest empty band
MARGIN = 0.04  # for what a band may dip between the SCF's k-points
SHARP_EDGES = 20  # smearing widths in a gap, past which the electron count no longer fixes the Fermi level
SPARE = 12  # bands among which a gap is sought


class Spectrum:
    """k-points are fractions of the user's reciprocal cell. With spin, there are two channels of bands."""

    spins = 1  # components of a state

    def __init__(self, system: System, solution: Solution, occupied_shift: float, smearing: float) -> None:
        self.system, self.hamiltonian, self.scf_bands = system, solution.hamiltonian, solution.bands
        self.occupied_shift, self.smearing, crystal = occupied_shift, smearing, system.crystal
        # The filled bands of each spin without spin-orbit coupling, if they are whole.
        self.whole = filled_bands(self.scf_bands, crystal.electrons, crystal.state.fixed_moment)
        self._counts = self.whole or (crystal.occupied,) * len(self.scf_bands)
        bottoms = self.scf_bands.amin(1)
        top = min(own[n].item() for own, n in zip(bottoms, self._counts, strict=True)) + WINDOW + MARGIN
        # How many bands of a channel it takes to fill the window.
        self.count = self.spins * max(int((bottoms < top).sum(1).max()), max(self._counts) + 1)

    @property
    def filled(self) -> tuple[int, ...]:
        """The number of filled bands in each channel."""
        return self._counts

    @property
    def capacity(self) -> int:
        """The electrons that a band holds."""
        return 2 // (self.spins * len(self.filled))

    @cached_property
    def solvers(self) -> list[EdgeBands]:
        return [EdgeBands(self.system, *own) for own in zip(self.hamiltonian, self.filled, strict=True)]

    def shifted(self, levels: np.ndarray, channel: int = 0) -> np.ndarray:
        """The Hamiltonian's eigenvalues (k, band) as band energies."""
        return levels + self.occupied_shift * (np.arange(levels.shape[1]) < self.filled[channel])

    def energies(self, kpoints: np.ndarray, precise: bool = True, channel: int = 0) -> np.ndarray:
        """(k, band). Single precision is good to about 0.1 meV."""
        levels = self.solvers[channel].energies(self.system.crystal.to_engine(kpoints), precise)
        return self.shifted(levels.double().cpu().numpy(), channel)

    def all_energies(self, kpoints: np.ndarray, precise: bool = True) -> np.ndarray:
        """(channel, k, band)."""
        return np.array([self.energies(kpoints, precise, channel) for channel in range(len(self.filled))])

    @cached_property
    def _mesh_levels(self) -> np.ndarray:
        return self.scf_bands.cpu().numpy()

    @cached_property
    def mesh_energies(self) -> np.ndarray:
        """(channel, k, band), at the SCF's irreducible k-points."""
        return self._mesh_levels + self.occupied_shift * self.occupations

    def _known(self, channel: int) -> tuple[np.ndarray, Tensor]:
        """Further points from which the search for the edges may start, with their bands."""
        return self.system.kpoints, self.scf_bands[channel]

    def _extrema_of(self, channel: int) -> Edges:
        if self.filled[channel]:
            return find_edges(self.solvers[channel], *self._known(channel))
        lowest, points = self.scf_bands[channel, :, 0], self.system.kpoints  # of a lone electron's other spin
        bottom = Extremum(lowest.min().item(), points[int(lowest.argmin())])
        return Edges(replace(bottom, energy=-math.inf), bottom, replace(bottom, energy=math.inf))

    @cached_property
    def extrema(self) -> Edges:
        """Of the Hamiltonian's eigenvalues, at the engine's k-points, whether or not they leave a gap."""
        found = [self._extrema_of(channel) for channel in range(len(self.filled))]
        return Edges(
            max((replace(e.valence, channel=n) for n, e in enumerate(found)), key=attrgetter("energy")),
            min((replace(e.conduction, channel=n) for n, e in enumerate(found)), key=attrgetter("energy")),
            min((replace(e.direct, channel=n) for n, e in enumerate(found)), key=attrgetter("energy")),
        )

    def _is_plainly_a_metal(self) -> bool:
        return gap_above(self.scf_bands, self.whole) < SMALLEST_GAP

    @cached_property
    def edges(self) -> Edges | None:
        """None for a metal. The direct gap is between states of one spin."""
        if self._is_plainly_a_metal() or (found := self.extrema).gap < SMALLEST_GAP:
            return None
        shift, to_user = self.occupied_shift, self.system.crystal.to_user
        parts = zip((found.valence, found.conduction, found.direct), (shift, 0, -shift), strict=True)
        return Edges(*(replace(e, energy=e.energy + s, kpoint=to_user(e.kpoint)) for e, s in parts))

    @cached_property
    def masses(self) -> tuple[Mass, Mass]:
        """Of holes and of electrons, if there is a gap."""
        top, bottom = self.extrema.valence, self.extrema.conduction
        holes = effective_mass(self._smooth_near(top), top.kpoint, hole=True)
        return holes, effective_mass(self._smooth_near(bottom), bottom.kpoint, hole=False)

    def _smooth_near(self, edge: Extremum) -> EdgeBands:
        return self.solvers[edge.channel]

    @cached_property
    def _smeared(self) -> tuple[np.ndarray, float]:
        system = self.system
        weights = system.weights / self.spins
        return fermi_dirac(self._mesh_levels, weights, system.crystal.electrons, self.smearing or SHARPEST)

    @property
    def fermi_level(self) -> float:
        """The middle of the fundamental gap, unless smearing fills states across it."""
        if not (self.edges and self.edges.gap > SHARP_EDGES * self.smearing):
            return self._smeared[1] + self.occupied_shift / 2
        return (self.extrema.valence.energy + self.occupied_shift + self.extrema.conduction.energy) / 2

    @cached_property
    def occupations(self) -> np.ndarray:
        """Of `mesh_energies`, from 0 to 1."""
        if self.smearing or self._is_plainly_a_metal():
            return self._smeared[0]
        bands = np.arange(self._mesh_levels.shape[2])
        return np.ones_like(self._mesh_levels) * (bands < np.array(self.filled)[:, None, None])


class SpinorSpectrum(Spectrum):
    """With spin-orbit coupling added to the converged scalar Hamiltonian. Each band holds one electron."""

    spins = 2

    @property
    def filled(self) -> tuple[int, ...]:
        return (int(self.system.crystal.electrons),)

    @cached_property
    def _coupling(self) -> Tensor:
        return spin_orbit_tiles(self.system)

    @cached_property
    def solvers(self) -> list[EdgeBands]:
        return [SpinorBands(self.system, self.hamiltonian, self._coupling, self.count // 2)]

    @cached_property
    def _mesh_levels(self) -> np.ndarray:
        return self.solvers[0].energies(self.system.kpoints, precise=False).cpu().numpy()[None]

    def _is_plainly_a_metal(self) -> bool:
        """The coupling may open a gap."""
        return self.whole is None

    def _known(self, channel: int) -> tuple[np.ndarray, Tensor]:
        best = [
            int(k)
            for bands, count in zip(self.scf_bands, self._counts, strict=True)
            for k in (bands[:, count - 1].argmax(), bands[:, count].argmin())
        ]
        kpoints = self.system.kpoints[np.unique(best)]
        return kpoints, self.solvers[0].energies(kpoints, precise=False)

    def _smooth_near(self, edge: Extremum) -> SpinorBands:
        """Cut off in a gap: where a kept band crosses one left out, a curvature would see the kink."""
        solver, kept = Eigensolver(self.system, edge.kpoint[None]), self.count // 2
        levels = torch.cat([solver.energies(channel) for channel in self.hamiltonian])
        if len(spacings := levels[:, kept - 1 : kept + SPARE].diff().amin(0)):
            kept += int(spacings.argmax())
        return SpinorBands(self.system, self.hamiltonian, self._coupling, kept)
