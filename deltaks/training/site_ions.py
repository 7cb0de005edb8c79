"""Which of the generator's A, B and X ions can fill a prototype's sites and leave it neutral."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from ase import Atoms
from pymatgen.core import Element

from deltaks.crystals.ions import ANION_CHARGES, MOLECULES, RADII, SPACERS, shannon_radius
from deltaks.crystals.oxidation import STATES
from deltaks.crystals.prototypes import OUTER_A, SECOND_B, A, B, X
from deltaks.errors import InputError

Elements = Sequence[Sequence[str]]  # for the A, B and X sites


@dataclass(frozen=True)
class Filling:
    """By role: a charge, and the ions that can have it."""

    charges: dict[int, int]
    ions: dict[int, list[str]]


def check_ions(elements: Elements) -> None:
    if not all(elements):
        raise InputError("each site needs at least one element, given by its symbol")
    for ion in {*elements[0], *elements[1]}.difference(SPACERS):
        shannon_radius(ion, 1)
    if unknown := sorted(set(elements[1]) & set(SPACERS) | set(elements[2]) - set(ANION_CHARGES)):
        anions = ", ".join(ANION_CHARGES)
        raise InputError(f"no bond length is known for {unknown[0]} on that site: the anions are {anions}")


def has_halide_radii(elements: Elements) -> bool:
    """Then the ions have the charges that RADII gives them, and each prototype its own."""
    pools = {*RADII[1], *SPACERS}, {ion for q in RADII if q > 0 for ion in RADII[q]}, set(RADII[-1])
    return all(set(site) <= pool for site, pool in zip(elements, pools, strict=True))


def _states(ion: str, in_cage: bool) -> list[int]:
    """A cation in a cage is in its lowest state, where it is largest."""
    if ion in ANION_CHARGES or ion in MOLECULES + SPACERS:
        return [ANION_CHARGES.get(ion, 1)]
    states = sorted(q for q in STATES.get(ion) or Element(ion).common_oxidation_states if q > 0)
    return states[:1] if in_cage else states


def _neutral(template: Atoms, pools: dict[int, list[str]]) -> list[Filling]:
    counts, found = Counter(template.get_tags().tolist()), []
    states = {
        tag: {ion: _states(ion, tag in (A, OUTER_A) and B in pools) for ion in pool}
        for tag, pool in pools.items()
    }
    for chosen in product(*(sorted(set().union(*own.values())) for own in states.values())):
        charges = dict(zip(pools, chosen, strict=True))
        ions = {tag: [ion for ion in pools[tag] if q in states[tag][ion]] for tag, q in charges.items()}
        if charges[X] != -1:  # ammonium ions would give up a proton
            ions = {tag: [ion for ion in own if ion not in MOLECULES + SPACERS] for tag, own in ions.items()}
        if SECOND_B in pools:
            if charges[B] > charges[SECOND_B] or len({*ions[B], *ions[SECOND_B]}) < 2:
                continue
            if charges[B] == charges[SECOND_B]:
                ions[B], ions[SECOND_B] = ions[B][::2], ions[B][1::2]
        if sum(counts[tag] * q for tag, q in charges.items()) == 0 and all(ions.values()):
            found.append(Filling(charges, ions))
    return found


def fillings(template: Atoms, elements: Elements) -> list[Filling]:
    """Every way to fill the `template`. A gallery between slabs holds one spacer, or none."""
    tags = template.get_tags().tolist()
    charges = dict(zip(tags, map(round, template.get_initial_charges()), strict=True))
    small, metals, anions = [ion for ion in elements[0] if ion not in SPACERS], *map(list, elements[1:])
    galleries = [[ion] for ion in SPACERS if ion in elements[0] and OUTER_A in charges]
    found = []
    for outer in small, *galleries:
        by_role = {A: small if B in charges else small + metals, OUTER_A: outer, X: anions}
        pools = {tag: by_role.get(tag, metals) for tag in charges}
        if has_halide_radii(elements):
            ions = {
                tag: [ion for ion in pools[tag] if ion in (*RADII[q], *SPACERS)] for tag, q in charges.items()
            }
            found += [Filling(charges, ions)] if all(ions.values()) else []
        else:
            found += _neutral(template, pools)
    return found
