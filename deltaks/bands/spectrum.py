"""The bands of a solved calculation, with or without spin-orbit coupling. In atomic units."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from deltaks.bands.edges import EdgeBands, Edges, find_edges
from deltaks.bands.masses import Mass, effective_mass
from deltaks.bands.spinors import SpinorBands
from deltaks.engine.scf.filling import fermi_dirac
from deltaks.engine.scf.loop import SMALLEST_GAP, Solution
from deltaks.engine.system import System
from deltaks.terms.spin_orbit import spin_orbit_tiles

WINDOW = 0.22  # 6 eV: band structures and densities of states reach this far above the lowest empty band
MARGIN = 0.04  # for what a band may dip between the SCF's k-points
SPARE = 12  # bands among which a gap is sought


class Spectrum:
    """k-points are fractions of the user's reciprocal cell."""

    spins = 1

    def __init__(self, system: System, solution: Solution, occupied_shift: float, smearing: float) -> None:
        self.system, self.hamiltonian, self.scf_bands = system, solution.hamiltonian, solution.bands
        self.occupied_shift, self.smearing = occupied_shift, smearing
        self.filled = self.spins * system.crystal.occupied
        bottoms = self.scf_bands.amin(0)
        # How many bands it takes to fill the window.
        self.count = self.spins * int((bottoms < bottoms[system.crystal.occupied] + WINDOW + MARGIN).sum())

    @cached_property
    def solver(self) -> EdgeBands:
        return EdgeBands(self.system, self.hamiltonian)

    def shifted(self, levels: np.ndarray) -> np.ndarray:
        """The Hamiltonian's eigenvalues (k, band) as band energies."""
        return levels + self.occupied_shift * (np.arange(levels.shape[1]) < self.filled)

    def energies(self, kpoints: np.ndarray, precise: bool = True) -> np.ndarray:
        """(k, band). Single precision is good to about 0.1 meV."""
        levels = self.solver.energies(self.system.crystal.to_engine(kpoints), precise)
        return self.shifted(levels.double().cpu().numpy())

    @cached_property
    def mesh_energies(self) -> np.ndarray:
        """At the SCF's irreducible k-points."""
        return self.shifted(self.scf_bands.cpu().numpy())

    def _known(self) -> tuple[np.ndarray, Tensor]:
        """Further points from which the search for the edges may start, with their bands."""
        return self.system.kpoints, self.scf_bands

    @cached_property
    def extrema(self) -> Edges:
        """Of the Hamiltonian's eigenvalues, at the engine's k-points, whether or not they leave a gap."""
        return find_edges(self.solver, *self._known())

    @cached_property
    def edges(self) -> Edges | None:
        """None for a metal."""
        if self.system.crystal.electrons % 2 or (found := self.extrema).gap < SMALLEST_GAP:
            return None
        shift, to_user = self.occupied_shift, self.system.crystal.to_user
        parts = zip((found.valence, found.conduction, found.direct), (shift, 0, -shift), strict=True)
        return Edges(*(replace(e, energy=e.energy + s, kpoint=to_user(e.kpoint)) for e, s in parts))

    @cached_property
    def masses(self) -> tuple[Mass, Mass]:
        """Of holes and of electrons, if there is a gap."""
        top, bottom = self.extrema.valence.kpoint, self.extrema.conduction.kpoint
        holes = effective_mass(self._smooth_near(top), top, hole=True)
        return holes, effective_mass(self._smooth_near(bottom), bottom, hole=False)

    def _smooth_near(self, kpoint: np.ndarray) -> EdgeBands:
        return self.solver

    @cached_property
    def _smeared(self) -> tuple[np.ndarray, float]:
        system = self.system
        weights = system.weights / self.spins
        return fermi_dirac(self.mesh_energies, weights, system.crystal.electrons, self.smearing)

    @property
    def fermi_level(self) -> float:
        """Without smearing, the middle of the fundamental gap."""
        if self.smearing:
            return self._smeared[1]
        return (self.extrema.valence.energy + self.occupied_shift + self.extrema.conduction.energy) / 2

    @cached_property
    def occupations(self) -> np.ndarray:
        """Of `mesh_energies`, from 0 to 1."""
        lowest = self._smeared[0] if self.smearing else np.ones((len(self.system.kpoints), self.filled))
        return np.pad(lowest, ((0, 0), (0, self.mesh_energies.shape[1] - lowest.shape[1])))


class SpinorSpectrum(Spectrum):
    """With spin-orbit coupling added to the converged scalar Hamiltonian. Each band holds one electron."""

    spins = 2

    @cached_property
    def solver(self) -> SpinorBands:
        return SpinorBands(self.system, self.hamiltonian, spin_orbit_tiles(self.system), self.count // 2)

    @cached_property
    def mesh_energies(self) -> np.ndarray:
        return self.shifted(self.solver.energies(self.system.kpoints, precise=False).cpu().numpy())

    def _known(self) -> tuple[np.ndarray, Tensor]:
        top = self.system.crystal.occupied - 1
        best = [int(self.scf_bands[:, top].argmax()), int(self.scf_bands[:, top + 1].argmin())]
        kpoints = self.system.kpoints[np.unique(best)]
        return kpoints, self.solver.energies(kpoints, precise=False)

    def _smooth_near(self, kpoint: np.ndarray) -> SpinorBands:
        """Cut off in a gap: where a kept band crosses one left out, a curvature would see the kink."""
        levels, kept = EdgeBands(self.system, self.hamiltonian).energies(kpoint[None])[0], self.solver.kept
        if len(spacings := levels[kept - 1 : kept + SPARE].diff()):
            kept += int(spacings.argmax())
        return SpinorBands(self.system, self.hamiltonian, self.solver.coupling, kept)
