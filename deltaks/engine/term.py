"""The contract between the SCF and the terms of the energy.

Density matrices, fields and Hamiltonians have a first axis for the spin channel. A closed shell has one
channel. With spin there are two, and each holds *twice* the density of its spin. Then every term but
correlation and electrostatics is the mean over the channels of what it is in a closed shell.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from torch import Tensor

from deltaks.engine.lattice.geometry import Geometry


def trace(density: Tensor, operator: Tensor) -> Tensor:
    """The expectation value of an operator."""
    return (density.flatten(1)[:, None] @ operator.flatten(-3)[..., None]).mean()


class Term(ABC):
    """An energy that depends on the density matrix through a field, which is linear in it."""

    expensive = False  # the SCF holds an expensive term's operator fixed for several steps
    occupied_shift = 0.0  # added to every occupied level; it moves no orbital, so it is not in the tiles

    @abstractmethod
    def field(self, density: Tensor) -> Tensor: ...

    @abstractmethod
    def energy(self, field: Tensor) -> Tensor: ...

    @abstractmethod
    def operator(self, field: Tensor) -> Tensor:
        """Its part of each channel's Hamiltonian, as tiles. If those are alike, one will do."""

    @abstractmethod
    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        """Scalars whose gradients with respect to `geometry` add up to the energy's, at fixed `density`.

        They come one at a time so that the graph of only one is in memory.
        """

    def energy_and_operator(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return self.energy(field), self.operator(field)

    def check(self, field: Tensor) -> None:  # noqa: B027
        """Raises if the term cannot be trusted at this converged field."""

    def step(self, residual: Tensor, susceptibility: float) -> Tensor:
        """For output minus input field: the change to make, given the density of states of any carriers."""
        return residual

    def measure(self, field: Tensor) -> Tensor:
        """A vector that is linear in the field. For a residual, its length is the SCF's error."""
        return field.new_empty(0)


class Linear(Term):
    """constant + Σ density · tiles."""

    def __init__(self, tiles: Tensor, constant: Tensor | float = 0.0) -> None:
        self.tiles, self.constant = tiles, constant

    def field(self, density: Tensor) -> Tensor:
        return trace(density, self.tiles)

    def energy(self, field: Tensor) -> Tensor:
        return field + self.constant

    def operator(self, field: Tensor) -> Tensor:
        return self.tiles

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        yield from ()


class Classical(Term):
    """An energy of the nuclei alone."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    @abstractmethod
    def of(self, geometry: Geometry) -> Tensor: ...

    def field(self, density: Tensor) -> Tensor:
        return density.new_zeros(())

    def energy(self, field: Tensor) -> Tensor:
        return self.of(self.geometry)

    def operator(self, field: Tensor) -> Tensor:
        return field.new_zeros(())

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        yield self.of(geometry)
