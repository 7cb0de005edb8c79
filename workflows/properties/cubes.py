"""The density, spin density, electrostatic potential and band-edge states, as Gaussian cube files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io.cube import write_cube
from ase.units import Hartree

from deltaks.densities.user_mesh import UserMesh
from deltaks.results import vacuum
from deltaks.workflows.parameters import solved
from deltaks.workflows.properties.band_structure import edge_summary

TITLES = {
    "density": "valence density, electrons/bohr^3",
    "spin": "spin density, electrons/bohr^3",
    "potential": "electrostatic potential energy of an electron, hartree",
    "vbm": "density of the state at the valence band's top, 1/bohr^3",
    "cbm": "density of the state at the conduction band's bottom, 1/bohr^3",
}


@dataclass(frozen=True, eq=False)
class Cubes:
    """`fields` are those of TITLES that the cell has, in atomic units, as cube files are."""

    atoms: Atoms
    fields: dict[str, np.ndarray]
    axis: int  # the lattice vector across a slab's vacuum, or else the longest
    summary: dict[str, Any]

    @property
    def profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Heights in Å along `axis`, and the potential's mean over each plane in eV."""
        means = np.moveaxis(self.fields["potential"], self.axis, 0).mean((1, 2))
        spacing = 1 / np.linalg.norm(self.atoms.cell.reciprocal()[self.axis])
        return np.arange(len(means)) * spacing / len(means), means * Hartree

    def write(self, stem: Path) -> None:
        for name, field in self.fields.items():
            with Path(f"{stem}-{name}.cube").open("w", encoding="utf-8") as file:
                write_cube(file, self.atoms, field, comment=f"deltaks: {TITLES[name]}")
        np.savetxt(
            f"{stem}.csv", np.transpose(self.profile), "%.5f", ",", header="height,potential", comments=""
        )


def cubes(atoms: Atoms, **parameters: Any) -> Cubes:
    """The parameters are the calculator's."""
    calculator = solved(atoms, parameters)
    calculation, summary = calculator.calculation, edge_summary(calculator)[1]
    mesh, axis = UserMesh(calculation), atoms.cell.lengths().argmax()
    up, down = mesh.densities()
    fields = {"density": up + down, "potential": mesh.electrostatic_potential()}
    if summary["spin_polarised"]:
        fields["spin"] = up - down
    if calculation.scalar.edges:
        fields |= {"vbm": mesh.edge_density(conduction=False), "cbm": mesh.edge_density(conduction=True)}
    if calculation.vacuum:
        summary, axis = (
            summary | vacuum(calculation),
            np.abs(mesh.to_user[:, calculation.vacuum.axis]).argmax(),
        )
    return Cubes(atoms.copy(), fields, int(axis), summary | {"cubes": list(fields)})
