"""ASE's interface to the SCF."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotPresent, all_changes, equal
from ase.dft.kpoints import BandPath
from ase.outputs import Properties, all_outputs
from ase.spectrum.band_structure import BandStructure
from ase.units import Bohr, Hartree

from deltaks import results
from deltaks.calculation import Calculation, Restart, calculate
from deltaks.densities.user_mesh import UserMesh
from deltaks.engine.scf.loop import Step
from deltaks.errors import InputError
from deltaks.problem import Options
from deltaks.settings import Settings

# Each group of properties is computed only when one of them is asked for.
GROUPS = {
    results.energies: ("energy", "free_energy"),
    results.derivatives: ("forces", "stress"),
    results.gaps: ("band_gap", "direct_gap", "vbm_kpoint", "cbm_kpoint"),
    results.moments: ("magmom", "magmoms"),
    results.vacuum: results.VACUUM_NAMES,
    results.spin_orbit_gap: ("band_gap_soc",),
    results.gap_uncertainty: ("band_gap_uncertainty",),
    results.force_uncertainty: ("force_uncertainty",),
}


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(equal(first, second))
    except ValueError:  # nested lists of unequal lengths, such as a basis
        return bool(first == second)


class DeltaKS(Calculator):
    """Energy, forces, stress and band gap from Δ-KS (the default), PBE or HSE06.

    The parameters are the fields of `deltaks.settings.Settings`. `progress` is called after each SCF step.
    """

    implemented_properties = [name for names in GROUPS.values() for name in names]
    accepts_bandpath_keyword = True  # tells ASE's calculate_band_structure that no second SCF is needed

    def __init__(
        self, atoms: Atoms | None = None, progress: Callable[[Step], None] | None = None, **parameters: Any
    ) -> None:
        self.progress = progress
        self.reset()
        self.bandpath: BandPath | None = None
        super().__init__(atoms=atoms, **parameters)

    def set(self, **parameters: Any) -> dict[str, Any]:
        if "bandpath" in parameters:
            self.bandpath = parameters.pop("bandpath")
        known = [field.name for field in fields(Settings)]
        if unknown := sorted(set(parameters) - set(known)):
            raise InputError(f"unknown parameter {', '.join(unknown)}: DeltaKS takes {', '.join(known)}")
        if isinstance(parameters.get("model"), Path):  # ASE writes parameters into trajectories as JSON
            parameters["model"] = str(parameters["model"].absolute())
        settings = Settings(**dict(self.parameters) | parameters)
        if "reference_cell" in parameters and settings.reference is not None:
            parameters["reference_cell"] = settings.reference.tolist()
        before = getattr(self, "settings", None)
        changed = {
            name: value
            for name, value in parameters.items()
            if not (before and _same(value, getattr(before, name)))
        }
        if changed or before is None:
            self._options: Options = settings.options(self._report)
            self.settings = settings
            self.reset()
        self.parameters.update(parameters)
        return changed

    def _report(self, step: Step) -> None:
        if self.progress:
            self.progress(step)

    def reset(self) -> None:
        """Forgets the last SCF, and all that the next would have started from."""
        super().reset()
        self._calculation: Calculation | None = None
        self._restart: Restart | None = None
        self._mesh: tuple[str, np.ndarray] | None = None
        self._edge_bands: tuple[np.ndarray, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the results but not the SCF's meshes, and solves again if it is asked for more."""
        return vars(self) | {"_calculation": None, "_restart": None, "progress": None}

    def export_properties(self) -> Properties:
        """Those that ASE has names for."""
        known = {name: value for name, value in self.results.items() if name in all_outputs}
        if not known:
            return Properties({})
        states = [
            (k, spin)
            for spin in range(self.get_number_of_spins())
            for k in range(len(self.get_ibz_k_points()))
        ]
        shape = self.get_number_of_spins(), len(self.get_ibz_k_points()), -1
        return Properties(
            known
            | {
                "fermi_level": self.get_fermi_level(),
                "ibz_kpoints": self.get_ibz_k_points(),
                "kpoint_weights": self.get_k_point_weights(),
                "eigenvalues": np.reshape([self.get_eigenvalues(*state) for state in states], shape),
                "occupations": np.reshape([self.get_occupation_numbers(*state) for state in states], shape),
            }
        )

    def todict(self, skip_default: bool = True) -> dict[str, Any]:
        parameters = super().todict(skip_default)
        return {
            name: value for name, value in parameters.items() if name != "model" or isinstance(value, str)
        }

    def _kpoints(self, atoms: Atoms) -> np.ndarray:
        """The last structure's mesh, while the cell stays close to the one that it was chosen for."""
        symbols, restart = str(atoms.symbols), self._restart
        held = restart and (self.settings.reference is not None or restart.suits(atoms.cell[:] / Bohr))
        if not (self._mesh and self._mesh[0] == symbols and held):
            self._mesh, self._restart = (symbols, self.settings.kpoints(atoms)), None
        return self._mesh[1]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        if self.atoms is None:
            raise InputError("the calculator has no atoms")
        if system_changes or self._calculation is None:
            self.results, self._calculation = {}, None  # frees the old meshes before the new are made
            self._edge_bands = None
            cell = self.settings.cell(self.atoms, self._options)
            kpoints = self._kpoints(self.atoms)
            restart, self._restart = self._restart, None  # a failure must not leave its history behind
            reference = None if self.settings.reference is None else self.settings.reference / Bohr
            options = self.settings.with_electrons(self._options, self.atoms)
            self._calculation = calculate(cell, kpoints, options, restart, reference)
            self._restart = self._calculation.restart
        for compute, names in GROUPS.items():
            always = compute is results.energies or (compute is results.moments and self.get_spin_polarized())
            if set(names) & set(properties) or (always and names[0] not in self.results):
                self.results |= compute(self._calculation)

    @property
    def calculation(self) -> Calculation:
        """The solved SCF behind the last result, in atomic units."""
        if not self.results:
            raise PropertyNotPresent("there is no solution yet: ask for the energy first")
        if self._calculation is None:
            known = self.results
            self.calculate()
            self.results = known
        assert self._calculation is not None
        return self._calculation

    def get_number_of_spins(self) -> int:
        """With spin-orbit coupling, the lower and the upper state of each pair, so that ASE counts right."""
        return 2 if self._options.soc or self.get_spin_polarized() else 1

    def get_spin_polarized(self) -> bool:
        if self._calculation is not None:
            return self._calculation.options.electrons.spins > 1
        return (
            self.atoms is not None
            and self.settings.with_electrons(self._options, self.atoms).electrons.spins > 1
        )

    def get_magnetic_moment(self, atoms: Atoms | None = None) -> float:
        return self.get_property("magmom", atoms)

    def get_number_of_bands(self) -> int:
        return len(self.get_eigenvalues())

    def get_bz_k_points(self) -> np.ndarray:
        """In the order of ASE's `monkhorst_pack`, which its DOS expects."""
        return self._whole_mesh()[0]

    def get_bz_to_ibz_map(self) -> np.ndarray:
        return self._whole_mesh()[1]

    def _whole_mesh(self) -> tuple[np.ndarray, np.ndarray]:
        system = self.calculation.system
        points = system.crystal.to_user(system.mesh_kpoints)
        order = np.lexsort(points.round(8).T[::-1])
        return points[order], system.own_kpoint[order]

    def _beyond_the_mesh(self) -> tuple[np.ndarray, np.ndarray]:
        """The band edges' k-points and bands, so that ASE's `bandgap` sees them. None if `kpts` was given."""
        spectrum = self.calculation.spectrum
        if self._edge_bands is None:
            self._edge_bands = np.empty((0, 3)), spectrum.mesh_energies[:, :0]
            if self.settings.kpts is None and (edges := spectrum.edges):
                points = np.unique(
                    [edges.valence.kpoint, edges.conduction.kpoint, edges.direct.kpoint], axis=0
                )
                self._edge_bands = points, spectrum.all_energies(points)
        return self._edge_bands

    def get_ibz_k_points(self) -> np.ndarray:
        """The SCF's, and then the band edges, which have no weight."""
        mesh = self.calculation.crystal.to_user(self.calculation.system.kpoints)
        return np.vstack([mesh, self._beyond_the_mesh()[0]])

    def get_k_point_weights(self) -> np.ndarray:
        return np.pad(self.calculation.system.weights, (0, len(self._beyond_the_mesh()[0])))

    def _of_spin(self, values: np.ndarray, kpt: int, spin: int) -> np.ndarray:
        """From (channel, k, band). With spin-orbit coupling, the one channel holds both of ASE's spins."""
        step = self.calculation.spectrum.spins
        return values[spin % len(values), kpt, spin % step :: step]

    def get_eigenvalues(self, kpt: int = 0, spin: int = 0) -> np.ndarray:
        mesh, beyond = self.calculation.spectrum.mesh_energies, self._beyond_the_mesh()[1]
        kpt = range(mesh.shape[1] + beyond.shape[1])[kpt]
        values, kpt = (mesh, kpt) if kpt < mesh.shape[1] else (beyond, kpt - mesh.shape[1])
        return self._of_spin(values, kpt, spin) * Hartree

    def get_occupation_numbers(self, kpt: int = 0, spin: int = 0) -> np.ndarray:
        spectrum, weights = self.calculation.spectrum, self.get_k_point_weights()
        return (
            spectrum.capacity
            * weights[kpt]
            * self._of_spin(spectrum.occupations, kpt % len(weights) if weights[kpt] else 0, spin)
        )

    def get_fermi_level(self) -> float:
        """In an insulator, the middle of the fundamental gap."""
        return self.calculation.spectrum.fermi_level * Hartree

    def band_structure(self, path: BandPath | None = None) -> BandStructure:
        """Of the last SCF, along `path`, the `bandpath` that was set, or the cell's standard path."""
        spectrum = self.calculation.spectrum
        assert self.atoms is not None
        path = path or self.bandpath or self.atoms.cell.bandpath(npoints=200)
        energies = spectrum.all_energies(path.kpts, precise=False)[..., : spectrum.count]
        return BandStructure(path, energies * Hartree, self.get_fermi_level())

    def get_number_of_grid_points(self) -> np.ndarray:
        """Of the fields below, along the cell's vectors."""
        return np.array(UserMesh(self.calculation).shape)

    def get_pseudo_density(self, spin: int | None = None, pad: bool = True) -> np.ndarray:
        """Of the valence electrons, or those of one spin, in 1/Å³."""
        up_and_down = UserMesh(self.calculation).densities() / Bohr**3
        return up_and_down.sum(0) if spin is None else up_and_down[spin]

    def get_electrostatic_potential(self) -> np.ndarray:
        """An electron's potential energy in eV, on the scale of the eigenvalues."""
        return UserMesh(self.calculation).electrostatic_potential() * Hartree

    def get_effective_potential(self, spin: int = 0, pad: bool = True) -> np.ndarray:
        """The same with PBE's exchange and correlation. Exact exchange and the learned term are not local."""
        return UserMesh(self.calculation).effective_potential(spin) * Hartree

    def get_pseudo_wave_function(
        self, band: int = 0, kpt: int = 0, spin: int = 0, broadcast: bool = True, pad: bool = True
    ) -> np.ndarray:
        """In Å^(−3/2), at one of `get_ibz_k_points`, and without spin-orbit coupling."""
        orbitals = UserMesh(self.calculation).orbitals(self.get_ibz_k_points()[kpt], spin, [band])
        return orbitals[0] / Bohr**1.5
