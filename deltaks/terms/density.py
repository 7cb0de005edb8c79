"""Terms that are functionals of the density on the mesh, which they share."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from deltaks.engine.grid.collocation import Collocation
from deltaks.engine.grid.mesh import Waves
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.vacuum import vacua
from deltaks.engine.term import Term

# Given the waves of a geometry, a functional returns the energy as a function of each channel's ρ(G).
Functional = Callable[[Waves], Callable[[Tensor], Tensor]]

# A model dielectric function damps long waves in the SCF's steps: its value at G = 0, the wave number past
# which it falls to 1, and a share of every step. Carriers add Thomas and Fermi's screening to it.
HALIDE, DENSE = (3.0, 0.9, 0.9), (6.0, 1.1, 0.7)
DENSEST_HALIDE = 0.05  # valence electrons per bohr³ among the atoms; oxides have about 0.1
LEAST_SUSCEPTIBILITY = 1e-5
MEASURED = 0.27  # cycles per mesh step: shorter waves hold too little of a residual to be worth storing
SPIN_METRIC = 1.0  # bohr²; the spin density has no Coulomb energy
METRIC_FLOOR = 1.0  # bohr², added to the Coulomb kernel so that short waves count in the error too


class DensityFunctionals(Term):
    """Its field is the real and imaginary parts of ρ(G)."""

    def __init__(
        self,
        collocation: Collocation,
        functionals: Sequence[Functional],
        expensive: bool = False,
        final: Sequence[Functional] = (),
    ) -> None:
        """`final` are more exact forms of the `functionals`, for the energy and its derivatives alone."""
        self.final = final or functionals
        self.collocation, self.functionals, self.expensive = collocation, functionals, expensive
        self.waves = waves = Waves(collocation.system.geometry, collocation.shape)
        self.parts = [functional(waves) for functional in functionals]
        squares = waves.squares
        i, j, k = ((axis / n) ** 2 for axis, n in zip(waves.axes, waves.shape, strict=True))
        inner = i[:, None, None] + j[:, None] + k < MEASURED**2  # the same waves at any strain, for the mixer
        self.measured = inner.flatten().nonzero()[:, 0]
        self.metric, self.spin_metric = (
            (kernel * waves.weights * waves.geometry.volume / 2).flatten()[self.measured, None].sqrt()
            for kernel in ((waves.coulomb + METRIC_FLOOR) * (squares > 0), SPIN_METRIC)
        )

    @staticmethod
    def _total(parts: Sequence[Callable[[Tensor], Tensor]], field: Tensor) -> Tensor:
        return torch.stack([part(torch.view_as_complex(field)) for part in parts]).sum()

    def _potential(self, gradient: Tensor) -> Tensor:
        return torch.view_as_complex(gradient / self.waves.weights.clamp(min=1)[..., None])

    def field(self, density: Tensor) -> Tensor:
        return torch.view_as_real(torch.stack([self.collocation.density(channel) for channel in density]))

    def energy(self, field: Tensor) -> Tensor:
        return self._total([functional(self.waves) for functional in self.final], field)

    def energy_and_operator(self, field: Tensor) -> tuple[Tensor, Tensor]:
        energy, operator = self._as_in_the_scf(field)
        return energy if self.final is self.functionals else self.energy(field), operator

    def _energy_and_potentials(self, field: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            field = field.detach().requires_grad_()
            energy = self._total(self.parts, field)
            (gradient,) = torch.autograd.grad(energy, field)
        return energy.detach(), len(field) * self._potential(gradient)

    def potentials(self, field: Tensor) -> Tensor:
        """Each channel's V(G), times the volume."""
        return self._energy_and_potentials(field)[1]

    def _as_in_the_scf(self, field: Tensor) -> tuple[Tensor, Tensor]:
        energy, potentials = self._energy_and_potentials(field)
        return energy, torch.stack([self.collocation.operator(potential) for potential in potentials])

    def operator(self, field: Tensor) -> Tensor:
        return self._as_in_the_scf(field)[1]

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        waves, field = Waves(geometry, self.waves.shape), field.detach().requires_grad_()
        yield self._total([functional(waves) for functional in self.final], field)
        assert field.grad is not None  # the caller's backward pass has left the potential there
        for channel, potential in zip(density, self._potential(field.grad), strict=True):
            yield from self.collocation.variations(geometry, channel, potential)

    @cached_property
    def _damping(self) -> Tensor:
        crystal, squares = self.collocation.system.crystal, self.waves.squares
        volume = crystal.geometry.volume.item()
        for vacuum in vacua(*crystal.geometry.numpy()):
            volume *= 1 - vacuum.share
        permittivity, screening, share = HALIDE if crystal.electrons / volume < DENSEST_HALIDE else DENSE
        return share * (squares + screening**2 / permittivity) / (squares + screening**2)

    def step(self, residual: Tensor, susceptibility: float) -> Tensor:
        charge, damping = residual.mean(0, keepdim=True), self._damping
        if susceptibility > LEAST_SUSCEPTIBILITY:
            damping = 1 / (1 / damping + susceptibility * self.waves.coulomb / (1 + self.waves.squares))
        step = charge * damping[..., None]
        return step if len(residual) == 1 else step + (residual - charge)

    def measure(self, field: Tensor) -> Tensor:
        channels = field.flatten(1, -2).index_select(1, self.measured)
        charge = channels.mean(0)
        return torch.cat([charge * self.metric, *((channels[1:] - charge) * self.spin_metric)]).view(-1)
