"""A PySCF cell as the engine sees it: a reduced lattice, wrapped atoms and their species."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from deltaks.engine.basis.radial import Shells
from deltaks.engine.basis.species import Species, basis_shells
from deltaks.engine.electrons import Electrons
from deltaks.engine.lattice.geometry import Geometry
from deltaks.errors import InputError


@dataclass(frozen=True, eq=False)
class Crystal:
    geometry: Geometry
    species: tuple[Species, ...]
    kinds: np.ndarray  # each atom's index in `species`
    shells: Shells
    reduction: np.ndarray  # integers: the engine's lattice is reduction @ the user's
    wraps: np.ndarray  # the user's positions are (fractional + wraps) @ lattice
    state: Electrons

    @classmethod
    def from_cell(
        cls,
        cell: Any,
        tail: Callable[[Sequence[Species]], float],
        device: str,
        reduction: np.ndarray,
        state: Electrons,
    ) -> Crystal:
        if cell.dimension != 3 or cell.cart or cell.has_ecp_soc() or len(cell._ecpbas):
            raise InputError("the cell must be 3D, with spherical functions and GTH potentials")
        labels = [cell.atom_symbol(atom) for atom in range(cell.natm)]
        _, examples, kinds = np.unique(labels, return_index=True, return_inverse=True)
        species = tuple(Species.from_cell(cell, atom) for atom in examples.tolist())
        lattice = reduction @ cell.lattice_vectors()
        wraps, fractional = np.divmod(cell.atom_coords() @ np.linalg.inv(lattice), 1)
        geometry = Geometry(torch.tensor(lattice, device=device), torch.tensor(fractional, device=device))
        return cls(
            geometry,
            species,
            kinds,
            basis_shells(species, tail(species)),
            reduction,
            wraps.astype(int),
            state,
        )

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def symbols(self) -> list[str]:
        return [self.species[kind].symbol for kind in self.kinds]

    @property
    def charges(self) -> np.ndarray:
        return np.array([s.charge for s in self.species], float)[self.kinds]

    @cached_property
    def electrons(self) -> float:
        return float(self.charges.sum() - self.state.charge)

    @property
    def occupied(self) -> int:
        """The filled bands of a closed shell."""
        return int(self.electrons // 2)

    @property
    def is_closed_shell(self) -> bool:
        return self.state.spins == 1 and self.electrons % 2 == 0

    @cached_property
    def magnetic_kinds(self) -> np.ndarray:
        """Atoms that symmetry may exchange have the same species and the same starting moment."""
        moments = np.round(self.state.moments or np.zeros(len(self)), 3) + 0.0
        return np.unique([self.kinds, moments], axis=1, return_inverse=True)[1]

    @cached_property
    def slots(self) -> np.ndarray:
        """Each of PySCF's basis functions among the (atom × slot) padded ones."""
        own = [s.slots(self.shells) for s in self.species]
        return np.concatenate([atom * self.shells.size + own[k] for atom, k in enumerate(self.kinds)])

    @cached_property
    def layouts(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The distinct sets of slots that the atoms use, and each atom's index among them."""
        used = self.shells.radii[:, self.shells.radial_of] > 0
        masks, own = np.unique(used, axis=0, return_inverse=True)
        return [np.flatnonzero(mask) for mask in masks], own[self.kinds]

    def to_engine(self, kpoints: np.ndarray) -> np.ndarray:
        """Fractional k-points of the user's cell, as those of the reduced one."""
        return np.reshape(kpoints, (-1, 3)) @ self.reduction.T

    def to_user(self, kpoints: np.ndarray) -> np.ndarray:
        """The inverse of `to_engine`, folded into (−½, ½]."""
        kpoints = np.round(kpoints @ np.linalg.inv(self.reduction.T), 12)
        return kpoints - np.ceil(kpoints - 0.5)
