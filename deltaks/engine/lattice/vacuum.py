"""The empty layer between a slab and its next repeat."""

from dataclasses import dataclass

import numpy as np

SKIN = 5.0  # bohr that the outermost atoms of the two faces fill
THINNEST = 13.0  # bohr between two planes of nuclei, about 7 Å; no crystal has so wide a gap


@dataclass(frozen=True)
class Vacuum:
    axis: int  # the lattice vector that crosses it
    centre: float  # as a fraction of that vector
    share: float  # of the cell, with a layer for the outermost atoms left out


def vacua(lattice: np.ndarray, fractional: np.ndarray) -> list[Vacuum]:
    """Of a reduced lattice: one for a slab, two for a wire and three for a molecule."""
    found = []
    for axis, spacing in enumerate(1 / np.linalg.norm(np.linalg.inv(lattice), axis=0)):
        planes = np.sort(fractional[:, axis] % 1)
        gaps = np.diff(planes, append=planes[0] + 1)
        if gaps.max() * spacing > THINNEST:
            found.append(
                Vacuum(axis, float(planes[gaps.argmax()] + gaps.max() / 2) % 1, gaps.max() - SKIN / spacing)
            )
    return found
