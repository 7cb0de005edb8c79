"""PBE, HSE06 and Δ-KS differ only in their list of terms."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from deltaks.engine.collocation import Collocation
from deltaks.engine.mesh import Shape, mesh_shape
from deltaks.engine.system import System
from deltaks.engine.term import Term
from deltaks.model.functional import DeltaModel
from deltaks.terms import exchange, nonlocal_potential
from deltaks.terms.delta import ElectronicDelta, GeometricDelta
from deltaks.terms.density import DensityFunctionals
from deltaks.terms.dispersion import Dispersion
from deltaks.terms.ewald import Ewald
from deltaks.terms.hartree import hartree
from deltaks.terms.kinetic import Kinetic
from deltaks.terms.local_potential import local_potential
from deltaks.terms.xc import exchange_correlation

METHODS = "delta", "pbe", "hse06"
XC_CUTOFF = 2.0  # the cutoff of PBE's mesh over the density's
HYBRID_XC_CUTOFF = 4.5  # the same for what HSE06's semilocal part adds, which is less smooth
DELTA_REACH = 5.0
SOFT_CUTOFF = 42.0  # of the mesh for smooth copies of the basis, at the default cutoff
LEAST_SAVING = 1.5  # a second mesh pays if its cutoff is this many times lower


@dataclass(frozen=True, eq=False)
class Meshes:
    """Everything that is chosen in steps. It is kept while a cell changes a little, so that nothing jumps."""

    lattice: np.ndarray  # the reduced lattice that the meshes are chosen for
    cutoff: float
    basis_cutoff: float  # the default for this basis, which sets the meshes of exact exchange
    kpoints: int

    def shape(self, factor: float = 1.0) -> Shape:
        return mesh_shape(self.lattice, factor * self.cutoff)

    @property
    def soft_share(self) -> float:
        """The cutoff of the mesh for smooth copies of the basis, over the density's."""
        share = SOFT_CUTOFF / min(self.basis_cutoff, self.cutoff)
        return share if share * LEAST_SAVING < 1 else 1.0

    def collocation(self, system: System) -> Collocation:
        share = self.soft_share
        return Collocation(system, self.shape(), self.shape(share), math.sqrt(2 * share * self.cutoff))

    @property
    def exchange_range(self) -> float:
        return exchange.kernel_range(self.kpoints * abs(np.linalg.det(self.lattice)))


def reach(method: str, meshes: Meshes) -> float:
    """The distance between the ends of two basis functions that the method's operators still couple."""
    if method == "hse06":
        return meshes.exchange_range
    return DELTA_REACH if method == "delta" else nonlocal_potential.REACH


def terms_of(
    method: str, system: System, meshes: Meshes, model: DeltaModel | None, dispersion: str | None = None
) -> list[Term]:
    crystal, collocation = system.crystal, meshes.collocation(system)
    pbe = partial(exchange_correlation, "PBE", meshes.shape(XC_CUTOFF))
    terms: list[Term] = [
        Kinetic(system),
        nonlocal_potential.NonlocalPotential(system),
        Ewald(crystal),
        DensityFunctionals(collocation, [hartree, partial(local_potential, crystal), pbe]),
    ]
    if method == "hse06":
        # Holding both parts of HSE06 − PBE fixed together makes their changes cancel, so few rebuilds do.
        semilocal = partial(exchange_correlation, "HSE06 - PBE", meshes.shape(HYBRID_XC_CUTOFF))
        layers = exchange.layers(meshes.basis_cutoff, meshes.exchange_range)
        terms.append(DensityFunctionals(collocation, [semilocal], expensive=True))
        terms.append(exchange.ExactExchange(system, layers, meshes.lattice))
    if model is not None:
        model.to(system.device)
        terms += [ElectronicDelta(system, model), GeometricDelta(crystal, model)]
    if dispersion:  # Δ-KS stands for HSE06
        terms.append(Dispersion(crystal, dispersion, "pbe" if method == "pbe" else "hse06"))
    return terms
