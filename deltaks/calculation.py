"""One structure, one method: the SCF and what follows from it. Every interface goes through here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from ase.geometry import minkowski_reduce

from deltaks import defaults, limits
from deltaks.bonds import check_bonds
from deltaks.corrections import Corrections
from deltaks.engine import scf
from deltaks.engine.crystal import Crystal
from deltaks.engine.edges import Edges
from deltaks.engine.eigensolver import Eigensolver
from deltaks.engine.extrapolation import Past
from deltaks.engine.kpoints import gamma_centred
from deltaks.engine.meshes import Meshes
from deltaks.engine.mixing import Mixer
from deltaks.engine.species import Species
from deltaks.engine.symmetry import match
from deltaks.engine.system import System
from deltaks.errors import InputError, NoGapError
from deltaks.methods import Method
from deltaks.model.functional import DeltaModel
from deltaks.spectrum import Spectrum, SpinorSpectrum
from deltaks.terms.dispersion import DAMPINGS

SMALL_STRAIN = 0.04  # meshes are kept up to this strain
LARGEST_STRAIN = 0.3  # from a reference cell that the user holds the meshes of
SUSPECT_GAP = 0.02  # below this, the bands may cross between k-points, and the edges are searched for at once
ROUGH_TOLERANCE = 3e-4  # of the SCF that precedes the first use of an expensive term


def strain_between(first: np.ndarray, second: np.ndarray) -> float:
    """The most that any vector of one lattice changes on the way to another, over its length."""
    return float(np.linalg.norm(np.linalg.solve(first, second) - np.eye(3), 2))


@dataclass(frozen=True)
class Options:
    method: Method
    model: DeltaModel | None = None
    cutoff: float | None = None  # hartree
    device: str = "cpu"
    symmetry: bool = True
    extrapolate: bool = False
    convergence: scf.Convergence = field(default_factory=scf.Convergence)
    dispersion: str | None = None
    soc: bool = False
    corrections: Corrections | None = None
    any_cutoff: bool = False  # whether one far below the default is accepted

    def __post_init__(self) -> None:
        if self.dispersion not in (None, *DAMPINGS):
            raise InputError(f"unknown dispersion '{self.dispersion}': choose {', '.join(DAMPINGS)} or none")
        if (self.model is None) == self.method.learned:
            raise InputError(
                f"a model goes with method 'delta' and no other, but the method is '{self.method.name}'"
            )
        if self.device.partition(":")[0] not in ("cpu", "cuda"):
            raise InputError(f"unknown device '{self.device}': choose cpu or cuda")
        if self.device != "cpu" and not torch.cuda.is_available():
            raise InputError(f"device '{self.device}' was asked for, but torch finds no GPU")


@dataclass(frozen=True, eq=False)
class Restart:
    """What a solution hands on to the next, without the memory that its terms hold."""

    past: Past
    meshes: Meshes
    mixer: Mixer
    options: Options

    @property
    def reduction(self) -> np.ndarray:
        return self.past.system.crystal.reduction

    def suits(self, lattice: np.ndarray) -> bool:
        """Whether a cell, in bohr, is so close to the one that the meshes were chosen for that they stay."""
        return strain_between(self.meshes.lattice, self.reduction @ lattice) <= SMALL_STRAIN


def _check_model(model: DeltaModel, crystal: Crystal, extrapolate: bool) -> None:
    """What can be refused before the SCF."""
    model.check({species.symbol: species.fingerprint for species in crystal.species})
    if not extrapolate:
        check_bonds(model.description, crystal.geometry, crystal.symbols)


class Calculation:
    """In atomic units. `kpoints` are fractional, of equal weight, and cover the whole zone."""

    def __init__(
        self,
        cell: Any,
        kpoints: np.ndarray,
        options: Options,
        restart: Restart | None = None,
        reference: np.ndarray | None = None,
    ) -> None:
        """The meshes are chosen for the lattice `reference`, if there is one."""
        lattice = cell.lattice_vectors()
        if reference is None:
            restart = restart if restart and restart.suits(lattice) else None
        elif (strain := strain_between(reference, lattice)) > LARGEST_STRAIN:
            raise InputError(f"the cell is strained by {strain:.0%} from the one whose meshes are held")
        else:
            lattice = reference
        reduction = restart.reduction if restart else minkowski_reduce(lattice)[1]

        def tail(species: Sequence[Species]) -> float:
            default = all(map(defaults.has_default_basis, species))
            return defaults.TAIL if default else math.sqrt(cell.precision)

        self.options, self.crystal = options, Crystal.from_cell(cell, tail, options.device, reduction)
        crystal = self.crystal
        odd = cell.nelectron % 2
        if cell.spin not in (0, odd) or (odd and options.convergence.needs_gap):
            raise InputError(
                f"only closed shells are supported, and this cell has {cell.nelectron} valence electrons"
                + (
                    ", an odd number: a metal needs method 'pbe' and smearing"
                    if odd
                    else f" with spin {cell.spin}"
                )
            )
        if len(crystal.slots) <= crystal.occupied:
            raise InputError("the basis has no function left for an empty band")
        if options.model is not None:
            _check_model(options.model, crystal, options.extrapolate)
        if options.method.hybrid and (match(kpoints, -kpoints) == len(kpoints)).any():
            raise InputError(
                f"{options.method.name} needs −k with each k: shift the k-mesh by 0 or half a step"
            )
        if options.cutoff and not options.any_cutoff:
            defaults.check_cutoff(options.cutoff, crystal.species)
        default_basis = all(map(defaults.has_default_basis, crystal.species))
        basis_cutoff = max(map(defaults.default_cutoff, crystal.species))
        lattice = restart.meshes.lattice if restart else reduction @ lattice
        self.meshes = Meshes(
            lattice, options.cutoff or basis_cutoff, basis_cutoff, len(kpoints), default_basis
        )
        limits.check_memory(crystal, self.meshes, options.method)
        self.system = System(
            crystal, crystal.to_engine(kpoints), options.method.reach(self.meshes), options.symmetry
        )
        self.terms = options.method.terms(
            self.system, self.meshes, options.model, options.corrections, options.dispersion
        )
        self._past = restart.past.moved_to(self.system) if restart else Past.empty(self.system)
        self._guess, self._mixer = self._past.guess(), Mixer()
        if restart and restart.options == options and self._guess is not None:
            self._mixer = restart.mixer
        else:
            self._past = Past.empty(self.system)

    def solve(self, guess: torch.Tensor | None = None) -> scf.Solution:
        """Runs the SCF, from the density matrix `guess` if given. It raises unless its k-mesh has a gap."""
        system, convergence = self.system, self.options.convergence
        guess = self._guess if guess is None else guess
        cheap = [term for term in self.terms if not term.expensive]
        if guess is None and len(cheap) < len(self.terms):
            rough = replace(convergence, tolerance=ROUGH_TOLERANCE, needs_gap=False)
            guess = scf.converge(system, cheap, None, rough, self._mixer).density
        self.solution = scf.converge(system, self.terms, guess, convergence, self._mixer)
        if not self.options.extrapolate:
            for term, converged in self.solution.fields.items():
                term.check(converged)
        parts = system, self.solution, self.occupied_shift, convergence.smearing
        self.scalar, self.spinor = Spectrum(*parts), SpinorSpectrum(*parts)
        return self.solution

    def require_gap(self) -> None:
        """Raises if the bands touch between the k-points, unless the options allow a metal."""
        if not self.options.convergence.needs_gap:
            return
        # The gap is most often narrowest at the zone's corners, which an odd mesh misses.
        corners = gamma_centred((2, 2, 2))
        solver = Eigensolver(self.system, corners[self.system.operations.reduce(corners)[1]])
        bands = torch.cat([self.solution.bands, solver.energies(self.solution.hamiltonian.float())])
        if scf.gap_of(bands, self.crystal.occupied) < SUSPECT_GAP:
            self.edges  # noqa: B018 (the search raises if there is no gap)

    @property
    def corrections_edition(self) -> int:
        """0 if none of the atoms has fixed corrections."""
        corrections = self.options.corrections
        return (
            corrections.edition if corrections and any(map(corrections.covers, self.crystal.species)) else 0
        )

    def term[Kind](self, kind: type[Kind]) -> Kind:
        return next(term for term in self.terms if isinstance(term, kind))

    @property
    def restart(self) -> Restart:
        return Restart(self._past.including(self.solution.density), self.meshes, self._mixer, self.options)

    @property
    def occupied_shift(self) -> float:
        return sum(term.occupied_shift for term in self.terms)

    @property
    def spectrum(self) -> Spectrum:
        """The bands that the options ask for: `spinor` with spin-orbit coupling, and otherwise `scalar`."""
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
        return scf.forces_and_stress(self.system, self.terms, self.solution)
