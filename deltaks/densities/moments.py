"""Each atom's magnetic moment: the spin density within a sphere about it, as in Quantum ESPRESSO.

An element's spheres reach halfway to the nearest neighbour that any of its atoms has, with a soft edge.
"""

import numpy as np
import torch

from deltaks.calculation import Calculation
from deltaks.engine.basis.splines import STEP, Spline
from deltaks.engine.grid.free_atoms import SHORTEST, WAVE_STEP
from deltaks.engine.lattice.geometry import Images
from deltaks.terms.density import DensityFunctionals

REACH, SOFT_EDGE = 0.495, 1 / 6  # of the distance to the neighbour; the share of that over which it fades
FARTHEST = 12.0  # bohr; an atom with no neighbour this near counts as having one there
POINTS = 200


def _sphere(radius: float) -> torch.Tensor:
    """Its Fourier transform on multiples of WAVE_STEP."""
    r = radius * (torch.arange(POINTS, dtype=torch.float64) + 0.5) / POINTS
    weights = 4 * np.pi * r * r * radius / POINTS * ((1 - r / radius) / SOFT_EDGE).clamp(max=1)
    return weights @ torch.sinc(r[:, None] * torch.arange(0, SHORTEST, WAVE_STEP) / np.pi)


def atomic_moments(calculation: Calculation) -> np.ndarray:
    crystal, term = calculation.crystal, calculation.term(DensityFunctionals)
    geometry, waves = crystal.geometry, term.waves
    up, down = torch.view_as_complex(calculation.solution.fields[term]) / 2
    distances = Images.around(geometry, geometry.numpy()[1], FARTHEST).distance
    nearest = distances[:, 1:].min(1, initial=FARTHEST)
    strengths = waves.squares.new_zeros(len(crystal), requires_grad=True)
    with torch.enable_grad():  # the sum over the waves at each atom is the transpose of a structure factor
        for kind in range(len(crystal.species)):
            atoms = geometry.tensor(np.flatnonzero(crystal.kinds == kind))
            table = Spline(_sphere(REACH * nearest[crystal.kinds == kind].min()).to(strengths)[None, :, None])
            (sphere,) = table(waves.squares.sqrt() * (STEP / WAVE_STEP), geometry.tensor(np.array(0)))
            waves.dot(sphere * (up - down), waves.structure_factor(strengths[atoms], atoms)).backward()
    assert strengths.grad is not None
    return strengths.grad.cpu().numpy()
