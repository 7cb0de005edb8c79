"""Atom-centred functions g(r) r^l Y_lm of finite range, tabulated on one radial grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from scipy.special import factorial2, spherical_jn
from torch import Tensor

from deltaks.errors import InputError

STEP, WAVE_STEP = 0.04, 0.06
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
def _bessel(l: int) -> Tensor:
    """j_l(qr) on (RADII, WAVES). The upward recurrence is far quicker than SciPy, and stable for qr > l."""
    x = torch.outer(torch.tensor(RADII), torch.tensor(WAVES))
    if l < 1:
        values = (x.sin() if l == 0 else x.cos()) / x
    else:
        values = (2 * l - 1) / x * _bessel(l - 1) - _bessel(l - 2)
    if l >= 0:
        small = x <= l
        values[small] = torch.tensor(spherical_jn(l, x[small].numpy()))
    return values


@cache
def bessel_kernel(l: int) -> Tensor:
    """j_l(qr) / r^l on (RADII, WAVES)."""
    kernel = _bessel(l) / torch.tensor(RADII**l)[:, None]
    kernel[0] = torch.tensor(WAVES**l / factorial2(2 * l + 1))
    return kernel


class Spline:
    """Cubic Hermite interpolation of even functions on RADII, which are zero past the table's end."""

    def __init__(self, values: Tensor) -> None:
        """`values` is (kind, radius, channel)."""
        kinds, self.length, self.channels = values.shape
        f = torch.cat([values[:, [2, 1]], values, values.new_zeros(kinds, 3, self.channels)], 1)
        slope = (8 * (f[:, 3:-1] - f[:, 1:-3]) - (f[:, 4:] - f[:, :-4])) / 12
        left, right, rise = slope[:, :-1], slope[:, 1:], f[:, 3:-2] - values
        self.table = torch.cat([values, left, 3 * rise - 2 * left - right, left + right - 2 * rise], 2)
        self.table[:, -1] = 0
        self.table = self.table.flatten(0, 1)

    def to(self, device: torch.device, dtype: torch.dtype = torch.float64) -> "Spline":
        self.table = self.table.to(device, dtype)
        return self

    def __call__(self, r: Tensor, kind: Tensor) -> Tensor:
        """(channel, …) for distances `r` and the `kind` of each, which broadcasts to them."""
        x = (r / STEP).clamp(max=self.length - 1)
        knot = x.detach().floor()
        rows = self.table.index_select(0, (knot.int() + (kind * self.length).int()).flatten())
        c0, c1, c2, c3 = rows.T.contiguous().view(4, self.channels, *r.shape)
        t = x - knot
        return torch.addcmul(c0, torch.addcmul(c1, torch.addcmul(c2, c3, t), t), t)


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

    @classmethod
    def tabulate(cls, species: Sequence[Sequence[Gaussians]], tail: float) -> "Shells":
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
    def spectra(self) -> list[Tensor]:
        """∫ g r^(l+2) j_l(qr) dr for each l, as (species, radial function, WAVES)."""
        return [
            g * torch.tensor(STEP * RADII ** (2 * l + 2)) @ bessel_kernel(l)
            for l, g in enumerate(self.values.split(list(self.counts), 1))
        ]

    def low_pass(self, start: float, stop: float) -> "Shells":
        """The same functions, within the same ranges, faded out between two wave numbers."""
        q, r = torch.tensor(WAVES), torch.tensor(RADII)
        weights = 2 / np.pi * WAVE_STEP * q * q * (1 - fade((q - start) / (stop - start)))
        removed = torch.cat([f * weights @ bessel_kernel(l).T for l, f in enumerate(self.spectra)], 1)
        ends = torch.tensor(self.radii).clamp(min=STEP)[..., None]
        return replace(self, values=self.values - removed * fade((r / ends - 1) / TAPER + 1))

    def spline(self) -> Spline:
        return Spline(self.values[..., : int(self.radii.max() / STEP) + 4].mT)
