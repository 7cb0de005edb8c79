"""A spherical atom in a soft wall, with all its electrons or with a GTH potential. In atomic units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyscf.data.elements import CONFIGURATION, charge
from pyscf.data.nist import LIGHT_SPEED
from pyscf.dft import libxc
from scipy.integrate import cumulative_trapezoid
from scipy.special import erf, eval_legendre

from deltaks.engine.basis.species import Species

LOG_STEP = 0.01
R = np.exp(np.arange(math.log(1e-7), math.log(14), LOG_STEP))
VOLUME = R**3 * LOG_STEP  # r² dr
WALL = (R / 5.5) ** 6  # gives the empty states about the extent and the energies that they have in a crystal
LMAX, MIXING = 3, 0.3
LEVELS = [(l, n) for l in range(3) for n in range(2)] + [(3, 0)]  # of the valence

Occupations = list[list[float]]  # for each l, the electrons in each shell


def coulomb(density: np.ndarray, k: int = 0) -> np.ndarray:
    """∫ density(r′) r_<^k / r_>^(k+1) r′² dr′."""
    inner = cumulative_trapezoid(density * VOLUME * R**k, initial=0)
    outer = cumulative_trapezoid((density * VOLUME / R ** (k + 1))[..., ::-1], initial=0)[..., ::-1]
    return inner / R ** (k + 1) + outer * R**k


def three_j_squared(*ls: int) -> float:
    """Of the symbol with all m = 0."""
    x, weights = np.polynomial.legendre.leggauss(2 * LMAX + 1)
    return float(weights @ np.prod([eval_legendre(l, x) for l in ls], 0)) / 2


def local_shape(species: Species) -> np.ndarray:
    """The Gaussian that the first local coefficient multiplies."""
    return np.exp(-((R / species.local_radius) ** 2) / 2)


def local_potential(species: Species) -> np.ndarray:
    x = R / species.local_radius
    short = local_shape(species) * np.polynomial.polynomial.polyval(x * x, [*species.local_coefficients, 0])
    return short - species.charge * erf(x / math.sqrt(2)) / R


def projectors(species: Species, l: int) -> np.ndarray:
    own = [p for p in species.projectors if p.l == l]
    values = [p.coefficients[0] * R ** (l + 2 * p.power) * np.exp(-p.exponents[0] * R**2) for p in own]
    return np.reshape(values, (len(own), len(R)))


@dataclass(frozen=True, eq=False)
class Atom:
    """Radial functions and their slopes, for each l as (state, R), lowest first."""

    occupations: Occupations
    energies: list[np.ndarray]
    orbitals: list[np.ndarray]
    slopes: list[np.ndarray]

    @cached_property
    def density(self) -> np.ndarray:
        """And its radial derivative."""
        parts = zip(self.occupations, self.orbitals, self.slopes, strict=True)
        return sum(f @ (u[: len(f)] * [u[: len(f)], 2 * du[: len(f)]]) for f, u, du in parts) / (4 * np.pi)

    def semilocal(self, functional: str, core: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The energy density's derivatives with respect to the density and to its slope."""
        density = self.density + core
        by_density, by_square = libxc.eval_xc(functional, np.pad(density, ((0, 2), (0, 0))))[1][:2]
        return by_density, 2 * by_square * density[1]

    def exact_exchange(self, l: int, basis: np.ndarray) -> np.ndarray:
        """The Fock operator's matrix, with each shell's electrons spread evenly over m and spin."""
        applied = np.zeros_like(basis)
        for other, shells in enumerate(self.occupations):
            for electrons, u in zip(shells, self.orbitals[other], strict=False):
                for k in range(abs(l - other), l + other + 1, 2):
                    applied -= electrons / 2 * three_j_squared(l, k, other) * u * coulomb(basis * u, k)
        return basis * VOLUME @ applied.T


