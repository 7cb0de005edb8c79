"""Solves a Kohn-Sham problem. Every interface goes through `calculate` or `solve`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from deltaks.bands.edges import Edges
from deltaks.bands.spectrum import Spectrum, SpinorSpectrum
from deltaks.engine.electrons import MOST_CARRIERS
from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.filling import filled_bands, gap_above
from deltaks.engine.scf.forces import forces_and_stress
from deltaks.engine.scf.history import DensityHistory
from deltaks.engine.scf.loop import Solution, converge
from deltaks.engine.scf.mixing import Mixer
from deltaks.errors import InputError, NoGapError
from deltaks.problem import MeshCell, Options, Problem, set_up

SMALL_STRAIN = 0.04  # meshes are kept up to this strain
LARGEST_STRAIN = 0.3  # from a reference cell that the user holds the meshes of
SUSPECT_GAP = 0.02  # below this, the bands may cross between k-points, and the edges are searched for at once
ROUGH_TOLERANCE = 3e-4  # of the SCF that precedes the first use of an expensive term


def strain_between(first: np.ndarray, second: np.ndarray) -> float:
    """The most that any vector of one lattice changes on the way to another, over its length."""
    return float(np.linalg.norm(np.linalg.solve(first, second) - np.eye(3), 2))


@dataclass(frozen=True, eq=False)
class Restart:
    """What a solution hands on to the next, without the memory that its terms hold."""

    history: DensityHistory
    mesh_cell: MeshCell
    mixer: Mixer
    options: Options

    def suits(self, lattice: np.ndarray) -> bool:
        """Whether a cell, in bohr, is so close to the one that the meshes were chosen for that they stay."""
        return strain_between(self.mesh_cell.lattice, self.mesh_cell.reduction @ lattice) <= SMALL_STRAIN


@dataclass(frozen=True, eq=False)
class Calculation(Problem):
    """A problem with its converged solution. What follows from that is computed when it is asked for."""

    solution: Solution
    restart: Restart

    @cached_property
    def scalar(self) -> Spectrum:
        """The bands without spin-orbit coupling."""
        return Spectrum(self.system, self.solution, self.occupied_shift, self.options.convergence.smearing)

    @cached_property
    def spinor(self) -> SpinorSpectrum:
        """The bands with it."""
        smearing = self.options.convergence.smearing
        return SpinorSpectrum(self.system, self.solution, self.occupied_shift, smearing)

    @property
    def spectrum(self) -> Spectrum:
        """The bands that the options ask for."""
        return self.spinor if self.options.soc else self.scalar

    def bands(self, kpoints: np.ndarray) -> np.ndarray:
        """(k, band) at any fractional k-points of the user's cell, without spin-orbit coupling."""
        return self.scalar.energies(kpoints)

    @property
    def edges(self) -> Edges:
        """Without spin-orbit coupling, and with k-points as fractions of the user's cell."""
        if self.scalar.edges is None:
            raise NoGapError
        return self.scalar.edges

    @cached_property
    def forces_and_stress(self) -> tuple[np.ndarray, np.ndarray]:
        return forces_and_stress(self.system, self.terms, self.solution)


def calculate(
    cell: Any,
    kpoints: np.ndarray,
    options: Options,
    restart: Restart | None = None,
    reference: np.ndarray | None = None,
) -> Calculation:
    """Sets a PySCF cell up and solves it. The meshes are those of the lattice `reference`, if given."""
    lattice = cell.lattice_vectors()
    if reference is None:
        restart = restart if restart and restart.suits(lattice) else None
    elif (strain := strain_between(reference, lattice)) > LARGEST_STRAIN:
        raise InputError(f"the cell is strained by {strain:.0%} from the one whose meshes are held")
    else:
        lattice = reference
    mesh_cell = restart.mesh_cell if restart else MeshCell.of(lattice)
    return solve(set_up(cell, kpoints, options, mesh_cell), restart)


def solve(problem: Problem, restart: Restart | None = None, guess: torch.Tensor | None = None) -> Calculation:
    """Runs the SCF, from the density matrix `guess` or from an earlier solution.

    It raises unless the SCF converges, its terms can be trusted there, and it has a gap where one is needed.
    """
    system, options = problem.system, problem.options
    history, mixer = DensityHistory.empty(system), Mixer()
    if restart:
        moved = restart.history.moved_to(system)
        guess = moved.guess() if guess is None else guess
        if restart.options == options and guess is not None:
            history, mixer = moved, restart.mixer.copy()
    cheap = [term for term in problem.terms if not term.expensive]
    if guess is None and len(cheap) < len(problem.terms):
        rough = replace(options.convergence, tolerance=ROUGH_TOLERANCE, needs_gap=False)
        guess = converge(system, cheap, None, rough, mixer).density
    solution = converge(system, problem.terms, guess, options.convergence, mixer)
    if not options.extrapolate:
        for term, field in solution.fields.items():
            term.check(field)
    mesh_cell = MeshCell(problem.crystal.reduction, problem.meshes.lattice)
    onward = Restart(history.including(solution.density), mesh_cell, mixer, options)
    calculation = Calculation(
        options, problem.meshes, system, problem.terms, problem.vacuum, solution, onward
    )
    if options.convergence.needs_gap and _is_a_metal(calculation):
        raise NoGapError
    return calculation


def _is_a_metal(calculation: Calculation) -> bool:
    """The gap is most often narrowest at the zone's corners, which an odd mesh misses."""
    system, solution, corners = calculation.system, calculation.solution, gamma_centred((2, 2, 2))
    crystal, solver = system.crystal, Eigensolver(system, corners[system.operations.reduce(corners)[1]])
    further = torch.stack([solver.energies(channel.float()) for channel in solution.hamiltonian])
    bands, carriers = torch.cat([solution.bands, further], 1), MOST_CARRIERS * len(crystal)
    counts: Sequence[float] = [crystal.electrons]
    if crystal.state.partly_filled:
        counts = range(max(1, math.ceil(counts[0] - carriers)), math.floor(counts[0] + carriers) + 1)
    widest = max((gap_above(bands, filled_bands(bands, count)) for count in counts), default=0.0)
    return widest < SUSPECT_GAP and calculation.scalar.edges is None
