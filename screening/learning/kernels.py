"""Distances and correlations between rows of descriptors, in NumPy or in torch."""

from types import ModuleType
from typing import Any

import numpy as np


def squared_distances(x: Any, y: Any) -> Any:
    squares = (x**2).sum(1)[:, None] - 2 * x @ y.T + (y**2).sum(1)
    return squares.clip(min=1e-30)  # so that the root has a gradient


def matern(squared: Any, smoothness: float, library: ModuleType = np) -> Any:
    """Of smoothness 3/2 or 5/2 (Rasmussen and Williams, 2006, eq. 4.17)."""
    r = library.sqrt(2 * smoothness * squared)
    polynomial = 1 + r if smoothness == 1.5 else 1 + r * (1 + r / 3)
    return polynomial * library.exp(-r)


def batches(rows: int, size: int = 1000) -> list[slice]:
    """Blocks small enough for the work on each to stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]
