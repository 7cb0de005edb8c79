"""What `KRKS` and `KUKS` share: the engine as a mean-field object, in PySCF's units and conventions."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pyscf import lib
from torch import Tensor

from deltaks import defaults, limits
from deltaks.calculation import Calculation, solve
from deltaks.engine.electrons import Electrons
from deltaks.engine.scf.loop import Convergence, Step
from deltaks.engine.term import Linear, trace
from deltaks.errors import ConvergenceError, InputError
from deltaks.mean_field import inherited
from deltaks.mean_field.matrices import Matrices
from deltaks.methods import method_named
from deltaks.problem import Options, Problem, set_up
from deltaks.settings import dispersion_name, resolve_corrections, resolve_model
from deltaks.terms.density import DensityFunctionals
from deltaks.terms.hartree import hartree
from deltaks.terms.local_potential import local_potential

# These classes come before PySCF's among the bases of `KRKS` and `KUKS`, and use what those define.
if TYPE_CHECKING:
    BesidePySCF = Any
else:
    BesidePySCF = object

TIGHTEST = 3e-6  # single precision on the mesh leaves a residual of a few times 1e-7


class MeanField(BesidePySCF):
    """`method` is "delta", "pbe" or "hse06". An SCF that fails raises, and leaves no energy behind."""

    _keys = {"method", "model", "device", "dispersion", "corrections", "extrapolate"}
    _gradients: type
    _uses_symmetry_with_dm0: bool

    def __init__(
        self,
        cell: Any,
        kpts: Any = None,
        method: str = "delta",
        model: Any = None,
        device: str = "cpu",
        dispersion: str | None = None,
        corrections: bool | None = None,
        extrapolate: bool = False,
    ) -> None:
        self.corrections, self.extrapolate = corrections, extrapolate
        self.method, self.device, self.dispersion = method.lower(), device, dispersion
        self.model = resolve_model(method_named(method), model)
        super().__init__(cell, getattr(kpts, "kpts", kpts), xc=method_named(method).functional)
        self.max_cycle, self.chkfile = Convergence.steps, None
        self._fixed = inherited.fixed_settings(self)
        self._solved: Calculation | None = None
        self._unreduced: Problem | None = None

    def _electrons(self, cell: Any) -> Electrons:
        raise NotImplementedError

    def _to_channels(self, dm: Any) -> np.ndarray:
        """PySCF's density matrices as the engine's spin channels."""
        raise NotImplementedError

    def _from_channels(self, values: Any) -> Any:
        """What has a first axis of channels, in PySCF's shape."""
        raise NotImplementedError

    @property
    def _width(self) -> float:
        """PySCF's `smearing` adds the attribute."""
        return getattr(self, "sigma", None) or 0.0

    def _operators(self, cell: Any) -> Problem:
        """Without symmetry, which a caller's density matrix need not have. Kept with the last SCF."""
        if self._solved is None or (cell is not None and cell is not self.cell):
            return self._problem(self.cell if cell is None else cell, symmetry=False)
        if self._unreduced is None:
            trivial = self._solved.system.symmetrise.trivial
            self._unreduced = self._solved if trivial else self._problem(self.cell, symmetry=False)
        return self._unreduced

    def _problem(self, cell: Any, symmetry: bool = True) -> Problem:
        method = method_named(self.method)
        model = resolve_model(method, self.model)
        inherited.check_settings(self, self._fixed | {"xc": method.functional})
        inherited.check_cell(cell)
        if self._width and (self.smearing_method.lower() != "fermi" or self.mu0 is not None):
            raise InputError("the only smearing is method='fermi', at a fixed number of electrons")
        cutoff = cell.ke_cutoff
        if cutoff is None and not cell._mesh_from_build:
            cutoff = (np.pi * cell.mesh / np.linalg.norm(cell.lattice_vectors(), axis=1)).min() ** 2 / 2
        tolerance = min(Convergence.tolerance, max(TIGHTEST, math.sqrt(self.conv_tol) / 2))
        electrons = self._electrons(cell)
        needs_gap = method.learned if electrons.partly_filled else not (method.takes_metals and self._width)
        convergence = Convergence(tolerance, self.max_cycle, needs_gap, self._width, self._log)
        options = Options(
            method,
            model,
            cutoff,
            self.device,
            symmetry,
            self.extrapolate,
            convergence,
            corrections=resolve_corrections(self.corrections, model),
            any_cutoff=True,
            electrons=electrons,
            dispersion=dispersion_name(self.dispersion),
        )
        problem = set_up(cell, cell.get_scaled_kpts(self.kpts), options)
        species = problem.crystal.species
        # Any other basis is taken as PySCF takes it.
        if cutoff and all(map(defaults.has_default_basis, species)):
            defaults.check_cutoff(cutoff, species)
        needed = limits.estimate_memory(problem.crystal, problem.meshes, method) / 1e6
        if self.max_memory != lib.param.MAX_MEMORY and needed > self.max_memory:
            raise InputError(
                f"this job needs about {needed:,.0f} MB, and max_memory is {self.max_memory:,.0f}"
            )
        return problem

    def _first_density(self) -> Any:
        """None for the default, which is free atoms, as PySCF's is."""
        if isinstance(self.init_guess, np.ndarray):
            return self.init_guess
        return None if self.init_guess == "minao" else self.get_init_guess(self.cell, self.init_guess)

    def _log(self, step: Step) -> None:
        lib.logger.info(self, "cycle= %d  residual= %.3g  gap= %.6f", step.number, step.residual, step.gap)

    def reset(self, cell: Any = None) -> Self:
        self._solved = self._unreduced = None
        return super().reset(cell)

    def scf(self, dm0: Any = None, **kwargs: Any) -> float:
        self._solved, self._unreduced, self.converged, self.e_tot = None, None, False, math.nan
        self.mo_energy = self.mo_coeff = self.mo_occ = None
        if kwargs:
            raise InputError(f"kernel() takes only dm0, not {', '.join(kwargs)}")
        inherited.check_hooks(self, MeanField, inherited.HOOKS)
        dm0, guess = self._first_density() if dm0 is None else dm0, None
        problem = self._problem(self.cell, symmetry=dm0 is None or self._uses_symmetry_with_dm0)
        if dm0 is not None:
            guess = problem.system.normalised(Matrices(problem, self.kpts).tiles(self._to_channels(dm0)))
        calculation = solve(problem, guess=guess)
        solution = calculation.solution
        self._solved, self.converged, self.cycles = calculation, True, solution.steps
        entropy_term = solution.filling.entropy_term
        self.e_tot = solution.energy + entropy_term
        if self._width:
            self.e_free, self.e_zero = solution.energy, solution.energy + entropy_term / 2
            self.entropy = entropy_term / self._width
        energies, orbitals = Matrices(calculation, self.kpts).orbitals(calculation)
        filled = solution.filling.occupations[:, calculation.system.own_kpoint]
        filled = np.pad(filled, ((0, 0), (0, 0), (0, energies.shape[2] - filled.shape[2])))
        # In a metal, the shift of the filled levels follows each one's occupation, and not its band's.
        by_band = np.arange(filled.shape[2]) < np.array(calculation.scalar.filled)[:, None, None]
        energies += calculation.occupied_shift * (filled - by_band)
        found = energies, orbitals, filled * calculation.scalar.capacity
        self.mo_energy, self.mo_coeff, self.mo_occ = map(self._from_channels, found)
        if self.chkfile:
            self.dump_chk(str(self.chkfile))
        self._finalize()
        return self.e_tot

    def kernel(self, dm0: Any = None, **kwargs: Any) -> float:
        return self.scf(dm0, **kwargs)

    def solved(self) -> Calculation:
        """The engine's solution, with `edges` for the fundamental gap and `spinor` for spin-orbit bands."""
        if self._solved is None:
            raise ConvergenceError("there is no converged SCF: run kernel() first")
        return self._solved

    def get_ovlp(self, cell: Any = None, kpts: Any = None) -> np.ndarray:
        problem = self._operators(cell)
        return Matrices(problem, self.kpts if kpts is None else kpts).of(problem.system.overlap)

    def get_hcore(self, cell: Any = None, kpts: Any = None) -> np.ndarray:
        problem = self._operators(cell)
        return Matrices(problem, self.kpts if kpts is None else kpts).of(_core(problem))

    def get_veff(
        self,
        cell: Any = None,
        dm: Any = None,
        dm_last: Any = None,
        vhf_last: Any = None,
        hermi: int = 1,
        kpts: Any = None,
        kpts_band: Any = None,
    ) -> np.ndarray:
        """Everything but the core Hamiltonian. `exc` includes exact exchange or the Δ-functional."""
        problem = self._operators(cell)
        dm, mesh = (
            self._to_channels(self.make_rdm1() if dm is None else dm),
            Matrices(problem, self.kpts if kpts is None else kpts),
        )
        density, core = mesh.tiles(dm), _core(problem)
        parts = [term.energy_and_operator(term.field(density)) for term in problem.terms]
        tiles = sum((operator for _, operator in parts), -core)
        wanted = mesh if kpts_band is None else Matrices(problem, kpts_band)
        veff = np.array([wanted.of(channel) for channel in tiles])
        if kpts_band is None:
            overlap = mesh.of(problem.system.overlap)
            veff = veff + problem.occupied_shift / 2 * overlap @ dm @ overlap
        coulomb = _density_term(problem, hartree)
        ecoul = coulomb.energy(coulomb.field(density)).item()
        total = sum((energy for energy, _ in parts), -trace(density, core)).item()
        return lib.tag_array(
            self._from_channels(veff), ecoul=ecoul, exc=total - ecoul - self.energy_nuc(), vj=None, vk=None
        )

    def get_bands(
        self, kpts_band: Any, cell: Any = None, dm_kpts: Any = None, kpts: Any = None
    ) -> tuple[Any, Any]:
        if cell is not None or dm_kpts is not None or kpts is not None:
            return super().get_bands(kpts_band, cell, dm_kpts, kpts)
        energies, orbitals = Matrices(self.solved(), kpts_band).orbitals(self.solved())
        which = 0 if np.ndim(kpts_band) == 1 else slice(None)
        return self._from_channels(energies[:, which]), self._from_channels(orbitals[:, which])

    def Gradients(self) -> Any:
        return self._gradients(self)

    nuc_grad_method = Gradients


