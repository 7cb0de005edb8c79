"""The calculator's parameters, in ASE's units, and the calculation that they describe for some atoms."""

import math
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import kpts2sizeandoffsets
from ase.dft.kpoints import monkhorst_pack
from ase.geometry import minkowski_reduce
from ase.units import Bohr, Hartree
from pyscf.pbc import gto

from deltaks import defaults
from deltaks.calculation import Calculation, Restart, calculate
from deltaks.charge_and_spin import electrons_of
from deltaks.corrections import LATEST, Corrections, load_corrections
from deltaks.crystals.checks import check_structure
from deltaks.engine.basis.species import Species
from deltaks.engine.lattice.kpoints import gamma_centred, spaced
from deltaks.engine.lattice.vacuum import vacua
from deltaks.engine.scf.loop import Convergence, Step
from deltaks.errors import InputError
from deltaks.limits import MOST_KPOINTS
from deltaks.methods import Method, method_named
from deltaks.model.description import Description
from deltaks.model.functional import DeltaModel
from deltaks.model.storage import load_model
from deltaks.problem import Options

LOWEST_CUTOFF = 200.0  # eV; a number below this was meant in hartree or rydberg
LEAST_SLAB_REPEAT = 10.1  # Å; past this, a slab takes one k-point across its vacuum
RANGES = {
    "kspacing": (1e-3, 1e3), "cutoff": (0, 1e7), "tolerance": (0, 1),
    "maxiter": (1, 1e9), "smearing": (1e-6, 10),
}  # fmt: skip


def _check_names(setting: str, value: Any) -> None:
    """PySCF evaluates a basis given as text or in a file, so a shared model's could run code."""
    if isinstance(value, str):
        # PySCF takes "unc" off the front of a name and "@…" off its end before it looks for a file.
        bare = re.sub(r"(?i)^unc", "", value)
        files = {name.partition("@")[0] for name in (value, bare)} | {value, bare}
        if not re.fullmatch(r"[\w*+(),@ -]*", value) or any(Path(name).is_file() for name in files):
            raise InputError(
                f"{setting} must be one of PySCF's names, or numbers: text and files are not read"
            )
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            _check_names(setting, part)


def build_cell(atoms: Atoms, basis: Any = None, pseudo: Any = None) -> Any:
    """A PySCF cell of `atoms`, by default with the basis and potentials of the shipped model."""
    check_structure(atoms)
    _check_names("basis", basis)
    _check_names("pseudo", pseudo)
    symbols = atoms.get_chemical_symbols()
    basis = defaults.basis_name(symbols) if basis is None else basis
    if str(basis).lower() == defaults.BASIS:
        basis = defaults.default_basis(symbols)
        pseudo = None if str(pseudo).lower() == defaults.PSEUDO else pseudo
        pseudo = pseudo or defaults.default_pseudo(symbols)
    cell = gto.Cell(
        atom=list(zip(symbols, atoms.positions / Bohr, strict=True)),
        a=atoms.cell[:] / Bohr,
        unit="Bohr",
        basis=basis,
        pseudo=pseudo or defaults.PSEUDO,
        verbose=0,
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an odd electron count gets an error of its own
            return cell.build(dump_input=False, parse_arg=False)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"PySCF cannot find this basis or pseudopotential: {error}") from error


def _as_trained(trained: Description, atoms: Atoms) -> tuple[Any, Any]:
    """A model's basis and potentials. Up to release 0.4, the default basis was PySCF's for most elements."""
    symbols = atoms.symbols.species()
    if trained.basis != defaults.BASIS:
        return trained.basis, trained.pseudo

    def fingerprint(symbol: str) -> str:
        alone = build_cell(Atoms(symbol, cell=[9] * 3, pbc=True), defaults.OTHER_BASIS, trained.pseudo)
        return Species.from_cell(alone, 0).fingerprint

    earlier = {s for s in symbols - defaults.FIRST_ELEMENTS if fingerprint(s) == trained.fingerprints[s]}
    if not earlier:
        return trained.basis, trained.pseudo
    pseudo = defaults.default_pseudo(symbols) | dict.fromkeys(earlier, defaults.PSEUDO)
    basis = defaults.default_basis(symbols - earlier) | dict.fromkeys(earlier, defaults.OTHER_BASIS)
    return basis, pseudo if trained.pseudo == defaults.PSEUDO else trained.pseudo


