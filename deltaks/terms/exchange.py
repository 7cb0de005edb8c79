"""A screened hybrid's share of short-range exact exchange.

E = −(a/4) ∫∫ P(r, r′)² erfc(ω|r − r′|)/|r − r′|
Heyd, Scuseria and Ernzerhof, J. Chem. Phys. 118, 8207 (2003).

The kernel is split by distance into layers. Only the nearest needs a fine mesh, and it has few pairs.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import fade
from deltaks.engine.grid.fock import PairSum
from deltaks.engine.grid.meshes import Meshes
from deltaks.engine.grid.smoothing import low_pass
from deltaks.engine.lattice.geometry import Geometry, integer_box
from deltaks.engine.system import System
from deltaks.engine.term import Term, trace

BOX = 32  # points a side of the mesh on which the kernel's singularity is smoothed
SPLIT = 0.3  # in 1 / mesh step: erfc(SPLIT r)/r fits that mesh, and the rest of 1/r needs no smoothing

Window = tuple[float, float]
# Each layer's mesh step: over that of the density's default mesh, and at least and at most in bohr.
SPACINGS = (1.8, 0.0, 0.55), (2.4, 0.55, 0.78), (3.6, 0.9, 1.1)
NEAR, MIDDLE = (0.65, 6.4), (3.5, 7.7)  # in its own mesh steps, the distances over which a layer fades in
# For hard atoms such as oxygen, a further layer takes over from the nearest, if its step (over the density's)
# is under this share of the middle layer's.
BETWEEN, BETWEEN_SAVES = 2.6, 0.75
SHORTEST_NEAR = 4.0  # bohr; the middle layer must not see the inside of an atom
# On each mesh the basis fades out between these multiples of π / spacing. The second pair is for a middle
# layer that is coarse for the basis: its mesh would otherwise pull on hard atoms.
SMOOTHING, STRONG_SMOOTHING = (0.85, 1.45), (0.75, 1.25)
SHORTEST_RANGE, RANGE_FADE = 15.0, 4.0
# A kernel longer than this means a crystal so small that the far layer holds repeats of the whole exchange
# hole. What smoothing takes from their norm would then show in the levels, so it starts at shorter waves.
CROWDED_RANGE, CROWDED_SMOOTHING = 23.0, (1.7, 2.3)
RANGE_ERROR = 2e-5  # the most that a level may lose to the kernel's finite range


def inside(r: Tensor, window: Window) -> Tensor:
    return fade((r - window[0]) / (window[1] - window[0]))


def screened_coulomb(q2: Tensor, omega: float) -> Tensor:
    """Fourier transform of erfc(ωr)/r at squared wave vectors `q2`."""
    q2 = q2.clamp(min=1e-12)  # the limit at q = 0 is finite, π/ω²
    return -4 * math.pi * torch.expm1(-q2 / (4 * omega**2)) / q2


def band_limited_kernel(steps: Tensor, displacements: Tensor, r: Tensor, omega: float) -> Tensor:
    """erfc(ωr)/r at mesh points, without the waves that the mesh cannot hold."""
    volume = steps.det().abs()
    split = SPLIT / volume.item() ** (1 / 3)
    frequencies = torch.fft.fftfreq(BOX, dtype=steps.dtype, device=steps.device)
    waves = torch.cartesian_prod(frequencies, frequencies, frequencies)
    reciprocal, aliases = 2 * math.pi * steps.inverse().T, steps.new_tensor(integer_box(np.ones(3, int)))
    shortest = aliases[torch.cdist(waves @ reciprocal.detach(), aliases @ reciprocal.detach()).argmin(1)]
    spectrum = screened_coulomb(((waves - shortest) @ reciprocal).square().sum(1), split)
    core = torch.fft.ifftn(spectrum.view(BOX, BOX, BOX)).real / volume
    core = core[tuple((displacements % BOX).T)] * (displacements.abs() < BOX // 2).all(1)
    return core + (torch.erf(split * r) - torch.erf(omega * r)) / r


@dataclass(frozen=True)
class Hybrid:
    """Exact exchange with the interaction share · erfc(ωr)/r."""

    functional: str  # libxc's name for the semilocal part that goes with it
    share: float
    omega: float  # in 1/bohr

    def interaction(self, r: Tensor) -> Tensor:
        return self.share * torch.erfc(self.omega * r) / r

    def kernel_range(self, meshes: Meshes) -> float:
        """Where the kernel may end. With fewer k-points the crystal is smaller, and the tail counts more."""
        r = torch.arange(40, SHORTEST_RANGE - RANGE_FADE / 2, -0.5)
        lost = 4 * math.pi / meshes.crystal_volume * (0.5 * r * r * self.interaction(r)).cumsum(0)
        return r[lost < RANGE_ERROR].min().item() + RANGE_FADE / 2


@dataclass(frozen=True)
class Layer:
    """The part of the kernel that fades in over `inner` and out over `outer`, and the mesh for it."""

    spacing: float
    inner: Window | None
    outer: Window
    smoothing: Window = SMOOTHING

    def kernel(self, hybrid: Hybrid, steps: Tensor, displacements: Tensor) -> Tensor:
        r = ((displacements.to(steps) @ steps).square().sum(1) + 1e-20).sqrt()
        if self.inner is None:
            values = hybrid.share * band_limited_kernel(steps, displacements, r, hybrid.omega)
            return -values * inside(r, self.outer) / 4
        return -hybrid.interaction(r) * (inside(r, self.outer) - inside(r, self.inner)) / 4


def layers(hybrid: Hybrid, meshes: Meshes) -> list[Layer]:
    step, radius = math.pi / math.sqrt(2 * meshes.basis_cutoff), hybrid.kernel_range(meshes)
    near, middle, far = (min(max(n * step, least), most) for n, least, most in SPACINGS)
    first, second = (
        (NEAR[0] * middle, max(NEAR[1] * middle, SHORTEST_NEAR)),
        (MIDDLE[0] * far, MIDDLE[1] * far),
    )
    nearest = [Layer(near, None, first)]
    if (between := BETWEEN * step) < BETWEEN_SAVES * middle:
        inner = NEAR[0] * between, NEAR[1] * between
        nearest = [Layer(near, None, inner), Layer(between, inner, first, STRONG_SMOOTHING)]
    return [
        *nearest,
        Layer(middle, first, second, STRONG_SMOOTHING if middle > 2.6 * step else SMOOTHING),
        Layer(
            far,
            second,
            (radius - RANGE_FADE, radius),
            CROWDED_SMOOTHING if radius > CROWDED_RANGE else SMOOTHING,
        ),
    ]


class ExactExchange(Term):
    expensive = True

    def __init__(self, system: System, hybrid: Hybrid, meshes: Meshes) -> None:
        parts = layers(hybrid, meshes)
        self.system, self.hybrid, self.outer = system, hybrid, parts[-1].outer
        self.sums = [
            PairSum(
                system,
                low_pass(system.shells, *(math.pi / layer.spacing * x for x in layer.smoothing)),
                meshes.lattice,
                layer.spacing,
                partial(layer.kernel, hybrid),
                layer.outer[1],
            )
            for layer in parts
        ]
        cells, repeats = system.repeats(self.outer[1])
        self.cells, self.repeats = system.geometry.tensor(cells * 1.0), system.geometry.tensor(2 * repeats)
        self.occupied_shift = self._madelung(system.geometry).item()

    def _madelung(self, geometry: Geometry) -> Tensor:
        """A coarse k-mesh repeats each electron's hole. This undoes that, as PySCF's exxdiv="ewald" does."""
        r = (self.cells @ geometry.lattice).norm(dim=1)
        return (self.repeats * self.hybrid.interaction(r) * inside(r, self.outer)).sum()

    def field(self, density: Tensor) -> Tensor:
        return density

    def operator(self, field: Tensor) -> Tensor:
        return torch.stack([torch.stack([part.operator(own) for part in self.sums]).sum(0) for own in field])

    def energy_and_operator(self, field: Tensor) -> tuple[Tensor, Tensor]:
        operator = self.operator(field)
        return (trace(field, operator) + self.occupied_shift * self.system.crystal.electrons) / 2, operator

    def energy(self, field: Tensor) -> Tensor:
        return self.energy_and_operator(field)[0]

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        yield self._madelung(geometry) * self.system.crystal.electrons / 2
        for part, channel in product(self.sums, density):
            yield from (scalar / len(density) for scalar in part.variations(geometry, channel))