class OwnGradients(BesidePySCF):
    """The inherited gradient ignores `get_veff`, and would silently give stock PySCF's forces."""

    def kernel(
        self, mo_energy: Any = None, mo_coeff: Any = None, mo_occ: Any = None, atmlst: Any = None
    ) -> Any:
        self.atmlst: Any = self.atmlst if atmlst is None else atmlst
        self.de = self._total(mo_energy=mo_energy, mo_coeff=mo_coeff, mo_occ=mo_occ)[_rows(self.atmlst)]
        self._finalize()
        return self.de

    def grad_elec(
        self, mo_energy: Any = None, mo_coeff: Any = None, mo_occ: Any = None, atmlst: Any = None
    ) -> Any:
        """All but the repulsion of the ions, which is `grad_nuc`."""
        total = self._total(mo_energy=mo_energy, mo_coeff=mo_coeff, mo_occ=mo_occ)
        return (total - self.grad_nuc())[_rows(atmlst)]

    def _total(self, **orbitals: Any) -> np.ndarray:
        inherited.check_hooks(self, OwnGradients, inherited.GRADIENT_HOOKS)
        if self.grids is not None:
            raise InputError("grids cannot be set: integrals follow cell.ke_cutoff or cell.mesh")
        solved = self.base.solved()
        for name, given in orbitals.items():
            if given is not None and not np.array_equal(given, getattr(self.base, name)):
                raise InputError(f"{name} must be the SCF's own: only its solution has a gradient")
        return -solved.forces_and_stress[0]

    def get_stress(self) -> np.ndarray:
        return self.base.solved().forces_and_stress[1].copy()


def _rows(atoms: Any) -> Any:
    return slice(None) if atoms is None else list(atoms)


def _density_term(problem: Problem, functional: Any) -> DensityFunctionals:
    return DensityFunctionals(problem.term(DensityFunctionals).collocation, [functional])


def _core(problem: Problem) -> Tensor:
    """Kinetic energy and both parts of the pseudopotential."""
    crystal, options = problem.crystal, problem.options
    potentials = options.method.potentials(crystal.species, options.corrections)
    local = _density_term(problem, partial(local_potential, potentials, crystal.kinds))
    tiles = local.operator(local.waves.squares.new_zeros(1, *local.waves.squares.shape, 2))[0]
    return sum((term.tiles for term in problem.terms if isinstance(term, Linear)), tiles)
