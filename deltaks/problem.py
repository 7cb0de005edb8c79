"""A Kohn-Sham problem, ready to solve: a crystal, its k-points and meshes, and the terms of its energy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from ase.geometry import minkowski_reduce

from deltaks import defaults, limits
from deltaks.bonds import check_bonds
from deltaks.corrections import Corrections
from deltaks.engine.basis.species import Species
from deltaks.engine.crystal import Crystal
from deltaks.engine.electrons import Electrons
from deltaks.engine.grid.meshes import Meshes
from deltaks.engine.lattice.symmetry import match
from deltaks.engine.lattice.vacuum import Vacuum, vacua
from deltaks.engine.scf.loop import Convergence
from deltaks.engine.system import System
from deltaks.engine.term import Term
from deltaks.errors import InputError
from deltaks.methods import Method
from deltaks.model.functional import DeltaModel
from deltaks.terms.dispersion import DAMPINGS


@dataclass(frozen=True)
class Options:
    method: Method
    model: DeltaModel | None = None
    cutoff: float | None = None  # hartree
    device: str = "cpu"
    symmetry: bool = True
    extrapolate: bool = False
    convergence: Convergence = field(default_factory=Convergence)
    dispersion: str | None = None
    soc: bool = False
    corrections: Corrections | None = None
    any_cutoff: bool = False  # whether one far below the default is accepted
    electrons: Electrons = field(default_factory=Electrons)
    dipole: bool | None = False  # None corrects a neutral slab, and leaves any other cell as it is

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
class Problem:
    """In atomic units."""

    options: Options
    meshes: Meshes
    system: System
    terms: Sequence[Term]
    vacuum: Vacuum | None  # where the dipole correction is

    @property
    def crystal(self) -> Crystal:
        return self.system.crystal

    @property
    def corrections_edition(self) -> int:
        """0 if none of the atoms has fixed corrections."""
        corrections = self.options.corrections
        if corrections and any(map(corrections.covers, self.crystal.species)):
            return corrections.edition
        return 0

    @property
    def occupied_shift(self) -> float:
        return sum(term.occupied_shift for term in self.terms)

    def term[Kind](self, kind: type[Kind]) -> Kind:
        return next(term for term in self.terms if isinstance(term, kind))


@dataclass(frozen=True, eq=False)
class MeshCell:
    """The cell that the meshes are chosen for."""

    reduction: np.ndarray  # whole numbers, from the user's lattice vectors to the shortest ones
    lattice: np.ndarray  # those shortest vectors

    @classmethod
    def of(cls, lattice: np.ndarray) -> MeshCell:
        reduction = minkowski_reduce(lattice)[1]
        return cls(reduction, reduction @ lattice)


def set_up(cell: Any, kpoints: np.ndarray, options: Options, mesh_cell: MeshCell | None = None) -> Problem:
    """For a PySCF cell. `kpoints` are fractional, of equal weight, and cover the whole zone."""
    mesh_cell, method = mesh_cell or MeshCell.of(cell.lattice_vectors()), options.method

    def tail(species: Sequence[Species]) -> float:
        return defaults.TAIL if all(map(defaults.has_default_basis, species)) else math.sqrt(cell.precision)

    crystal = Crystal.from_cell(cell, tail, options.device, mesh_cell.reduction, options.electrons)
    _check_electrons(crystal, options.convergence.needs_gap)
    if options.model is not None:
        options.model.check({species.symbol: species.fingerprint for species in crystal.species})
        if not options.extrapolate:
            check_bonds(options.model.description, crystal.geometry, crystal.symbols)
    if method.hybrid and (match(kpoints, -kpoints) == len(kpoints)).any():
        raise InputError(f"{method.name} needs −k with each k: shift the k-mesh by 0 or half a step")
    if options.cutoff and not options.any_cutoff:
        defaults.check_cutoff(options.cutoff, crystal.species)
    default_basis = all(map(defaults.has_default_basis, crystal.species))
    basis_cutoff = max(map(defaults.default_cutoff, crystal.species))
    meshes = Meshes(
        mesh_cell.lattice, options.cutoff or basis_cutoff, basis_cutoff, len(kpoints), default_basis
    )
    vacuum = _dipole_layer(crystal, options.dipole)
    limits.check_memory(crystal, meshes, method)
    system = System(crystal, crystal.to_engine(kpoints), method.reach(meshes), options.symmetry)
    terms = method.terms(system, meshes, options.model, options.corrections, options.dispersion, vacuum)
    return Problem(options, meshes, system, tuple(terms), vacuum)


def _dipole_layer(crystal: Crystal, wanted: bool | None) -> Vacuum | None:
    if wanted is not None and not wanted:
        return None
    found = vacua(*crystal.geometry.numpy())
    if len(found) == 1 and not crystal.state.charge:
        return found[0]
    if wanted:
        raise InputError("the dipole correction needs a neutral slab, with 7 Å of vacuum along one axis only")
    return None


def _check_electrons(crystal: Crystal, needs_gap: bool) -> None:
    state, count = crystal.state, crystal.electrons
    if count <= 0:
        raise InputError(f"a charge of {state.charge:+g} leaves no valence electron")
    if needs_gap and not (crystal.is_closed_shell or state.partly_filled):
        raise InputError(
            f"this cell has {count:g} valence electrons, an odd number: it needs spin, "
            "or method 'pbe' and smearing"
        )
    if abs(state.fixed_moment or 0) > count:
        raise InputError(f"{count:g} valence electrons cannot have a moment of {state.fixed_moment:g} μB")
    if len(crystal.slots) <= (count + abs(state.fixed_moment or 0)) / 2:
        raise InputError("the basis has no function left for an empty band")
