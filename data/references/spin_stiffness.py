"""A pseudo-atom's d shell is too easily polarised, since exchange does not see the core under it.

A term ½ ∫ κ(r) m(r)², with a Gaussian κ, gives it the polarisation energy of the all-electron atom.
"""

import numpy as np
from ase.data import atomic_numbers
from atom import VOLUME, Atom, R, configurations, solve
from pyscf.dft import libxc

from deltaks.engine.basis.species import Species
from deltaks.terms.spin_stiffness import WIDTH

LEAST_MOMENT, MOST_MOMENT = 1.0, 4.0  # μB; between these, the shell is polarised as far as it can be


def _polarised(atom: Atom, moment: float) -> tuple[float, np.ndarray]:
    """What PBE gains, at fixed orbitals, and the spin density."""
    shell = len(atom.occupations[2]) - 1
    u, slope = atom.orbitals[2][shell], atom.slopes[2][shell]
    spin = moment * np.array([u * u, 2 * u * slope]) / (4 * np.pi)

    def energy(own: np.ndarray) -> float:
        channels = np.pad([(atom.density + own) / 2, (atom.density - own) / 2], ((0, 0), (0, 2), (0, 0)))
        channels[:, 0] = channels[:, 0].clip(min=0)
        return 4 * np.pi * VOLUME @ (atom.density[0] * libxc.eval_xc("PBE", channels, spin=1, deriv=0)[0])

    return energy(spin) - energy(0 * spin), spin[0]


def spin_stiffness(species: Species, ionic_charge: float) -> float:
    """The height of κ."""
    whole, valence = configurations(species, ionic_charge)
    moment = float(np.clip(min(valence[2][-1], 10 - valence[2][-1]), LEAST_MOMENT, MOST_MOMENT))
    exact = _polarised(solve(whole, atomic_numbers[species.symbol]), moment)[0]
    pseudo, spin = _polarised(solve(valence, species), moment)
    print(f"{species.symbol}'s polarisation energy is {pseudo / exact - 1:+.1%} off")
    return (exact - pseudo) / (2 * np.pi * VOLUME @ (np.exp(-((R / WIDTH) ** 2) / 2) * spin**2))
