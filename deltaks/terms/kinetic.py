"""The kinetic energy of the electrons: E = Σ P_μν ⟨φ_μ| −∇²/2 |φ_ν⟩."""

from collections.abc import Iterator

from torch import Tensor

from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.system import System
from deltaks.engine.term import Linear


class Kinetic(Linear):
    def __init__(self, system: System) -> None:
        super().__init__(system.integrals(system.geometry, kinetic=True))
        self.system = system

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        yield (density.mean(0) * self.system.integrals(geometry, kinetic=True)).sum()
