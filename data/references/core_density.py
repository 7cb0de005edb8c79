"""A core density for a potential whose core overlaps its valence, as that of one-electron sodium does.

Without one, exchange and correlation see almost no density at an ion in a roomy site, and its empty s level
lies half an eV too high. The Gaussian and the potential are fitted to all-electron atoms of several charges.
"""

from dataclasses import replace

import numpy as np
from atom import levels
from scipy.optimize import least_squares

from deltaks.corrections import COUPLINGS, shifted
from deltaks.engine.basis.species import Species

CHARGES = np.array([0.0, 0.5, 0.8, 0.97])  # as shares of the valence
WEIGHTS = np.array([1, 0.02, 0.7, 0.02, 0.2, 0, 0])  # of the atom's levels
START = 0.1, 0.8
NARROWEST = {"Na": 0.7, "Mg": 0.55}  # a narrower Gaussian would not fit the element's default mesh
RIDGE = 3e-4


def core_density(species: Species) -> tuple[list[float], np.ndarray]:
    """The Gaussian's height and width, and the changes of the potential that go with it."""
    wanted = np.array([levels(species, charge, bare=True) for charge in species.charge * CHARGES])
    free = np.array(
        [True, *(l < len(species.couplings) and n < len(species.couplings[l]) for l, n in COUPLINGS)]
    )

    def changes(parameters: np.ndarray) -> np.ndarray:
        return np.eye(len(free))[:, free] @ parameters[2:]

    def errors(parameters: np.ndarray) -> np.ndarray:
        trial = shifted(replace(species, core=(parameters[0], parameters[1])), changes(parameters))
        found = np.array([levels(trial, charge) for charge in species.charge * CHARGES])
        return np.append((found - wanted) * WEIGHTS, RIDGE * parameters[2:])

    lowest = [0, NARROWEST[species.symbol], *[-np.inf] * free.sum()]
    start = [*START, *[0.1] * free.sum()]
    best = least_squares(errors, start, bounds=(lowest, np.inf), diff_step=0.02, max_nfev=25).x
    return best[:2].tolist(), changes(best)
