"""Fits the correction to plane waves to energies, forces and stresses, as a Gaussian process.

The prior makes pairs of like elements alike at equal multiples of their covalent radii. So a pair that no
reference holds gets its relatives' term, and the references that 61 elements need grow with the elements, not
with their pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from ase.units import Bohr, GPa
from comparison import Difference
from pymatgen.core import Element
from torch.nn.functional import one_hot

from deltaks.terms.plane_wave_correction import (
    CUTOFF,
    PAIR_FUNCTIONS,
    SHORTEST,
    SITE_FUNCTIONS,
    pair_functions,
    radii_of,
    site_functions,
)

VOIGT = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]


@dataclass(frozen=True)
class Prior:
    """Chosen by cross-validation over the training references' compounds. In ASE's units."""

    size: float = 0.015  # of a weight at the sum of the covalent radii
    decay: float = 6.0  # the power of the distance with which that falls
    smoothness: float = 0.17  # the range of log r over which weights are alike
    group: float = 0.35  # how much more alike two elements are if they share a group
    own: float = 0.2  # and if they are the same
    crowding: float = 0.05  # the sizes of a site's weights
    angular: float = 0.035
    energy_error: float = 7e-4  # per atom
    force_error: float = 5e-3
    stress_error: float = 0.03 * GPa
    offset: float = 0.005  # of an element's zero of energy between two cutoffs


def pairs_of(elements: Sequence[str]) -> list[tuple[str, str]]:
    return list(combinations_with_replacement(sorted(elements), 2))


def design(atoms: Atoms, elements: Sequence[str]) -> np.ndarray:
    """(row, weight): the energy per atom, forces and stress that each weight gives if it is 1 eV."""
    centres, others, vectors = map(torch.tensor, neighbor_list("ijD", atoms, CUTOFF * Bohr))
    symbols, pairs = atoms.get_chemical_symbols(), {pair: n for n, pair in enumerate(pairs_of(elements))}
    bonds = [
        pairs[min(symbols[i], symbols[j]), max(symbols[i], symbols[j])]
        for i, j in zip(centres, others, strict=True)
    ]
    by_pair = one_hot(torch.tensor(bonds), len(pairs)).double().T / 2
    by_site = one_hot(torch.tensor([elements.index(s) for s in symbols]), len(elements)).double().T
    bohrs = vectors.requires_grad_() / Bohr
    sites = site_functions(bohrs, centres, others, torch.tensor(radii_of(symbols)))
    energies = torch.cat([(by_pair @ pair_functions(bohrs)).flatten(), (by_site @ sites).flatten()])
    used = energies.abs() > 1e-9
    units = torch.eye(int(used.sum()), dtype=torch.float64)
    (pulls,) = torch.autograd.grad(energies[used], vectors, units, is_grads_batched=True)
    forces = (
        pulls.new_zeros(len(units), len(atoms), 3).index_add(1, centres, pulls).index_add(1, others, -pulls)
    )
    stress = (pulls.mT @ vectors)[:, *VOIGT] / atoms.get_volume()
    rows = np.zeros((7 + 3 * len(atoms), len(energies)))
    rows[:, used] = torch.cat([energies[used, None] / len(atoms), forces.flatten(1), stress], 1).detach().T
    return rows


def covariance(elements: Sequence[str], prior: Prior) -> np.ndarray:
    """Of the weights of the pairs, and then of the sites."""
    groups = np.array([Element(symbol).group * (symbol != "H") for symbol in elements])
    alike = (
        1
        - prior.group
        - prior.own
        + prior.group * (groups[:, None] == groups)
        + prior.own * np.eye(len(groups))
    )
    a, b = np.array([[elements.index(symbol) for symbol in pair] for pair in pairs_of(elements)]).T
    between_pairs = alike[a][:, a] * alike[b][:, b] + alike[a][:, b] * alike[b][:, a]
    radii = radii_of(list(elements))
    stretch = np.log(np.geomspace(SHORTEST, CUTOFF, PAIR_FUNCTIONS) / (radii[a] + radii[b])[:, None]).ravel()
    sizes = prior.size * np.exp(-prior.decay * stretch.clip(min=0))
    along_r = np.exp(-(((stretch[:, None] - stretch) / prior.smoothness) ** 2) / 2) * np.outer(sizes, sizes)
    pairs = np.kron(between_pairs, np.ones((PAIR_FUNCTIONS, PAIR_FUNCTIONS))) * along_r
    sites = np.repeat([prior.crowding, prior.angular], SITE_FUNCTIONS // 2) ** 2
    return scipy.linalg.block_diag(pairs, np.kron(alike, np.diag(sites)))


class EnergyFit:
    """The weights, then each element's zero of energy, then its zero at each of the references' cutoffs."""

    def __init__(
        self, cells: Sequence[Atoms], differences: Sequence[Difference], elements: Sequence[str]
    ) -> None:
        self.elements, cutoffs = elements, sorted({atoms.info["cutoff"] for atoms in cells})
        shares = np.array([[np.mean(atoms.symbols == symbol) for symbol in elements] for atoms in cells])
        energies = np.array([d.energy / len(atoms) for atoms, d in zip(cells, differences, strict=True)])
        energies -= shares @ np.linalg.lstsq(shares, energies)[0]
        self.blocks, self.targets = [], []
        for atoms, difference, own, energy in zip(cells, differences, shares, energies, strict=True):
            rows = design(atoms, elements)
            zeros = np.kron([1, *np.equal(cutoffs, atoms.info["cutoff"])], own)
            self.blocks.append(np.hstack([rows, np.outer(np.arange(len(rows)) == 0, zeros)]))
            self.targets.append(np.concatenate([[energy], difference.forces.ravel(), difference.stress]))

    def _covariance(self, prior: Prior) -> np.ndarray:
        weights, count = covariance(self.elements, prior), len(self.elements)
        zeros = np.full(self.blocks[0].shape[1] - len(weights), prior.offset**2)
        zeros[:count] = 1.0
        return scipy.linalg.block_diag(weights, np.diag(zeros))

    def solve(self, prior: Prior, folds: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Weights (pair, function) and (element, function) in eV; each cell's errors without its fold."""
        rows, target = np.vstack(self.blocks), np.concatenate(self.targets)
        noise = np.concatenate(
            [
                [prior.energy_error, *[prior.force_error] * (len(t) - 7), *[prior.stress_error] * 6]
                for t in self.targets
            ]
        )
        cross = self._covariance(prior) @ (rows / noise[:, None]).T
        inverse = scipy.linalg.inv(rows / noise[:, None] @ cross + np.eye(len(rows)), assume_a="pos")
        dual, errors = inverse @ (target / noise), np.empty(len(rows))
        sizes = list(map(len, self.targets))
        for fold in set(folds):  # Rasmussen and Williams (2006), eq. 5.12, for a block of rows
            held = np.repeat(np.equal(folds, fold), sizes)
            errors[held] = np.linalg.solve(inverse[np.ix_(held, held)], dual[held]) * noise[held]
        counts = len(pairs_of(self.elements)) * PAIR_FUNCTIONS, len(self.elements) * SITE_FUNCTIONS
        pairs, sites, _ = np.split(cross @ dual, np.cumsum(counts))
        return (
            pairs.reshape(-1, PAIR_FUNCTIONS),
            sites.reshape(-1, SITE_FUNCTIONS),
            np.split(errors, np.cumsum(sizes)[:-1]),
        )
