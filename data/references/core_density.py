"""A core density for a potential whose core overlaps its valence, as that of one-electron sodium does.

Without one, exchange and correlation see almost no density at an ion in a roomy site, and its empty s level
lies half an eV too high. The Gaussian and the potential are fitted to all-electron atoms of several charges.
"""

from dataclasses import replace

import numpy as np
from atom import levels
from core_exchange import LevelFit
from elements import ionic_charge
from scipy.optimize import least_squares

from deltaks.corrections import COUPLINGS, shifted
from deltaks.engine.basis.species import Species

CHARGES = np.array([0.0, 0.5, 0.8, 0.97])  # as shares of the valence
WEIGHTS = np.array([1, 0.02, 0.7, 0.02, 0.2, 0, 0])  # of the atom's levels
START = 0.1, 0.8
NARROWEST = {"Na": 0.7, "Mg": 0.55}  # a narrower Gaussian would not fit the element's default mesh
RIDGE = 3e-4
HOLLOW, HOLLOW_STEPS = (0.2, 0.7), 10  # about the height of the valence density around the hollow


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


def filled_hollow(species: Species) -> tuple[list[float], np.ndarray]:
    """The same for an atom whose 4f orbitals lie where its valence density all but vanishes.

    There exchange goes as the cube root of their own occupation, and an SCF with them near the Fermi level
    does not converge. A Gaussian fills the hollow, and the potential changes so that the levels stay.
    """
    charge, filled = ionic_charge(species.symbol), replace(species, core=HOLLOW)
    fit, wanted, changes = LevelFit(filled, charge), levels(species, charge), np.zeros(1 + len(COUPLINGS))
    for _ in range(HOLLOW_STEPS):
        changes += fit.step(wanted - levels(shifted(filled, changes), charge), changes)
    return list(HOLLOW), changes
