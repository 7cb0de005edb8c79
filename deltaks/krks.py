"""The engine as a PySCF mean-field object, in PySCF's units and conventions."""

import math
from functools import partial
from typing import Any

import numpy as np
from pyscf import lib
from pyscf.pbc.dft import krks
from pyscf.pbc.grad import krks as stock_gradients
from torch import Tensor

from deltaks import defaults, inherited, limits
from deltaks.calculation import Calculation, solve
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.scf.loop import Convergence, Step
from deltaks.engine.term import Linear
from deltaks.errors import ConvergenceError, InputError
from deltaks.methods import method_named
from deltaks.problem import Options, Problem, set_up
from deltaks.settings import dispersion_name, resolve_corrections, resolve_model
from deltaks.terms.density import DensityFunctionals
from deltaks.terms.hartree import hartree
from deltaks.terms.local_potential import local_potential

TIGHTEST = 3e-6  # single precision on the mesh leaves a residual of a few times 1e-7


@inherited.only(inherited.USABLE, inherited.ATTACHED_LATER)
class KRKS(krks.KRKS):
    """`method` is "delta", "pbe" or "hse06". An SCF that fails raises, and leaves no energy behind."""

    _keys = {"method", "model", "device", "dispersion", "corrections", "extrapolate"}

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
        needs_gap = not (method.takes_metals and self._width)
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

    def reset(self, cell: Any = None) -> KRKS:
        self._solved = self._unreduced = None
        return super().reset(cell)

    def scf(self, dm0: Any = None, **kwargs: Any) -> float:
        self._solved, self._unreduced, self.converged, self.e_tot = None, None, False, math.nan
        self.mo_energy = self.mo_coeff = self.mo_occ = None
        if kwargs:
            raise InputError(f"kernel() takes only dm0, not {', '.join(kwargs)}")
        inherited.check_hooks(self, KRKS, inherited.HOOKS)
        problem = self._problem(self.cell)
        dm0 = self._first_density() if dm0 is None else dm0
        guess = None if dm0 is None else problem.system.normalised(Matrices(problem, self.kpts).tiles(dm0))
        calculation = solve(problem, guess=guess)
        solution = calculation.solution
        self._solved, self.converged, self.cycles = calculation, True, solution.steps
        entropy_term = solution.filling.entropy_term
        self.e_tot = solution.energy + entropy_term
        if self._width:
            self.e_free, self.e_zero = solution.energy, solution.energy + entropy_term / 2
            self.entropy = entropy_term / self._width
        self.mo_energy, self.mo_coeff = Matrices(calculation, self.kpts).orbitals(calculation)
        self.mo_occ = 2 * calculation.scalar.occupations[calculation.system.own_kpoint]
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
            self.make_rdm1() if dm is None else dm,
            Matrices(problem, self.kpts if kpts is None else kpts),
        )
        density, core = mesh.tiles(dm), _core(problem)
        parts = [term.energy_and_operator(term.field(density)) for term in problem.terms]
        tiles = sum((operator for _, operator in parts), -core)
        veff = (mesh if kpts_band is None else Matrices(problem, kpts_band)).of(tiles)
        if kpts_band is None:
            overlap = mesh.of(problem.system.overlap)
            veff = veff + problem.occupied_shift / 2 * overlap @ dm @ overlap
        coulomb = _density_term(problem, hartree)
        ecoul = coulomb.energy(coulomb.field(density)).item()
        total = sum((energy for energy, _ in parts), -(core * density).sum()).item()
        return lib.tag_array(veff, ecoul=ecoul, exc=total - ecoul - self.energy_nuc(), vj=None, vk=None)

    def get_bands(
        self, kpts_band: Any, cell: Any = None, dm_kpts: Any = None, kpts: Any = None
    ) -> tuple[Any, Any]:
        if cell is not None or dm_kpts is not None or kpts is not None:
            return super().get_bands(kpts_band, cell, dm_kpts, kpts)
        energies, orbitals = Matrices(self.solved(), kpts_band).orbitals(self.solved())
        return (energies[0], orbitals[0]) if np.ndim(kpts_band) == 1 else (energies, orbitals)

    def Gradients(self) -> Gradients:
        return Gradients(self)

    nuc_grad_method = Gradients


@inherited.only(inherited.USABLE_IN_GRADIENTS)
class Gradients(stock_gradients.Gradients):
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
        inherited.check_hooks(self, Gradients, inherited.GRADIENT_HOOKS)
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
    tiles = local.operator(local.waves.squares.new_zeros(*local.waves.squares.shape, 2))
    return sum((term.tiles for term in problem.terms if isinstance(term, Linear)), tiles)


class Matrices:
    """Converts between tiles and PySCF's matrices, whose Bloch sums start from unwrapped atoms."""

    def __init__(self, problem: Problem, kpts: Any) -> None:
        self.system, crystal = problem.system, problem.crystal
        self.single = np.ndim(kpts) == 1
        self.kpoints = np.reshape(kpts, (-1, 3)) @ crystal.geometry.numpy()[0].T / (2 * np.pi)
        atom_of_function = crystal.slots // crystal.shells.size
        self.gauge = np.exp(2j * np.pi * self.kpoints @ crystal.wraps.T)[:, atom_of_function]

    def _phases(self) -> Tensor:
        return self.system.bloch.phases(self.kpoints)

    def of(self, tiles: Tensor) -> np.ndarray:
        matrices = self.system.bloch.matrices(self.system.bloch.group(tiles), self._phases()).cpu().numpy()
        matrices = self.gauge[:, :, None] * matrices * self.gauge[:, None].conj()
        return matrices[0] if self.single else matrices

    def tiles(self, dm: Any) -> Tensor:
        bloch, phases = self.system.bloch, self._phases()
        matrices = self.gauge[:, :, None].conj() * np.asarray(dm) * self.gauge[:, None] / len(self.kpoints)
        grouped = bloch.group(self.system.zeros())
        bloch.accumulate(
            grouped, self.system.geometry.tensor(matrices if phases.shape[2] == 2 else matrices.real), phases
        )
        return bloch.ungroup(grouped)

    def orbitals(self, calculation: Calculation) -> tuple[np.ndarray, np.ndarray]:
        solver, hamiltonian = Eigensolver(self.system, self.kpoints), calculation.solution.hamiltonian
        energies, orbitals = np.empty(self.gauge.shape), np.empty((*self.gauge.shape, solver.size), complex)
        for batch, _, levels, vectors in solver.states(hamiltonian):
            energies[batch] = calculation.scalar.shifted(levels.cpu().numpy())
            orbitals[batch] = vectors.cpu().numpy()
        return energies, orbitals * self.gauge[:, :, None]
