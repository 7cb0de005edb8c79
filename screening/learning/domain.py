"""How far rows lie from a model's data, and the words that say so."""

from collections.abc import Sequence

import numpy as np

from deltaks.screening.learning.kernels import batches, squared_distances


def nearest(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each row's distance to the nearest row of `reference`."""
    least = [squared_distances(x[rows], reference).min(axis=1) for rows in batches(len(x), 2000)]
    return np.sqrt(np.concatenate(least))


def first_flagged(flags: np.ndarray, sentences: Sequence[str]) -> np.ndarray:
    """For each row of `flags` (row, sentence), the first sentence that it flags, or ""."""
    first = np.column_stack([flags, np.ones(len(flags), dtype=bool)]).argmax(axis=1)
    return np.array([*sentences, ""], dtype=object)[first]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two remarks a row as one."""
    result = np.where(first == "", second, first)
    both = np.flatnonzero((first != "") & (second != "") & (first != second))
    result[both] = first[both] + "; " + second[both]
    return result
