"""Uniform k-meshes, in fractional coordinates."""

from collections.abc import Sequence

import numpy as np

SPARSE_SPACING = 0.24  # 1/bohr


def gamma_centred(shape: Sequence[int] | np.ndarray) -> np.ndarray:
    """In the order of PySCF's `make_kpts`, folded into (−½, ½]."""
    points = np.indices(tuple(shape)).reshape(3, -1).T / shape
    return points - (points > 0.5)


def spaced(lattice: np.ndarray, spacing: float) -> np.ndarray:
    """The mesh that VASP's KSPACING gives: points at most `spacing` (2π included) apart along each axis."""
    lengths = 2 * np.pi * np.linalg.norm(np.linalg.inv(lattice), axis=0)
    return np.ceil(lengths / spacing - 1e-6).clip(1, 1e6).astype(int)


def sparse(lattice: np.ndarray) -> np.ndarray:
    """Few points that sum over an insulator's zone well: a quarter step cancels the nearest repeats."""
    shape = spaced(lattice, SPARSE_SPACING)
    return gamma_centred(shape) + 0.25 / shape
