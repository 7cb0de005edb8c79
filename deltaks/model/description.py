"""Everything about a model but its weights. Lengths are in bohr."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Projectors:
    """The same orthonormalised Gaussians, for l = 0 … lmax, on every atom."""

    exponents: tuple[float, ...] = (0.13, 0.25, 0.47, 0.9, 1.7)
    lmax: int = 2
    extent: float = 3.0  # a basis function that ends this far from an atom is no longer projected on it


@dataclass(frozen=True)
class Network:
    """The size of the geometric part."""

    start: float = 3.5  # where the first radial function is centred
    cutoff: float = 11.5
    radial: int = 10
    logarithmic: bool = False  # whether those are evenly spaced in log r, and so finer at short range
    lmax: int = 3
    channels: int = 6
    hidden: int = 8


@dataclass(frozen=True)
class Description:
    elements: tuple[str, ...]
    basis: Any  # as PySCF or `build_cell` names it
    pseudo: Any
    fingerprints: dict[str, str]  # of each element's basis and potential
    projectors: Projectors = field(default_factory=Projectors)
    network: Network = field(default_factory=Network)
    architecture: str = "polynomial"  # of the electronic part; or "deepks"
    cross: bool = False  # whether the polynomial sees the blocks between different l
    samples: int = 0  # of the weights, for the uncertainty; none if it is not calibrated
    corrections: int = 0  # the edition of the fixed corrections that it is used with; 0 for none
    training: dict[str, Any] = field(default_factory=dict)  # the labels' keys and the fit's settings

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Description:
        projectors = Projectors(**data["projectors"] | {"exponents": tuple(data["projectors"]["exponents"])})
        nested: dict[str, Any] = {"projectors": projectors, "network": Network(**data["network"])}
        nested["elements"] = tuple(data["elements"])
        return cls(**data | nested)
