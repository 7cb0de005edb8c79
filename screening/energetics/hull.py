"""Energy of the best mixture of competing phases at a composition, for many compositions at once."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np


def _system(species: np.ndarray) -> np.ndarray:
    return species @ 128 ** np.arange(species.shape[-1])[::-1]


@dataclass(frozen=True)
class Hull:
    """Binary and ternary phases. Species rise along a row; a binary's first is 0, with fraction 0."""

    species: np.ndarray  # (phase, 3)
    fraction: np.ndarray  # (phase, 3), atomic
    energy: np.ndarray  # formation energy in eV/atom

    @cached_property
    def _by_system(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        system = _system(self.species.astype(int))
        order = np.argsort(system, kind="stable")
        count = np.bincount(system, minlength=128**3).astype(np.int32)
        start = np.cumsum(count, dtype=np.int32) - count
        return start, count, self.fraction[order].astype(np.float32), self.energy[order].astype(np.float32)

    def solve(self, species: np.ndarray, fraction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hull energy (eV/atom) and each element's chemical potential (eV), for arrays (row, element).

        A row's species are distinct and rising. A phase with the row's own composition is left out, so
        the result never holds the energy that it helps to predict.
        """
        start, count, _, _ = self._by_system
        k = species.shape[1]
        # Column 0 of `padded` is the empty first place of the binaries.
        subsets = np.array(list(combinations(range(k + 1), 3)))
        padded = np.column_stack([np.zeros(len(species), dtype=int), species])
        systems = _system(padded[:, subsets])
        starts, counts = start[systems], count[systems]
        potential = np.zeros(species.shape, dtype=np.float32)
        # Rows with like numbers of phases go together, so that little of each block is padding.
        order = np.argsort(counts.sum(axis=1))
        for rows in np.array_split(order, 1 + len(order) // 1000):
            phases = self._candidates(starts[rows], counts[rows], subsets)
            if k <= 3:
                phases[np.abs(phases[:, :, 1:] - fraction[rows, None]).max(axis=2) < 1e-4] = 0
            potential[rows] = _simplex(phases, fraction[rows])
        return (potential * fraction).sum(axis=1), potential

    def _candidates(self, starts: np.ndarray, counts: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        """(row, phase, energy then fractions), padded with zeros."""
        _, _, fraction, energy = self._by_system
        totals, flat = counts.sum(axis=1), counts.ravel()
        running = np.arange(totals.sum())
        phase = running + np.repeat(starts.ravel() - (flat.cumsum() - flat), flat)
        width, depth = totals.max(initial=0) + 1, subsets.max() + 1
        slot = depth * (
            running + np.repeat(np.arange(len(totals)) * width - (totals.cumsum() - totals), totals)
        )
        table = np.zeros(len(totals) * width * depth, dtype=np.float32)
        table[slot[:, None] + np.repeat(np.tile(subsets, (len(totals), 1)), flat, axis=0)] = fraction[phase]
        table[slot] = energy[phase]
        return table.reshape(len(totals), width, depth)


def _simplex(phases: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Chemical potentials at the optimum, by the revised simplex method from the pure elements."""
    n, k = target.shape
    result = np.zeros((n, k), dtype=np.float32)
    active = np.arange(n)
    # A slight, uneven excess of each element breaks ties, so that the method cannot cycle.
    amounts = (target + 2e-5 * np.sqrt(np.arange(2, k + 2))).astype(np.float32)
    inverse = np.tile(np.eye(k, dtype=np.float32), (n, 1, 1))
    price = np.tile(np.eye(1, k + 1, dtype=np.float32), (n, 1))  # 1, then minus the potentials
    for _ in range(40 * k):
        gain = np.matmul(phases, price[:, :, None])[:, :, 0]
        entering = gain.argmin(axis=1)
        best = gain[np.arange(len(active)), entering]
        result[active] = -price[:, 1:]
        going = best < -1e-5
        if not going.all():
            active, phases, amounts, inverse, price, entering, best = (
                array[going] for array in (active, phases, amounts, inverse, price, entering, best)
            )
        if not len(active):
            break
        rows = np.arange(len(active))
        direction = np.einsum("nij,nj->ni", inverse, phases[rows, entering, 1:])
        ratio = np.where(direction > 1e-5, amounts / np.maximum(direction, 1e-5), np.inf)
        leaving = ratio.argmin(axis=1)
        step, pivot = ratio[rows, leaving], inverse[rows, leaving] / direction[rows, leaving, None]
        amounts -= step[:, None] * direction
        inverse -= direction[:, :, None] * pivot[:, None, :]
        amounts[rows, leaving], inverse[rows, leaving] = step, pivot
        price[:, 1:] -= best[:, None] * pivot
    return result


def merge_repeats(species: np.ndarray, amount: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with each species once and rising, after zeros, and their atomic fractions."""
    same = species[:, :, None] == species[:, None, :]
    total = np.einsum("nij,nj->ni", same, amount * (species > 0))
    species = species * ~np.tril(same, -1).any(axis=2)
    order = np.argsort(species, axis=1)
    species, total = (np.take_along_axis(array, order, axis=1) for array in (species, total * (species > 0)))
    return species, total / total.sum(axis=1, keepdims=True)


def solve_any(hull: Hull, species: np.ndarray, amount: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Hull.solve` for rows in any order, with repeats and vacancies. Potentials follow `species`."""
    merged, fraction = merge_repeats(species, amount)
    energy, potential = np.zeros(len(species)), np.zeros(species.shape)
    count = (merged > 0).sum(axis=1)
    for k in np.unique(count[count > 1]):
        rows = count == k
        energy[rows], potential[rows, -k:] = hull.solve(merged[rows, -k:], fraction[rows, -k:])
    return energy, np.einsum("nij,nj->ni", species[:, :, None] == merged[:, None, :], potential)
