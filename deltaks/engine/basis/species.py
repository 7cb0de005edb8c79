"""What the engine needs of an element: its basis and its GTH pseudopotential."""

import hashlib
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from deltaks.engine.basis.radial import Gaussians, Shells
from deltaks.errors import InputError

PROJECTOR_TAIL = 1e-6


def gth_projectors(channels: list[tuple[float, Any]]) -> tuple[tuple[Gaussians, ...], tuple[Any, ...]]:
    """The projectors and their couplings, from the radius and the matrix of each l."""
    projectors = []
    for l, (radius, coupling) in enumerate(channels):
        for n in range(len(coupling)):
            power = l + 2 * n + 1.5
            norm = math.sqrt(2 / math.gamma(power)) / radius**power
            projectors.append(Gaussians(l, (0.5 / radius**2,), (norm,), n))
    return tuple(projectors), tuple(tuple(map(tuple, coupling)) for _, coupling in channels)


@dataclass(frozen=True)
class Species:
    """Hartwigsen, Goedecker and Hutter, Phys. Rev. B 58, 3641 (1998), define the potential's parameters."""

    symbol: str
    basis: tuple[Gaussians, ...]
    electrons: tuple[int, ...]  # valence electrons of each l
    local_radius: float
    local_coefficients: tuple[float, ...]
    projectors: tuple[Gaussians, ...]
    couplings: tuple[tuple[tuple[float, ...], ...], ...]  # h_ij of each l
    # The height and width of a Gaussian that stands for the core's density in exchange and correlation.
    core: tuple[float, float] | None = None

    @classmethod
    def from_cell(cls, cell: Any, atom: int) -> Species:
        label = cell.atom_symbol(atom)
        symbol = cell.atom_pure_symbol(atom)
        potential = (cell._pseudo or {}).get(label) or (cell._pseudo or {}).get(symbol)
        if potential is None or len(cell.atom_shell_ids(atom)) == 0:
            raise InputError(f"{label} needs a basis and a GTH pseudopotential")
        basis = tuple(
            Gaussians(int(cell.bas_angular(shell)), tuple(cell.bas_exp(shell).tolist()), tuple(contraction))
            for shell in cell.atom_shell_ids(atom)
            for contraction in cell._libcint_ctr_coeff(shell).T.tolist()
        )
        projectors, couplings = gth_projectors([(radius, h) for radius, _, h, *_ in potential[5:]])
        electrons, radius, _, local = potential[:4]
        return cls(symbol, basis, tuple(electrons), radius, tuple(local), projectors, couplings)

    @property
    def charge(self) -> int:
        return sum(self.electrons)

    @property
    def fingerprint(self) -> str:
        """A hash of this basis and potential. Labels and models store it, so it must never change."""
        numbers: list[float] = [*self.electrons, self.local_radius, *self.local_coefficients]
        numbers += [value for matrix in self.couplings for row in matrix for value in row]
        for function in self.basis + self.projectors:
            numbers += [function.l, *function.exponents, *function.coefficients]
        return hashlib.sha256(" ".join(f"{x + 0.0:.4e}" for x in numbers).encode()).hexdigest()[:12]

    def slots(self, shells: Shells) -> np.ndarray:
        """Where each of this atom's functions, in PySCF's order, lies in the padded layout."""
        ls = [f.l for f in self.basis]
        starts = [shells.slot(l, ls[:i].count(l)) for i, l in enumerate(ls)]
        return np.concatenate([start + np.arange(2 * l + 1) for start, l in zip(starts, ls, strict=True)])

    def occupations(self, shells: Shells) -> np.ndarray:
        """The free atom's electrons, spread over its first functions of each l."""
        left, filled = [*self.electrons, *[0] * 8], []
        for function in self.basis:
            size = 2 * function.l + 1
            share = min(left[function.l], 2 * size)
            left[function.l] -= share
            filled += [share / size] * size
        padded = np.zeros(shells.size)
        padded[self.slots(shells)] = filled
        return padded

    def unpaired(self, shells: Shells) -> np.ndarray:
        """Where a starting moment of one μB goes: to a transition metal's d shell, or to the last one."""
        _, p, d, *_ = *self.electrons, 0, 0
        l = 2 if d and p % 6 == 0 else 1 if p % 6 else 0
        start = shells.slot(l, max(self.electrons[l] - 1, 0) // (4 * l + 2))
        return np.isin(range(shells.size), start + np.arange(2 * l + 1)) / (2 * l + 1)


@lru_cache(maxsize=4)
def basis_shells(species: tuple[Species, ...], tail: float) -> Shells:
    return Shells.tabulate([s.basis for s in species], tail)


@lru_cache(maxsize=4)
def projector_shells(species: tuple[Species, ...]) -> Shells:
    return Shells.tabulate([s.projectors for s in species], PROJECTOR_TAIL)
