"""Changes each element's potential so that PBE's levels near the gap are those of plane waves."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.units import Hartree
from comparison import FILLED

LEVEL_WEIGHTS = np.array([0.3, 0.4, 1, 1, 0.4, 0.3])
LEVEL_ERROR = 0.02 / Hartree
EXPECTED = 0.02 / Hartree  # by how much a change may be expected to move the gaps that follow it most
LEAST_SLOPE = 0.02  # a parameter that no level follows is still held


def fit_potentials(
    cells: Sequence[Atoms],
    equations: Sequence[tuple[np.ndarray, np.ndarray]],
    elements: list[str],
    folds: Sequence[str],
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
        common = np.average(rows.mean(0), 0, LEVEL_WEIGHTS**2)  # the two codes' zeros differ
        levels.append(((rows - common) * LEVEL_WEIGHTS[:, None]).reshape(-1, rows.shape[-1]) / LEVEL_ERROR)
    largest = np.abs(np.vstack(gaps)[:, :-1]).max(0).reshape(len(elements), -1).clip(min=LEAST_SLOPE)
    ridge = np.diag((largest / EXPECTED).ravel() ** 2)

    normal = sum(own.T @ own for own in levels)

    def solve(without: str | None) -> np.ndarray:
        left = normal - sum(own.T @ own for own, fold in zip(levels, folds, strict=True) if fold == without)
        return np.linalg.solve(left[:-1, :-1] + ridge, left[:-1, -1])

    errors = [own[:, -1] - own[:, :-1] @ solve(fold) for own, fold in zip(gaps, folds, strict=True)]
    return solve(None).reshape(len(elements), -1), errors
