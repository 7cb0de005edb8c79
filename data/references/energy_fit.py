"""Fits the correction to plane waves to energies, forces and stresses, as a Gaussian process.

The prior makes pairs of like elements alike at equal multiples of their covalent radii. So a pair that no
reference holds gets its relatives' term, and the references that 61 elements need grow with the elements, not
with their pairs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain, combinations_with_replacement, product

import numpy as np
import scipy.linalg
import torch
from ase import Atoms
from ase.neighborlist import neighbor_list
from ase.units import Bohr, GPa
from comparison import Difference
from pymatgen.core import Element
from scipy import sparse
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


Pair = tuple[str, str]


@dataclass(frozen=True)
class Prior:
    """Chosen by cross-validation over the training references' compounds. In ASE's units."""

    size: float = 0.015  # of a weight at the sum of the covalent radii
    decay: float = 6.0  # the power of the distance with which that falls
    smoothness: float = 0.17  # the range of log r over which weights are alike
    block: float = 0.0  # how much more alike two elements are if they are of one kind, as `_kind` has them
    group: float = 0.35  # if they share a group
    own: float = 0.2  # and if they are the same
    crowding: float = 0.05  # the sizes of a site's weights
    angular: float = 0.035
    energy_error: float = 7e-4  # per atom
    force_error: float = 5e-3
    stress_error: float = 0.03 * GPa
    offset: float = 0.005  # of an element's zero of energy between two cutoffs


def pairs_of(elements: Sequence[str]) -> list[Pair]:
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


def _kind(element: Element) -> tuple[bool, ...]:
    return (
        element.is_transition_metal,
        element.group < 3,
        element.X > 2.5,
        element.row < 3 or (element.row == 4),
    )


def likeness(elements: Sequence[str], prior: Prior) -> np.ndarray:
    groups = np.array([Element(symbol).group * (symbol != "H") for symbol in elements])
    kinds = np.array([_kind(Element(symbol)) for symbol in elements])
    shared = prior.block * (kinds[:, None] == kinds).all(2) + prior.group * (groups[:, None] == groups)
    return 1 - prior.block - prior.group - prior.own + shared + prior.own * np.eye(len(groups))


def pair_covariance(first: Sequence[Pair], second: Sequence[Pair], prior: Prior) -> np.ndarray:
    """Of the weights of two lists of pairs."""
    elements = sorted({symbol for pair in (*first, *second) for symbol in pair})
    alike, radii = likeness(elements, prior), radii_of(elements)
    (a, b), (c, d) = (np.searchsorted(elements, pairs).T for pairs in (first, second))
    between = alike[a][:, c] * alike[b][:, d] + alike[a][:, d] * alike[b][:, c]
    centres = np.geomspace(SHORTEST, CUTOFF, PAIR_FUNCTIONS)
    left, right = (np.log(centres / (radii[i] + radii[j])[:, None]) for i, j in ((a, b), (c, d)))
    matrix = (
        np.exp(-(((left[:, :, None, None] - right) / prior.smoothness) ** 2) / 2) * between[:, None, :, None]
    )
    left, right = (prior.size * np.exp(-prior.decay * stretch.clip(min=0)) for stretch in (left, right))
    return (matrix * left[:, :, None, None] * right).reshape(left.size, right.size)


class EnergyFit:
    """Of the sites of the `free` elements, and of the pairs that hold one.

    The columns are the weights of the pairs that the cells have, those of the sites, each element's zero of
    energy, and its zero at each of the references' cutoffs.
    """

    def __init__(
        self, cells: Sequence[Atoms], differences: Sequence[Difference], free: Sequence[str]
    ) -> None:
        present = [sorted(atoms.symbols.species()) for atoms in cells]
        self.free, self.elements = sorted(free), sorted(set(chain(*present)))
        self.pairs = sorted({pair for own in present for pair in self.free_pairs(own)})
        names = [(pair, n) for pair in self.pairs for n in range(PAIR_FUNCTIONS)]
        names += [(symbol, n) for symbol in self.free for n in range(SITE_FUNCTIONS)]
        columns, cutoffs = (
            {name: n for n, name in enumerate(names)},
            sorted({a.info["cutoff"] for a in cells}),
        )
        shares = np.array([[np.mean(atoms.symbols == symbol) for symbol in self.elements] for atoms in cells])
        energies = np.array([d.energy / len(atoms) for atoms, d in zip(cells, differences, strict=True)])
        energies -= shares @ np.linalg.lstsq(shares, energies)[0]
        blocks, self.targets = [], []
        for atoms, own, difference, share, energy in zip(
            cells, present, differences, shares, energies, strict=True
        ):
            rows = design(atoms, own)
            local = [*product(pairs_of(own), range(PAIR_FUNCTIONS)), *product(own, range(SITE_FUNCTIONS))]
            block = np.zeros((len(rows), len(columns) + 1))  # the last takes the weights that are held
            block[:, [columns.get(name, -1) for name in local]] = rows
            zeros = np.kron([1, *np.equal(cutoffs, atoms.info["cutoff"])], share)
            blocks.append(
                sparse.csr_array(np.hstack([block[:, :-1], np.outer(np.arange(len(rows)) == 0, zeros)]))
            )
            self.targets.append(np.concatenate([[energy], difference.forces.ravel(), difference.stress]))
        self.rows = sparse.vstack(blocks)

    def free_pairs(self, elements: Sequence[str]) -> list[Pair]:
        return [pair for pair in pairs_of(elements) if not set(pair).isdisjoint(self.free)]

    def _covariance(self, prior: Prior) -> np.ndarray:
        pairs = pair_covariance(self.pairs, self.pairs, prior)
        sizes = np.repeat([prior.crowding, prior.angular], SITE_FUNCTIONS // 2) ** 2
        sites = np.kron(likeness(self.free, prior), np.diag(sizes))
        zeros = np.full(self.rows.shape[1] - len(pairs) - len(sites), prior.offset**2)
        zeros[: len(self.elements)] = 1.0
        return scipy.linalg.block_diag(pairs, sites, np.diag(zeros))

    def solve(self, prior: Prior, folds: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
        """What `weights` takes, and each cell's errors without its fold."""
        target, sizes = np.concatenate(self.targets), list(map(len, self.targets))
        noise = np.concatenate(
            [[prior.energy_error, *[prior.force_error] * (n - 7), *[prior.stress_error] * 6] for n in sizes]
        )
        rows = sparse.csr_array(self.rows / noise[:, None])
        inverse = scipy.linalg.inv(
            rows @ (rows @ self._covariance(prior)).T + np.eye(len(noise)), assume_a="pos"
        )
        dual, errors = inverse @ (target / noise), np.empty(len(noise))
        for fold in set(folds):  # Rasmussen and Williams (2006), eq. 5.12, for a block of rows
            held = np.repeat(np.equal(folds, fold), sizes)
            errors[held] = np.linalg.solve(inverse[np.ix_(held, held)], dual[held]) * noise[held]
        return rows.T @ dual, np.split(errors, np.cumsum(sizes)[:-1])

    def weights(
        self, pulls: np.ndarray, prior: Prior, elements: Sequence[str]
    ) -> tuple[dict[Pair, np.ndarray], dict[str, np.ndarray]]:
        """In eV, of every free pair of `elements` and of each free site."""
        count, wanted = len(self.pairs) * PAIR_FUNCTIONS, self.free_pairs(elements)
        parts = [
            pair_covariance(some, self.pairs, prior) @ pulls[:count]
            for some in batched(wanted, 100, strict=False)
        ]
        sites = (self._covariance(prior)[count:] @ pulls)[: len(self.free) * SITE_FUNCTIONS]
        return (
            dict(zip(wanted, np.concatenate(parts).reshape(-1, PAIR_FUNCTIONS), strict=True)),
            dict(zip(self.free, sites.reshape(-1, SITE_FUNCTIONS), strict=True)),
        )
