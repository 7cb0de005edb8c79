"""Atom-centred functions g(r) r^l Y_lm of finite range, tabulated on one radial grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from scipy.special import spherical_jn
from torch import Tensor

from deltaks.engine.basis.harmonics import solid_harmonics
from deltaks.engine.basis.splines import STEP, FineTable
from deltaks.errors import InputError

WAVE_STEP, CHUNK = 0.06, 50
RADII = STEP * np.arange(1250)
WAVES = WAVE_STEP * np.arange(480)
# Sums over WAVES have the period 2π / WAVE_STEP, which must hold four of these.
LONGEST = 24.5
TAPER = 0.2  # the share of a function's range over which it is brought to zero


def fade(x: Tensor) -> Tensor:
    """1 below x = 0 and 0 above x = 1, with two continuous derivatives."""
    x = x.clamp(0, 1)
    return 1 - x**3 * (10 + x * (6 * x - 15))


@cache
def _bessel(l: int, chunk: int) -> Tensor:
    """j_l(qr) for a chunk of RADII. The upward recurrence is quicker than SciPy, and stable for qr > l."""
    x = torch.outer(torch.tensor(RADII[chunk * CHUNK : (chunk + 1) * CHUNK]), torch.tensor(WAVES))
    if l < 1:
        values = (x.sin() if l == 0 else x.cos()) / x
    else:
        values = (2 * l - 1) * _bessel(l - 1, chunk) / x - _bessel(l - 2, chunk)
    if l >= 0:
        small = x.numpy() <= l
        values.numpy()[small] = spherical_jn(l, x.numpy()[small])
    return values


def bessel_kernel(l: int, length: int) -> Tensor:
    """j_l(qr) / r^l on (the first `length` RADII, WAVES)."""
    kernel = torch.cat([_bessel(l, chunk) for chunk in range(-(-length // CHUNK))])[:length]
    kernel /= torch.tensor(RADII[:length] ** l)[:, None]
    kernel[0] = torch.tensor(WAVES**l / math.prod(range(1, 2 * l + 2, 2)))
    return kernel


@dataclass(frozen=True)
class Gaussians:
    """g(r) = r^(2 power) Σ coefficient · exp(−exponent r²), for angular momentum l."""

    l: int
    exponents: tuple[float, ...]
    coefficients: tuple[float, ...]
    power: int = 0

    def tabulate(self, tail: float) -> tuple[Tensor, float]:
        """Values on RADII and their range, which leaves out a norm of about `tail`."""
        g = RADII ** (2 * self.power) * (np.exp(-np.outer(RADII**2, self.exponents)) @ self.coefficients)
        outside = np.cumsum((g * RADII ** (self.l + 1))[::-1] ** 2)[::-1]
        radius = float(RADII[np.count_nonzero(outside > tail**2 * outside[0]) - 1] / (1 - TAPER / 2))
        if radius > LONGEST:
            raise InputError(f"a basis function with exponent {min(self.exponents):g} is too diffuse")
        return torch.tensor(g) * fade((torch.tensor(RADII) / radius - 1) / TAPER + 1), radius


@dataclass(frozen=True, eq=False)
class Shells:
    """The functions of several species in one padded layout: by l, then radial function, then m.

    A species with fewer radial functions than `counts[l]` has zeros, of range 0, in the spare slots.
    """

    counts: tuple[int, ...]
    values: Tensor  # (species, radial function, RADII)
    radii: np.ndarray  # (species, radial function)
    _tables: dict[torch.device, FineTable] = field(default_factory=dict, init=False)

    @classmethod
    def tabulate(cls, species: Sequence[Sequence[Gaussians]], tail: float) -> Shells:
        lmax = max((f.l for functions in species for f in functions), default=0)
        by_l = [[[f for f in functions if f.l == l] for functions in species] for l in range(lmax + 1)]
        counts = tuple(max(1, *map(len, groups)) for groups in by_l)
        values = torch.zeros(len(species), sum(counts), len(RADII), dtype=torch.float64)
        radii = np.zeros(values.shape[:2])
        for l, groups in enumerate(by_l):
            for s, functions in enumerate(groups):
                for n, function in enumerate(functions, sum(counts[:l])):
                    values[s, n], radii[s, n] = function.tabulate(tail)
        return cls(counts, values, radii)

    @cached_property
    def radial_of(self) -> np.ndarray:
        """The radial function behind each slot of the layout."""
        sizes = np.repeat(2 * np.arange(len(self.counts)) + 1, self.counts)
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def size(self) -> int:
        return len(self.radial_of)

    def slot(self, l: int, n: int) -> int:
        """Where the m components of the n-th radial function of l begin."""
        return int(np.searchsorted(self.radial_of, sum(self.counts[:l]) + n))

    @cached_property
    def harmonic_of(self) -> np.ndarray:
        """The harmonic of each slot, counted through all l."""
        return np.concatenate([np.tile(np.arange(l * l, (l + 1) ** 2), n) for l, n in enumerate(self.counts)])

    @property
    def length(self) -> int:
        """How many RADII it takes to pass the end of every function."""
        return int(self.radii.max() / STEP) + 4

    @cached_property
    def spectra(self) -> list[Tensor]:
        """∫ g r^(l+2) j_l(qr) dr for each l, as (species, radial function, WAVES)."""
        return [
            g * torch.tensor(STEP * RADII[: self.length] ** (2 * l + 2)) @ bessel_kernel(l, self.length)
            for l, g in enumerate(self.values[..., : self.length].split(list(self.counts), 1))
        ]

    def transforms(self, kind: int, vectors: np.ndarray) -> np.ndarray:
        """(slot, wave): the Fourier transforms of one species' functions at the wave `vectors`."""
        lengths = np.linalg.norm(vectors, axis=1).clip(min=1e-9)
        harmonics = solid_harmonics(torch.tensor(vectors.T / lengths), len(self.counts) - 1)
        rows = [
            (4 * np.pi * (-1j) ** l * radial * (lengths < WAVES[-1]) * harmonics[l].numpy()).astype(
                np.complex64
            )
            for l, spectra in enumerate(self.spectra)
            for radial in CubicSpline(WAVES, spectra[kind], axis=1)(lengths)
        ]
        return np.vstack(rows)

    def fine_table(self, device: torch.device) -> FineTable:
        if device not in self._tables:
            self._tables[device] = FineTable(self.values[..., : self.length], device)
        return self._tables[device]
