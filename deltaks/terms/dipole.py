"""Removes the field that a polar slab's repeats put on it: E = 2π p² / V, for its dipole p.

Bengtsson, Phys. Rev. B 59, 12301 (1999). The potential is a sawtooth, with its step in mid-vacuum.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.mesh import Waves
from deltaks.engine.lattice.vacuum import Vacuum

STEP_WIDTH = 0.6  # bohr


def across(vacuum: Vacuum, waves: Waves) -> tuple[tuple[slice | int, ...], Tensor]:
    """Where the waves that run across the slab lie, and their smoothed phases exp(−iG·z) at the step."""
    line = tuple(slice(None) if axis == vacuum.axis else 0 for axis in range(3))
    turns = waves.axes[vacuum.axis]
    return line, torch.exp(-2j * math.pi * vacuum.centre * turns - waves.squares[line] * STEP_WIDTH**2 / 2)


def dipole_of(crystal: Crystal, vacuum: Vacuum, waves: Waves) -> Callable[[Tensor], Tensor]:
    """From ρ(G) to the dipole across the slab, with an electron's charge counted as positive."""
    geometry, turns, (line, phases) = waves.geometry, waves.axes[vacuum.axis], across(vacuum, waves)
    sawtooth = 1j * phases * turns / (2 * math.pi * turns.square().clamp(min=1))
    heights = (geometry.fractional[:, vacuum.axis] - vacuum.centre) % 1 - 0.5
    ions = geometry.tensor(crystal.charges) @ heights
    spacing = 2 * math.pi / geometry.reciprocal[vacuum.axis].norm()
    weighted = geometry.volume * waves.weights[line] * sawtooth.conj()
    return lambda density: spacing * ((weighted * density[:, *line].mean(0)).real.sum() - ions)


def dipole_correction(crystal: Crystal, vacuum: Vacuum, waves: Waves) -> Callable[[Tensor], Tensor]:
    dipole = dipole_of(crystal, vacuum, waves)
    return lambda density: 2 * math.pi * dipole(density) ** 2 / waves.geometry.volume
