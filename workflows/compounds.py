"""Reads a formula as a family of structures, the ions on each kind of site, and their charges."""

import re
from dataclasses import dataclass

import numpy as np

from deltaks.crystals.alloys import FULL, Shares
from deltaks.crystals.ions import ANION_CHARGES, MOLECULES, RADII, SPACERS, shannon_radius
from deltaks.crystals.prototypes import OUTER_A, SECOND_B, A, B, X
from deltaks.errors import InputError
from deltaks.screening.chemistry import ions
from deltaks.screening.chemistry.notation import Amounts, parse
from deltaks.screening.chemistry.sites import assign
from deltaks.screening.species import INDEX

EXACT = 2e-3  # how closely the amounts of a layered compound must match its family's
MOST_LAYERS = 10
SPELLINGS = {
    "BA": r"BA(?![a-z])|C4H9NH3|CH3\(CH2\)3NH3|C4H12N",
    "PEA": r"PEA(?![a-z])|C6H5C2H4NH3|C6H5CH2CH2NH3|C6H5\(CH2\)2NH3|C8H9NH3|C8H12N",
}
STAND_INS = {"BA": "TMA", "PEA": "ACA"}  # large cations of their charge that the screening notation knows
FAMILIES = "ABX3, A2BB'X6, A2BX6, A3B2X9 or A(n+1)B(n)X(3n+1)"
TWO_SPACERS = "BA and PEA come two to a slab, as in BA2PbI4 and BA2MAPb2I7"


@dataclass(frozen=True)
class Compound:
    """`family` is "ABX3", "A2BX6", "A3B2X9" or "Ruddlesden-Popper", which alone has `layers` in a slab."""

    family: str
    sites: dict[int, Shares]  # by role
    charges: dict[str, float]  # a fraction is mixed valence
    layers: int = 0

    @property
    def double(self) -> bool:
        return SECOND_B in self.sites


def _shares(amounts: Amounts) -> Shares:
    return {ion: amount / sum(amounts.values()) for ion, amount in amounts.items()}


def _b_sites(metals: Amounts, charges: dict[str, float], written: Amounts) -> dict[int, Shares]:
    """In rock-salt order if they are two halves of unlike charge, or are `written` as in La2FeCrO6."""
    shares, states = _shares(metals), {ion: round(charges[ion]) for ion in metals}
    order, halide = (
        sorted(shares, key=states.__getitem__),
        set(written) & set(ANION_CHARGES) <= set(RADII[-1]),
    )
    paired = not halide and [written[ion] for ion in order] == [1, 1]
    # A recipe for a halide of 1+ and 3+ metals may have an excess of either.
    slack = 0.15 if halide and set(states.values()) == {1, 3} else FULL
    for cut in range(1, len(order)):
        halved = abs(sum(shares[ion] for ion in order[:cut]) - 0.5) < slack
        if halved and (paired or states[order[cut - 1]] < states[order[cut]]):
            low, high = (_shares({ion: metals[ion] for ion in half}) for half in (order[:cut], order[cut:]))
            return {B: low, SECOND_B: high}
    return {B: shares}


def _perovskite(formula: str, amounts: Amounts) -> Compound:
    if cause := (found := assign([amounts])).error[0]:
        cause = cause.replace("ABX3, A2BB'X6 or A2BX6", FAMILIES)
        raise InputError(f"'{formula}' is neither a file nor a perovskite's formula: {cause}")
    a, b, x = found.describe(0).values()
    totals = [sum(amount for amount, _ in site.values()) for site in (a, x)]
    if not found.neutral[0] or not np.allclose(totals, (1, 3), rtol=FULL):
        raise InputError(f"{formula} is not a neutral {FAMILIES}")
    vacant = b.pop("vacancy", None)
    charges = {ion: charge for site in (a, b, x) for ion, (_, charge) in site.items()}
    cages, metals, anions = ({ion: amount for ion, (amount, _) in site.items()} for site in (a, b, x))
    sites = {A: _shares(cages), X: _shares(anions)}
    if vacant:
        return Compound("A2BX6", sites | {B: _shares(metals)}, charges)
    return Compound("ABX3", sites | _b_sites(metals, charges, amounts), charges)


