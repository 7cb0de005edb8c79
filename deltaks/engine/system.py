"""A crystal with its pair list, k-points and symmetry: what every term is built on."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.two_centre import two_centre
from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.bloch import Bloch
from deltaks.engine.lattice.geometry import Geometry, cells_within, integer_box
from deltaks.engine.lattice.pairs import Pairs
from deltaks.engine.lattice.symmetry import Operations, Symmetriser


class System:
    def __init__(self, crystal: Crystal, kpoints: np.ndarray, reach: float, symmetry: bool = True) -> None:
        """`kpoints` are the whole mesh. Operators may couple functions that are `reach` apart."""
        self.crystal, self.geometry, self.shells = crystal, crystal.geometry, crystal.shells
        self.device = self.geometry.lattice.device
        self.pairs = Pairs(self.geometry, self.shells.radii.max(1)[crystal.kinds], reach)
        self.bloch = Bloch(crystal, self.pairs)
        self.operations = (
            Operations.of(self.geometry, crystal.magnetic_kinds) if symmetry else Operations.identity()
        )
        self.mesh_kpoints = kpoints
        used, self.irreducible, self.own_kpoint = self.operations.reduce(kpoints)
        self.kpoints = kpoints[self.irreducible]
        self.weights = np.bincount(self.own_kpoint) / len(kpoints)
        self.symmetrise = Symmetriser(used, crystal, self.pairs)

    def zeros(self, dtype: torch.dtype = torch.float64) -> Tensor:
        size = self.shells.size
        return torch.zeros(len(self.pairs) + 1, size, size, dtype=dtype, device=self.device)

    def integrals(self, geometry: Geometry, kinetic: bool = False) -> Tensor:
        """Overlap or kinetic-energy tiles."""
        pairs, near = self.pairs, self.pairs.overlapping
        kinds = [geometry.tensor(self.crystal.kinds[atom[near]]) for atom in (pairs.first, pairs.second)]
        table = two_centre(self.shells, self.shells, self.device, kinetic)
        return self.zeros().index_put((geometry.tensor(near),), table(pairs.vectors(geometry, near), *kinds))

    @cached_property
    def overlap(self) -> Tensor:
        return self.integrals(self.geometry)

    def repeats(self, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """One of each ± pair of cells out to `radius`, and how fully the k-mesh repeats the crystal there."""
        cells = integer_box(cells_within(self.geometry.numpy()[0], radius))
        cells = cells[len(cells) // 2 + 1 :]
        blocks = np.array_split(self.mesh_kpoints, 1 + len(self.mesh_kpoints) // 1000)
        total = np.sum([np.cos(2 * np.pi * cells @ block.T).sum(1) for block in blocks], axis=0)
        return cells, (total / len(self.mesh_kpoints)) ** 2

    def repeats_within(self, radius: float) -> bool:
        cells, repeats = self.repeats(radius)
        return bool((repeats[np.linalg.norm(cells @ self.geometry.numpy()[0], axis=1) < radius] > 0.5).any())

    def normalised(self, density: Tensor) -> Tensor:
        return density * (self.crystal.electrons / (density.mean(0) * self.overlap).sum())

    def _on_site(self, filled: np.ndarray) -> Tensor:
        density = self.zeros()
        density[self.geometry.tensor(self.pairs.on_site)] = self.geometry.tensor(filled).diag_embed()
        return density

    @cached_property
    def free_atoms(self) -> Tensor:
        """The density matrix of free atoms without spin."""
        return self._on_site(
            np.array([s.occupations(self.shells) for s in self.crystal.species])[self.crystal.kinds]
        )

    def first_density(self) -> Tensor:
        """Free atoms with their starting moments."""
        crystal = self.crystal
        if crystal.state.moments is None:
            return self.normalised(self.free_atoms[None])
        shells = np.array([s.unpaired(self.shells) for s in crystal.species])[crystal.kinds]
        spin = self._on_site(shells * np.array(crystal.state.moments)[:, None])
        return self.normalised(torch.stack([self.free_atoms + spin, self.free_atoms - spin]))
