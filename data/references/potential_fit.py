"""Changes each element's potential so that PBE's levels near the gap are those of plane waves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.units import Hartree
from comparison import EMPTY, FILLED, ends_of

LEVEL_WEIGHTS = np.array([0.3, 0.4, 1, 1, 0.4, 0.3])
LEVEL_ERROR = 0.02 / Hartree
LEAST_SLOPE = 0.02  # a parameter that no level follows is still held


@dataclass(frozen=True)
class LevelPrior:
    """Chosen by cross-validation over the training references' compounds. In eV."""

    expected: float = 0.02  # by how much a change may be expected to move the gaps that follow it most
    window: float = math.inf  # above the lowest empty level, over which a level's weight falls
    metal: float = 1.0  # the weight of a cell without a gap


def _relevance(reference: Atoms, prior: LevelPrior) -> np.ndarray:
    """(k, band). Far above the gap, a compact basis is not meant to be right."""
    bands, top = reference.info["bands"], reference.info["occupied"]
    bottom, own = bands[:, top].min(), bands[ends_of(reference), top - FILLED : top + EMPTY]
    near = np.exp(-(((own - bottom).clip(min=0) / prior.window) ** 2))
    return near * (1 if bottom > bands[:, top - 1].max() else prior.metal)


def fit_potentials(
    cells: Sequence[Atoms],
    equations: Sequence[tuple[np.ndarray, np.ndarray]],
    elements: list[str],
    folds: Sequence[str],
    prior: LevelPrior,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The changes (element, parameter), and each cell's gap errors in a fit without its fold.

    The potentials of any but the `elements` are held.
    """
    levels, gaps = [], []  # as (row, element × parameter), and last what is missing
    for atoms, (missing, own) in zip(cells, equations, strict=True):
        slopes = np.zeros((*missing.shape, len(elements), own.shape[-1]))
        for kind, symbol in enumerate(sorted(atoms.symbols.species())):
            if symbol in elements:
                slopes[:, :, elements.index(symbol)] = own[:, :, kind]
        rows = np.dstack([slopes.reshape(*missing.shape, -1), missing])
        gaps.append(rows[:, FILLED] - rows[:, FILLED - 1])
        weights = LEVEL_WEIGHTS * _relevance(atoms, prior)
        common = np.tensordot(weights**2, rows, 2) / (weights**2).sum()  # the two codes' zeros differ
        levels.append(((rows - common) * weights[..., None]).reshape(-1, rows.shape[-1]) / LEVEL_ERROR)
    largest = np.abs(np.vstack(gaps)[:, :-1]).max(0).reshape(len(elements), -1).clip(min=LEAST_SLOPE)
    ridge = np.diag((largest * Hartree / prior.expected).ravel() ** 2)

    normal = sum(own.T @ own for own in levels)

    def solve(without: str | None) -> np.ndarray:
        left = normal - sum(own.T @ own for own, fold in zip(levels, folds, strict=True) if fold == without)
        return np.linalg.solve(left[:-1, :-1] + ridge, left[:-1, -1])

    errors = [own[:, -1] - own[:, :-1] @ solve(fold) for own, fold in zip(gaps, folds, strict=True)]
    return solve(None).reshape(len(elements), -1), errors
