"""Terms that are functionals of the density on the mesh, which they share."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from deltaks.engine.grid.collocation import Collocation
from deltaks.engine.grid.mesh import Waves
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.term import Term

# Given the waves of a geometry, a functional returns the energy as a function of ρ(G).
Functional = Callable[[Waves], Callable[[Tensor], Tensor]]

# A model dielectric function, typical of halides, damps long waves in the SCF's steps.
PERMITTIVITY, SCREENING, DAMPING = 3.0, 0.9, 0.9
MEASURED = 0.27  # cycles per mesh step: shorter waves hold too little of a residual to be worth storing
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
        self.damping = DAMPING * (squares + SCREENING**2 / PERMITTIVITY) / (squares + SCREENING**2)
        metric = (waves.coulomb + METRIC_FLOOR) * waves.weights * waves.geometry.volume / 2
        i, j, k = ((axis / n) ** 2 for axis, n in zip(waves.axes, waves.shape, strict=True))
        inner = i[:, None, None] + j[:, None] + k < MEASURED**2  # the same waves at any strain, for the mixer
        self.measured = (inner & (squares > 0)).flatten().nonzero()[:, 0]
        self.metric = metric.flatten()[self.measured, None].sqrt()

    @staticmethod
    def _total(parts: Sequence[Callable[[Tensor], Tensor]], field: Tensor) -> Tensor:
        return torch.stack([part(torch.view_as_complex(field)) for part in parts]).sum()

    def _potential(self, gradient: Tensor) -> Tensor:
        return torch.view_as_complex(gradient / self.waves.weights.clamp(min=1)[..., None])

    def field(self, density: Tensor) -> Tensor:
        return torch.view_as_real(self.collocation.density(density))

    def energy(self, field: Tensor) -> Tensor:
        return self._total([functional(self.waves) for functional in self.final], field)

    def energy_and_operator(self, field: Tensor) -> tuple[Tensor, Tensor]:
        energy, operator = self._as_in_the_scf(field)
        return energy if self.final is self.functionals else self.energy(field), operator

    def _as_in_the_scf(self, field: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            field = field.detach().requires_grad_()
            energy = self._total(self.parts, field)
            (gradient,) = torch.autograd.grad(energy, field)
        return energy.detach(), self.collocation.operator(self._potential(gradient))

    def operator(self, field: Tensor) -> Tensor:
        return self._as_in_the_scf(field)[1]

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        waves, field = Waves(geometry, self.waves.shape), field.detach().requires_grad_()
        yield self._total([functional(waves) for functional in self.final], field)
        assert field.grad is not None  # the caller's backward pass has left the potential there
        yield from self.collocation.variations(geometry, density, self._potential(field.grad))

    def step(self, residual: Tensor) -> tuple[Tensor, Tensor]:
        error = residual.view(-1, 2).index_select(0, self.measured) * self.metric
        return residual * self.damping[..., None], error.view(-1)