def _layered(formula: str, amounts: Amounts, layers: int) -> Compound:
    """A3B2X9 if there are no `layers`. The smallest cations take the B sites."""
    anions = {ion: amount for ion, amount in amounts.items() if ion in ANION_CHARGES}
    names = [ion for ion in amounts if ion not in anions]
    species = np.array([[INDEX[STAND_INS.get(ion, ion)] for ion in names]])
    scale = (3 * layers + 1 if layers else 9) / sum(anions.values())
    counts = scale * np.array([amounts[ion] for ion in names])
    needed = -scale * sum(ANION_CHARGES[ion] * amount for ion, amount in anions.items())
    states = ions.balance(species, counts[None], np.array([needed]))
    order = np.argsort(ions.radius(species, states, 6)[0], kind="stable")
    cuts = np.flatnonzero(np.isclose(counts[order].cumsum(), layers or 2, rtol=EXACT))
    if abs(states[0] @ counts - needed) > EXACT * needed or not len(cuts):
        raise InputError(f"{formula} is not a neutral {FAMILIES}")
    charges = dict(zip(names, states[0].tolist(), strict=True)) | {ion: ANION_CHARGES[ion] for ion in anions}
    metals = {names[n]: amounts[names[n]] for n in order[: cuts[0] + 1]}
    spacers = {ion: amounts[ion] for ion in names if ion in SPACERS}
    cages = {ion: amounts[ion] for ion in names if ion not in metals | spacers}
    if set(metals) & {*MOLECULES, *SPACERS}:
        raise InputError(f"an organic cation would sit on the B site of {formula}")
    if spacers and not (layers and np.isclose(scale * sum(spacers.values()), 2, rtol=EXACT)):
        raise InputError(TWO_SPACERS)
    sites = {A: _shares(cages), X: _shares(anions)}
    if not layers:
        return Compound("A3B2X9", sites | {B: _shares(metals)}, charges)
    sites |= {OUTER_A: _shares(spacers or cages)} | _b_sites(metals, charges, amounts)
    return Compound("Ruddlesden-Popper", sites, charges, layers)


def _layers(amounts: Amounts) -> int | None:
    """From the ratio of cations to anions: 0 for A3B2X9, and None if it is not a layered family's."""
    anions = sum(amount for ion, amount in amounts.items() if ion in ANION_CHARGES)
    ratios = np.array([5 / 9, *((2 * n + 1) / (3 * n + 1) for n in range(1, MOST_LAYERS + 1))])
    misfits = np.abs(ratios * anions - (sum(amounts.values()) - anions))
    return int(misfits.argmin()) if misfits.min() < EXACT * anions / 2 else None


def _amounts(formula: str) -> Amounts:
    """Capitals alone are the screening notation's to read: BATIO3 has no butylammonium."""
    if formula.isupper():
        return parse(formula)
    stand_ins: dict[str, str] = {}
    for name, stand_in in STAND_INS.items():
        if stand_in not in formula:
            formula, count = re.subn(f"(?:{SPELLINGS[name]})", f"({stand_in})", formula)
            stand_ins |= {stand_in: name} if count else {}
    return {stand_ins.get(ion, ion): amount for ion, amount in parse(formula).items()}


def _classified(formula: str, amounts: Amounts) -> Compound:
    """A recipe such as CsPbI2.95 is a perovskite, though its ratio is also that of thick slabs."""
    layers = _layers(amounts)
    if not set(amounts) & set(SPACERS):
        try:
            return _perovskite(formula, amounts)
        except InputError:
            if layers is None:
                raise
    if layers is None:
        raise InputError(TWO_SPACERS)
    return _layered(formula, amounts, layers)


def read_compound(formula: str) -> Compound:
    try:
        amounts = _amounts(formula)
    except InputError as error:
        raise InputError(f"'{formula}' is neither a file nor a perovskite's formula: {error}") from error
    compound = _classified(formula, amounts)
    if set(compound.sites[X]) - set(ANION_CHARGES):
        raise InputError(f"only compounds of {', '.join(ANION_CHARGES)} can be built from a formula")
    for ion, charge in compound.charges.items():
        if ion not in (*compound.sites[X], *SPACERS):
            shannon_radius(ion, charge)
    return compound
