"""The methods. Each is PBE's terms of the energy, and a list of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from deltaks.corrections import Corrections
from deltaks.engine.basis.species import Species
from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.collocation import Collocation
from deltaks.engine.grid.meshes import FINE_XC_CUTOFF, Meshes
from deltaks.engine.lattice.vacuum import Vacuum
from deltaks.engine.system import System
from deltaks.engine.term import Term
from deltaks.errors import InputError
from deltaks.model.functional import DeltaModel
from deltaks.terms import exchange, nonlocal_potential
from deltaks.terms.core_density import with_cores
from deltaks.terms.delta import ElectronicDelta, GeometricDelta
from deltaks.terms.density import DensityFunctionals, Functional
from deltaks.terms.dipole import dipole_correction
from deltaks.terms.dispersion import Dispersion
from deltaks.terms.ewald import Ewald
from deltaks.terms.exchange import Hybrid
from deltaks.terms.hartree import hartree
from deltaks.terms.kinetic import Kinetic
from deltaks.terms.local_potential import local_potential
from deltaks.terms.plane_wave_correction import PlaneWaveCorrection
from deltaks.terms.spin_stiffness import spin_stiffness
from deltaks.terms.xc import exchange_correlation


@dataclass(frozen=True, eq=False)
class Ingredients:
    """What the terms of one calculation are built from."""

    system: System
    meshes: Meshes
    collocation: Collocation
    hybrid: Hybrid | None
    model: DeltaModel | None


def hybrid_terms(parts: Ingredients) -> list[Term]:
    """Both parts of hybrid − PBE are held fixed together: their changes cancel, so few rebuilds do."""
    meshes, hybrid = parts.meshes, parts.hybrid
    assert hybrid is not None
    semilocal = partial(exchange_correlation, f"{hybrid.functional} - PBE", meshes.shape(FINE_XC_CUTOFF))
    return [
        DensityFunctionals(parts.collocation, [semilocal], expensive=True),
        exchange.ExactExchange(parts.system, hybrid, meshes),
    ]


def learned_terms(parts: Ingredients) -> list[Term]:
    assert parts.model is not None
    model = parts.model.to(parts.system.device)
    return [ElectronicDelta(parts.system, model), GeometricDelta(parts.system.crystal, model)]


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    own_terms: tuple[Callable[[Ingredients], list[Term]], ...] = ()
    hybrid: Hybrid | None = None  # the exact exchange that it computes
    core_exchange: float = 0.0  # the share of exchange with the atoms' cores that is exact
    dispersion_parameters: str = "pbe"  # the functional whose D3 parameters it takes
    takes_metals: bool = False
    least_reach: float = nonlocal_potential.REACH

    @property
    def learned(self) -> bool:
        return learned_terms in self.own_terms

    @property
    def functional(self) -> str:
        """PySCF's name for what it computes besides a learned term."""
        return self.hybrid.functional if self.hybrid else "PBE"

    def reach(self, meshes: Meshes) -> float:
        """The distance between the ends of two basis functions that its operators still couple."""
        return self.hybrid.kernel_range(meshes) if self.hybrid else self.least_reach

    def terms(
        self,
        system: System,
        meshes: Meshes,
        model: DeltaModel | None,
        corrections: Corrections | None,
        dispersion: str | None,
        vacuum: Vacuum | None,
    ) -> list[Term]:
        crystal, collocation = system.crystal, meshes.collocation(system)
        species = self.potentials(crystal.species, corrections)
        others = self.electrostatics(crystal, corrections, vacuum)
        if (
            corrections
            and crystal.state.spins > 1
            and any(heights := list(map(corrections.stiffness, crystal.species)))
        ):
            others.append(partial(spin_stiffness, heights, crystal.kinds))
        pbe, fine_pbe = (
            partial(with_cores, species, crystal.kinds, partial(exchange_correlation, "PBE", meshes.shape(x)))
            for x in (meshes.xc_factor, meshes.final_xc_factor)
        )
        terms: list[Term] = [
            Kinetic(system),
            nonlocal_potential.NonlocalPotential(system, species),
            Ewald(crystal),
            DensityFunctionals(collocation, [*others, pbe], final=[*others, fine_pbe]),
        ]
        for build in self.own_terms:
            terms += build(Ingredients(system, meshes, collocation, self.hybrid, model))
        if corrections and any(map(corrections.covers, crystal.species)):
            terms.append(PlaneWaveCorrection(crystal, corrections))
        if dispersion:
            terms.append(Dispersion(crystal, dispersion, self.dispersion_parameters))
        return terms

    def electrostatics(
        self, crystal: Crystal, corrections: Corrections | None, vacuum: Vacuum | None
    ) -> list[Functional]:
        """With a dipole correction in the `vacuum`, if one is given."""
        ions = partial(local_potential, self.potentials(crystal.species, corrections), crystal.kinds)
        return [hartree, ions, *([partial(dipole_correction, crystal, vacuum)] if vacuum else [])]

    def potentials(
        self, species: tuple[Species, ...], corrections: Corrections | None
    ) -> tuple[Species, ...]:
        if corrections is None:
            return species
        return tuple(corrections.corrected(own, self.core_exchange) for own in species)


PBE = Method("pbe", "PBE", takes_metals=True)
HSE06 = Method(
    "hse06",
    "HSE06",
    (hybrid_terms,),
    Hybrid("HSE06", share=0.25, omega=0.11),
    core_exchange=0.25,
    dispersion_parameters="hse06",
)
DELTA = Method(
    "delta",
    "Δ-KS",
    (learned_terms,),
    core_exchange=HSE06.core_exchange,
    dispersion_parameters=HSE06.dispersion_parameters,
    least_reach=5.0,
)
METHODS = {method.name: method for method in (DELTA, PBE, HSE06)}


def method_named(name: object) -> Method:
    if (method := METHODS.get(str(name).lower())) is None:
        raise InputError(f"unknown method '{name}': choose from {', '.join(METHODS)}")
    return method
