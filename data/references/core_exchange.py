"""Exact exchange with the core, as a change of each element's potential. No solid enters.

A potential that was fitted to PBE freezes the exchange between valence and core at PBE's level. There are two
independent estimates of what a hybrid adds. We take their mean, and their difference as its error.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from atom import LEVELS, VOLUME, Atom, configurations, levels, local_potential, local_shape, projectors, solve
from pyscf.gto.basis import parse_cp2k_pp
from pyscf.pbc.gto import pseudo

from deltaks.corrections import COUPLINGS, shifted
from deltaks.engine.basis.species import Species, gth_projectors

SHARE = 0.25
WITH_4F = "Ba", "La"  # elsewhere the lowest f level is no orbital of the atom
WINDOW = 0.6  # hartree above the highest filled level, at which a level's weight has fallen by e
DISAGREEMENT = 0.3, 0.01  # a share of the largest shift of a level, and hartree more
RIDGE, TOLERANCE = 1e-5, 5e-5


def slopes(species: Species, l: int, orbital: np.ndarray) -> np.ndarray:
    """Of a level, with respect to each parameter of the potential that may change."""
    overlaps = dict(enumerate(projectors(species, l) * VOLUME @ orbital))
    separable = [overlaps.get(n, 0) ** 2 * (own == l) for own, n in COUPLINGS]
    return np.array([VOLUME @ (local_shape(species) * orbital**2), *separable])


class LevelFit:
    """Least squares for the changes of a potential that move its atom's levels by given amounts."""

    def __init__(self, species: Species, ionic_charge: float) -> None:
        self.atom: Atom = solve(configurations(species, ionic_charge)[1], species)
        shells = zip(self.atom.energies, self.atom.occupations, strict=True)
        top = max(own[len(filled) - 1] for own, filled in shells if filled)
        self.weights = np.exp(-(((levels(species, ionic_charge) - top).clip(min=0) / WINDOW) ** 2))
        self.weights[-1] *= species.symbol in WITH_4F
        self.design = self.weights[:, None] * [
            slopes(species, l, self.atom.orbitals[l][n]) for l, n in LEVELS
        ]

    def step(self, missing: np.ndarray, so_far: np.ndarray | float = 0.0) -> np.ndarray:
        normal = self.design.T @ self.design + RIDGE * np.eye(self.design.shape[1])
        return np.linalg.solve(normal, self.design.T @ (self.weights * missing) - RIDGE * so_far)


def from_all_electrons(species: Species, ionic_charge: float) -> np.ndarray:
    """The changes with which a hybrid moves the atom's levels as it moves those of the all-electron atom."""
    shift = levels(species, ionic_charge, SHARE, bare=True) - levels(species, ionic_charge, bare=True)
    fit, wanted = LevelFit(species, ionic_charge), levels(species, ionic_charge) + shift
    changes = np.zeros(1 + len(COUPLINGS))
    while True:  # each step leaves out the atom's screening
        step = fit.step(wanted - levels(shifted(species, changes), ionic_charge, SHARE), changes)
        changes += step
        if np.abs(fit.design @ step).max() < TOLERANCE:
            return changes / SHARE


def uzh_potential(species: Species, functional: str) -> Species:
    """From the table POTENTIAL_UZH of CP2K, which comes with PySCF, for the same valence."""
    lines = (Path(pseudo.__file__).parent / "POTENTIAL_UZH").read_text(encoding="utf-8").splitlines()
    heading = [species.symbol, f"GTH-{functional}-q{species.charge}"]
    start = next(n for n, line in enumerate(lines) if line.split()[:2] == heading)
    end = next(n for n in range(start, len(lines)) if lines[n].startswith("#"))
    _, radius, _, local, _, *channels = parse_cp2k_pp.parse("\n".join(lines[start:end]))
    own, couplings = gth_projectors([(r, h) for r, _, h, *_ in channels])
    return replace(
        species, local_radius=radius, local_coefficients=tuple(local), projectors=own, couplings=couplings
    )


def from_uzh(species: Species, ionic_charge: float) -> np.ndarray:
    """The changes that act as the potential fitted to PBE0 less that fitted to PBE."""
    fit = LevelFit(species, ionic_charge)

    def expected(potential: Species, l: int, n: int) -> float:
        orbital = fit.atom.orbitals[l][n]
        overlaps = projectors(potential, l) * VOLUME @ orbital
        separable = overlaps @ np.array(potential.couplings[l]) @ overlaps if len(overlaps) else 0.0
        return VOLUME @ (local_potential(potential) * orbital**2) + separable

    hybrid, pbe = uzh_potential(species, "PBE0"), uzh_potential(species, "PBE")
    return fit.step(np.array([expected(hybrid, *level) - expected(pbe, *level) for level in LEVELS])) / SHARE


def combined(species: Species, ionic_charge: float, estimates: np.ndarray) -> np.ndarray:
    """The mean of the two, unless UZH's two potentials differ too much in shape to be subtracted."""
    first, second = SHARE * estimates @ LevelFit(species, ionic_charge).design.T
    allowed = DISAGREEMENT[0] * np.abs(first).max() + DISAGREEMENT[1]
    return estimates.mean(0) if np.abs(first - second).max() < allowed else estimates[0]
