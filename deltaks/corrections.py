"""Fixed terms that bring the default basis and potentials to what all-electron and PAW codes give.

docs/methods/corrections.md explains them, and `data/references/` holds their recipes. A model records
the edition that it goes with, so an edition's numbers never change once it is released.
"""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from deltaks.engine.basis.species import Species
from deltaks.errors import InputError

LATEST = 1
FOLDER = Path(__file__).parent / "engine" / "basis"
# The parameters of a GTH potential that may change: its first local coefficient, then h_nn for each (l, n).
COUPLINGS = (0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1), (3, 0)


def shifted(species: Species, changes: np.ndarray) -> Species:
    """With `changes` added to its potential, which then costs no more than before."""
    first, *others = species.local_coefficients or (0.0,)
    couplings = [np.array(matrix) for matrix in species.couplings]
    for (l, n), change in zip(COUPLINGS, changes[1:], strict=True):
        if change:
            couplings[l][n, n] += change
    return replace(
        species,
        local_coefficients=(first + float(changes[0]), *others),
        couplings=tuple(tuple(map(tuple, matrix.tolist())) for matrix in couplings),
    )


@dataclass(frozen=True, eq=False)
class Corrections:
    """In atomic units."""

    edition: int
    fingerprints: dict[str, str]  # of the basis and potential that each element's terms belong to
    core_exchange: dict[str, list[float]]  # changes of the potential if all exchange with the core were exact
    plane_waves: dict[str, list[float]]  # changes of the potential that bring PBE's bands to plane waves'
    core_densities: dict[str, list[float]]  # `Species.core`, for the elements that need one
    pairs: dict[str, list[float]]  # by "A-B" in alphabetical order: the weights of the pair functions
    sites: dict[str, list[float]]  # the same for each element's functions of its surroundings
    # What is left between our HSE06 and other codes', as half-widths of 90% intervals.
    gap_error: float = 0.0
    force_errors: dict[str, float] = field(default_factory=dict)
    spin_stiffness: dict[str, float] = field(default_factory=dict)  # its height, for the transition metals

    def stiffness(self, species: Species) -> float:
        return self.spin_stiffness.get(species.symbol, 0.0) * self.covers(species)

    def covers(self, species: Species) -> bool:
        return self.fingerprints.get(species.symbol) == species.fingerprint

    def corrected(self, species: Species, exact_share: float) -> Species:
        if not self.covers(species):
            return species
        core, plane_waves = self.core_exchange[species.symbol], self.plane_waves[species.symbol]
        if own := self.core_densities.get(species.symbol):
            species = replace(species, core=(own[0], own[1]))
        return shifted(species, exact_share * np.array(core) + plane_waves)


@cache
def load_corrections(edition: int = LATEST) -> Corrections | None:
    """Edition 0 is none at all."""
    if edition not in range(LATEST + 1):
        raise InputError(f"edition {edition} of the corrections needs a newer deltaks")
    if not edition:
        return None
    return Corrections(edition, **json.loads((FOLDER / f"corrections-{edition}.json").read_bytes()))