def _basis(l: int, tightest: float) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormalised even-tempered Gaussians, and their slopes."""
    exponents = 0.06 * 1.7 ** np.arange(math.log(tightest / 0.06, 1.7))[:, None]
    values = R**l * np.exp(-exponents * R**2)
    values /= np.sqrt(values**2 @ VOLUME)[:, None]
    norms, vectors = np.linalg.eigh(values * VOLUME @ values.T)
    mixing = (vectors / np.sqrt(norms)).T
    return mixing @ values, mixing @ (values * (l / R - 2 * exponents * R))


def solve(occupations: Occupations, nucleus: int | Species, share: float = 0.0) -> Atom:
    """PBE, with a `share` of exact exchange.

    `nucleus` is a species' potential, or a charge, which gets the zeroth-order regular approximation.
    """
    bare = isinstance(nucleus, int)
    bases = [_basis(l, 1e8 / 30**l if bare else 100) for l in range(LMAX + 1)]
    separable: list = [0.0] * (LMAX + 1)
    core: np.ndarray | float = 0.0
    if not bare and nucleus.core:
        height, width = nucleus.core
        core = height * np.exp(-((R / width) ** 2) / 2) * np.array([np.ones_like(R), -R / width**2])
    if bare:
        external = -nucleus / R
    else:
        external = local_potential(nucleus)
        for l, couplings in enumerate(nucleus.couplings):
            overlaps = projectors(nucleus, l) * VOLUME @ bases[l][0].T
            separable[l] = overlaps.T @ np.reshape(couplings, [len(overlaps)] * 2) @ overlaps
    fields = np.zeros((3, len(R)))  # the Hartree potential, and the two of `Atom.semilocal`
    fock: list = [0.0] * (LMAX + 1)
    functional = f"{1 - share} * GGA_X_PBE, GGA_C_PBE"
    for _ in range(400):
        (hartree, by_density, by_slope), states = fields, []
        kinetic = VOLUME / (2 - bare * (external + hartree) / LIGHT_SPEED**2)
        for l, (u, du) in enumerate(bases):
            potential = VOLUME * (external + WALL + hartree + by_density) + kinetic * l * (l + 1) / R**2
            mixed = u * VOLUME * by_slope @ du.T
            matrix = du * kinetic @ du.T + u * potential @ u.T + mixed + mixed.T + separable[l] + fock[l]
            energies, vectors = np.linalg.eigh(matrix)
            states.append((energies, vectors.T @ u, vectors.T @ du))
        atom = Atom(occupations, *map(list, zip(*states, strict=True)))
        change = [4 * np.pi * coulomb(atom.density[0]), *atom.semilocal(functional, core)] - fields
        if np.abs(change[0]).max() < 1e-4:
            return atom
        fields += MIXING * change
        if share:
            fock = [
                old + MIXING * (share * atom.exact_exchange(l, bases[l][0]) - old)
                for l, old in enumerate(fock)
            ]
    raise RuntimeError("the atom did not converge")


def configurations(species: Species, ionic_charge: float) -> tuple[Occupations, Occupations]:
    """Of all the electrons, and of the valence. The charge goes to the outermost s or p shell."""
    electrons = np.array([CONFIGURATION[charge(species.symbol)], [*species.electrons, 0, 0, 0][:4]], float)
    electrons[:, int(electrons[0, 1] % 6 > 0)] -= ionic_charge

    def shells(l: int, count: float) -> list[float]:
        full, rest = divmod(count, 4 * l + 2)
        return [4 * l + 2] * int(full) + [rest] * bool(rest > 1e-9)

    whole, valence = ([shells(l, count) for l, count in enumerate(row)] for row in electrons)
    return whole, valence


def levels(species: Species, ionic_charge: float, share: float = 0.0, bare: bool = False) -> np.ndarray:
    """The energies of the LEVELS, in the species' potential or, if `bare`, among all the electrons."""
    whole, valence = configurations(species, ionic_charge)
    own, nucleus = (whole, charge(species.symbol)) if bare else (valence, species)
    energies = solve(own, nucleus, share).energies
    return np.array([energies[l][len(own[l]) - len(valence[l]) + n] for l, n in LEVELS])
