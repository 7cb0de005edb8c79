"""The sizes of a calculation's real-space meshes."""

import math
from dataclasses import dataclass

import numpy as np

from deltaks.engine.grid.collocation import Collocation
from deltaks.engine.grid.mesh import Shape, mesh_shape
from deltaks.engine.system import System

XC_CUTOFF = 2.0  # the cutoff of PBE's mesh over the density's, during the SCF
FINE_XC_CUTOFF = 4.5  # at most for its energy and forces, and for a hybrid's semilocal part
ENOUGH_FOR_XC = 300.0  # hartree; past this, a finer mesh no longer smooths the forces enough to pay
ENOUGH_IN_THE_SCF = 200.0  # past this, the density's own mesh moves no force by 0.2 meV/Å
SOFT_CUTOFF = 42.0  # of the mesh for smooth copies of the basis, at the default cutoff
LEAST_SAVING = 1.5  # a second mesh pays if its cutoff is this many times lower


@dataclass(frozen=True, eq=False)
class Meshes:
    """Everything that is chosen in steps. It is kept while a cell changes a little, so that nothing jumps."""

    lattice: np.ndarray  # the reduced lattice that the meshes are chosen for
    cutoff: float
    basis_cutoff: float  # the default for this basis, which sets the meshes of exact exchange
    kpoints: int
    exact_atoms: bool  # whether the basis starts with the orbitals of free atoms: see `free_atoms`

    def shape(self, factor: float = 1.0) -> Shape:
        return mesh_shape(self.lattice, factor * self.cutoff)

    @property
    def soft_share(self) -> float:
        """The cutoff of the mesh for smooth copies of the basis, over the density's."""
        share = SOFT_CUTOFF / min(self.basis_cutoff, self.cutoff)
        return share if share * LEAST_SAVING < 1 else 1.0

    @property
    def xc_factor(self) -> float:
        """The cutoff of the mesh for PBE's potential, over the density's."""
        return XC_CUTOFF if min(self.cutoff, self.basis_cutoff) < ENOUGH_IN_THE_SCF else 1.0

    @property
    def final_xc_factor(self) -> float:
        """The cutoff of the mesh for PBE's last energy and its forces, over the density's."""
        return min(max(ENOUGH_FOR_XC / self.basis_cutoff, XC_CUTOFF), FINE_XC_CUTOFF)

    def collocation(self, system: System) -> Collocation:
        share = self.soft_share
        return Collocation(
            system, self.shape(), self.shape(share), math.sqrt(2 * share * self.cutoff), self.exact_atoms
        )

    @property
    def crystal_volume(self) -> float:
        """Of the supercell after which the k-mesh repeats the density matrix."""
        return self.kpoints * abs(np.linalg.det(self.lattice))
