"""The electrostatic potential, and its level in the vacuum on each side of a slab."""

import math

import numpy as np
import torch
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.engine.lattice.vacuum import Vacuum
from deltaks.terms.density import DensityFunctionals
from deltaks.terms.dipole import across, dipole_of


def electrostatic_potential(calculation: Calculation, vacuum: Vacuum | None) -> Tensor:
    """V(G) for an electron, on the scale of the bands, with the dipole correction if there is a `vacuum`."""
    crystal, options, term = calculation.crystal, calculation.options, calculation.term(DensityFunctionals)
    parts = DensityFunctionals(
        term.collocation, options.method.electrostatics(crystal, options.corrections, vacuum)
    )
    return parts.potentials(calculation.solution.fields[term])[0] / crystal.geometry.volume


def vacuum_levels(calculation: Calculation, vacuum: Vacuum) -> np.ndarray:
    """Below the slab and above it, along the user's lattice vector that crosses the vacuum."""
    crystal, term = calculation.crystal, calculation.term(DensityFunctionals)
    waves, (line, phases) = term.waves, across(vacuum, term.waves)
    potential, geometry = electrostatic_potential(calculation, None), crystal.geometry
    middle = (waves.weights[line] * potential[line] * phases.conj()).real.sum()
    dipole = dipole_of(crystal, vacuum, waves)(torch.view_as_complex(calculation.solution.fields[term]))
    area = geometry.volume * geometry.reciprocal[vacuum.axis].norm() / (2 * math.pi)
    half_step = 2 * math.pi * dipole / area
    normal = np.linalg.inv(crystal.reduction)[:, vacuum.axis]  # its Miller indices in the user's cell
    return middle.item() + half_step.item() * np.array([-1, 1]) * np.sign(normal[np.abs(normal).argmax()])