def resolve_model(method: Method, model: Any) -> Any:
    """The loaded model, if the method uses one."""
    return load_model(model) if method.learned and not isinstance(model, DeltaModel) else model


def resolve_corrections(wanted: Any, model: Any) -> Corrections | None:
    """By default the latest, or those that the model goes with: one stored before they existed has none."""
    if isinstance(wanted, Corrections):
        return wanted
    if not isinstance(wanted, bool | np.bool_ | None):
        raise InputError(f"corrections must be True or False, not {wanted!r}")
    edition = model.description.corrections if isinstance(model, DeltaModel) else LATEST
    return load_corrections(edition if wanted is None else (edition or LATEST) if wanted else 0)


def dispersion_name(dispersion: Any) -> str | None:
    name = re.sub(r"[-()]", "", str(dispersion or "none").lower())
    return None if name == "none" else name


@dataclass(frozen=True, eq=False)
class Settings:
    """docs/calculator.md describes each parameter."""

    method: str = "delta"
    model: Any = None  # a name, a path or a loaded model
    kpts: Any = None
    kspacing: float | None = None
    cutoff: float | None = None
    basis: Any = None
    pseudo: Any = None
    device: str = "cpu"
    symmetry: bool = True
    extrapolate: bool = False
    tolerance: float = Convergence.tolerance
    maxiter: int = Convergence.steps
    smearing: float | None = None
    soc: bool = False
    dispersion: str | None = None
    reference_cell: Any = None
    corrections: Any = None  # True, False, or loaded ones
    charge: float | None = None
    spinpol: bool | None = None
    dipole: bool | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            value = getattr(self, name)
            if name == "smearing" and isinstance(value, Real) and value == 0:
                continue
            if value is None:
                object.__setattr__(self, name, getattr(Settings, name))
            elif not (isinstance(value, Real) and 0 < value < math.inf):  # type: ignore[operator]
                raise InputError(f"{name} must be a positive number, not {value!r}")
            elif not least <= value <= most:  # type: ignore[operator]
                raise InputError(f"{name} must be from {least:g} to {most:g}, not {value!r}")
        if self.cutoff is not None and self.cutoff < LOWEST_CUTOFF:
            raise InputError(f"cutoff is in eV and must be at least {LOWEST_CUTOFF:.0f}, not {self.cutoff:g}")
        for name in "soc", "symmetry", "extrapolate":
            if (flag := getattr(self, name)) not in (True, False):
                raise InputError(f"{name} must be True or False, not {flag!r}")
        for name in "spinpol", "dipole":
            if (flag := getattr(self, name)) not in (True, False, None):
                raise InputError(f"{name} must be True, False or None, not {flag!r}")
        if self.charge is not None and not (isinstance(self.charge, Real) and math.isfinite(self.charge)):
            raise InputError(f"charge must be a number, not {self.charge!r}")
        self.reference  # noqa: B018 (it raises if this is no cell)

    @property
    def reference(self) -> np.ndarray | None:
        """The lattice that the meshes are held for, in Å."""
        if self.reference_cell is None:
            return None
        try:
            lattice = np.array(self.reference_cell, float).reshape(3, 3)
        except (TypeError, ValueError) as error:
            raise InputError("reference_cell must be three lattice vectors") from error
        if not abs(np.linalg.det(lattice)) > 1e-6:
            raise InputError("reference_cell must be three independent lattice vectors")
        return lattice

    def options(self, report: Callable[[Step], None] | None = None) -> Options:
        method = method_named(self.method)
        model = resolve_model(method, self.model)
        cutoff = self.cutoff and self.cutoff / Hartree
        needs_gap, smearing = not (method.takes_metals and self.smearing), (self.smearing or 0) / Hartree
        convergence = Convergence(self.tolerance, int(self.maxiter), needs_gap, smearing, report)
        device, dispersion = str(self.device).lower(), dispersion_name(self.dispersion)
        return Options(
            method,
            model,
            cutoff,
            device,
            self.symmetry,
            self.extrapolate,
            convergence,
            dispersion,
            self.soc,
            resolve_corrections(self.corrections, model),
            dipole=self.dipole,
        )

    def with_electrons(self, options: Options, atoms: Atoms) -> Options:
        """The `options` with the charge and spin of `atoms`, and smearing if bands may be partly filled."""
        electrons = electrons_of(atoms, self.charge, self.spinpol, bool(self.smearing))
        convergence, method = options.convergence, options.method
        width = (defaults.SMEARING if self.smearing is None else self.smearing) / Hartree
        if electrons.partly_filled:
            convergence = replace(convergence, smearing=width, needs_gap=method.learned)
        elif width and method.takes_metals and defaults.is_often_a_metal(atoms.symbols.species()):
            convergence = replace(convergence, smearing=width, needs_gap=False)
        return replace(options, electrons=electrons, convergence=convergence)

    def solve(
        self, atoms: Atoms, kpoints: np.ndarray | None = None, restart: Restart | None = None
    ) -> Calculation:
        """One SCF, by default on the k-mesh that these settings give."""
        options = self.options()
        kpoints = self.kpoints(atoms) if kpoints is None else kpoints
        return calculate(self.cell(atoms, options), kpoints, self.with_electrons(options, atoms), restart)

    def cell(self, atoms: Atoms, options: Options) -> Any:
        """With a model, the basis and potentials default to those it was trained with."""
        if options.model is None:
            return build_cell(atoms, self.basis, self.pseudo)
        trained = options.model.description
        options.model.check_elements(atoms.get_chemical_symbols())
        basis, pseudo = _as_trained(trained, atoms)
        return build_cell(atoms, self.basis or basis, self.pseudo or pseudo)

    def kpoints(self, atoms: Atoms) -> np.ndarray:
        """The whole mesh, as fractions of the reciprocal cell of `atoms`."""
        kpts = self.kpts
        if self.reference is not None:
            atoms = Atoms(
                atoms.numbers, scaled_positions=atoms.get_scaled_positions(), cell=self.reference, pbc=True
            )
        if kpts is None:  # on the reduced cell, so that a skewed one costs no more
            lattice, reduction = minkowski_reduce(atoms.cell[:])
            spacing = self.kspacing or defaults.default_kspacing(atoms.get_chemical_symbols())
            shape, found = (
                spaced(lattice, spacing),
                vacua(lattice / Bohr, atoms.positions @ np.linalg.inv(lattice)),
            )
            if len(found) == 1 and np.linalg.norm(lattice[found[0].axis]) > LEAST_SLAB_REPEAT:
                shape[found[0].axis] = 1
            return gamma_centred(_checked(shape)) @ np.rint(np.linalg.inv(reduction.T))
        try:
            if isinstance(kpts, dict | Real):
                size, offsets = kpts2sizeandoffsets(
                    atoms=atoms, **kpts if isinstance(kpts, dict) else {"density": kpts}
                )
                return monkhorst_pack(_checked(size)) + offsets
            if np.ndim(kpts) == 1:
                return gamma_centred(_checked(kpts))
            _checked([len(kpts), 1, 1] if len(kpts) else [1, 1, 1])
            points = np.array(kpts, float).reshape(len(kpts), 3)
            if len(points) == 0 or not np.isfinite(points).all():
                raise ValueError("no usable point")
            return points
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"kpts must describe a mesh over the whole zone, such as (4, 4, 4): {error}"
            ) from error


def _checked(shape: Any) -> list[int]:
    if len(shape) != 3 or not all(isinstance(n, Integral) and int(n) > 0 for n in shape):
        raise InputError(f"kpts must be three positive whole numbers, not {tuple(shape)}")
    if (count := math.prod(map(int, shape))) > MOST_KPOINTS:
        raise InputError(f"{count:,} k-points were asked for, and the limit is {MOST_KPOINTS:,}")
    return [int(n) for n in shape]
