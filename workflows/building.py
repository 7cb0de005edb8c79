"""Ordered cells from a formula, or from a refined structure with shared sites."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from ase import Atoms
from ase.geometry import find_mic
from ase.neighborlist import neighbor_list
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltaks.crystals import prototypes
from deltaks.crystals.alloys import Shares, counts_of, quasi_random, supercell_for
from deltaks.crystals.assembly import assemble
from deltaks.crystals.checks import MOST_ATOMS, check_structure, partial_sites
from deltaks.crystals.ions import RADII
from deltaks.crystals.prototypes import SECOND_B, B, X
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.symmetry import Operations
from deltaks.errors import InputError

PHASES = "cubic", "tetragonal", "orthorhombic", "rhombohedral", "delta", "hexagonal"
MOST_ORDERINGS, LARGEST_TILT = 100, 20.0
SPLIT = 0.8  # Å; partly filled sites closer than this are one
FULL = 0.03  # a site whose occupancies add up to within this of 1 is full
VACANCY = ""
SMALL_CELL_TILT = 8.0


def _template(phase: str, tilt: float, double: bool) -> Atoms:
    if phase in prototypes.OTHERS:
        if double:
            raise InputError(f"the {phase} phase is for ABX3, not for a double perovskite")
        return prototypes.prototype(phase)
    supercell, tilts = prototypes.PEROVSKITES["antiphase" if phase == "rhombohedral" else phase]
    if double and phase != "orthorhombic":  # the others' cells cannot hold rock-salt order
        supercell, tilts = prototypes.ROCK_SALT, tilts.replace("+", "-")
    return prototypes.perovskite(supercell, tilts, np.full(3, np.radians(tilt)), double)


def _from_formula(formula: str, phase: str, tilt: float) -> tuple[Atoms, list[Shares]]:
    from deltaks.screening.chemistry.sites import assign

    if (phase := phase.lower().replace("tilted", "orthorhombic")) not in PHASES:
        raise InputError(f"unknown phase '{phase}': choose from {', '.join(PHASES)}")
    if not 0 <= tilt <= LARGEST_TILT:
        raise InputError(f"the tilt must be from 0 to {LARGEST_TILT:.0f} degrees, not {tilt:g}")
    try:
        a, b, x = (found := assign([formula])).describe(0).values()
    except InputError as error:
        raise InputError(f"'{formula}' is neither a file nor a perovskite's formula: {error}") from error
    if set(x) - set(RADII[-1]):
        raise InputError(f"only halides of {', '.join(RADII[-1])} can be built from a formula")
    totals = [sum(amount for amount, _ in site.values()) for site in (a, x)]
    if not found.neutral[0] or not np.allclose(totals, (1, 3), rtol=FULL):
        raise InputError(f"{formula} is not a neutral ABX3, A2BB'X6 or A2BX6")

    def shares(site: dict[str, tuple[float, float]], charge: int | None = None) -> Shares:
        amounts = {ion: amount for ion, (amount, q) in site.items() if charge in (None, round(q))}
        return {ion: amount / sum(amounts.values()) for ion, amount in amounts.items()}

    if vacant := b.pop("vacancy", None):
        if phase != "cubic":
            raise InputError("A2BX6 is built in its cubic phase only")
        template = prototypes.prototype("vacancy")
    charges = {round(charge) for _, charge in b.values()}
    if charges not in ([{4}] if vacant else [{2}, {1, 3}]):
        raise InputError(
            f"the B sites of {formula} must hold charges of 2, of 1 and 3, or of 4 and a vacancy"
        )
    if not vacant:
        template = _template(phase, tilt, charges == {1, 3})
    others = {prototypes.A: shares(a), prototypes.X: shares(x)}
    roles = zip(template.get_tags(), template.get_initial_charges(), strict=True)
    return template, [others.get(tag) or shares(b, round(charge)) for tag, charge in roles]


def _from_structure(atoms: Atoms) -> tuple[Atoms, list[Shares]]:
    partial = partial_sites(atoms)
    if any({"C", "N", "H", "D"} & set(site) for site in partial.values()):
        raise InputError("a disordered organic cation cannot be made whole: build from the formula instead")
    if atoms.cell.rank < 3:
        check_structure(atoms)
    first, second = neighbor_list("ij", atoms, SPLIT)
    split = np.isin(first, list(partial)) & np.isin(second, list(partial))
    links = coo_array((np.ones(split.sum()), (first[split], second[split])), (len(atoms),) * 2)
    count, site_of = connected_components(links, directed=False)
    positions, sites = [], []
    for members in (np.flatnonzero(site_of == site) for site in range(count)):
        shares: Counter[str] = Counter()
        for atom in members.tolist():
            shares.update(partial.get(atom, {atoms.symbols[atom]: 1.0}))
        if (total := sum(shares.values())) > 1 + FULL:
            raise InputError(f"the occupancies of a site of {', '.join(shares)} add up to {total:.2f}")
        filled = {
            ion: share / (total if total > 1 - FULL else 1) for ion, share in shares.items() if share > 0
        }
        sites.append(filled if total > 1 - FULL else filled | {VACANCY: 1 - total})
        origin = atoms.positions[members[0]]
        positions.append(origin + find_mic(atoms.positions[members] - origin, atoms.cell)[0].mean(0))
    return Atoms(f"X{count}", positions, cell=atoms.cell, pbc=atoms.pbc), sites


def orderings(
    source: str | Atoms,
    count: int = 1,
    phase: str = "cubic",
    supercell: Sequence[int] | None = None,
    tilt: float = 10.0,
    seed: int = 0,
) -> list[Atoms]:
    """Up to `count` distinct quasi-random cells of a formula, or of atoms with partial occupancies.

    `phase` and `tilt`, in degrees, are for a formula. `supercell` repeats that phase's cell, or the atoms'.
    """
    if not (1 <= count <= MOST_ORDERINGS and seed >= 0):
        raise InputError(f"ask for 1 to {MOST_ORDERINGS} orderings, with a seed of 0 or more")
    template, sites = (
        _from_formula(source, phase, tilt) if isinstance(source, str) else _from_structure(source)
    )
    repeat = tuple(supercell_for(template, sites) if supercell is None else supercell)
    if len(repeat) != 3 or min(repeat) < 1 or np.prod(repeat, dtype=float) * len(template) > MOST_ATOMS:
        raise InputError(f"a supercell is three positive numbers that give at most {MOST_ATOMS} atoms")
    template, cells = template.repeat(repeat), []
    for number, ions in enumerate(quasi_random(template, sites * int(np.prod(repeat)), count, seed)):
        if isinstance(source, str):
            atoms = assemble(template, ions, seed + number)
        else:
            filled = [ion != VACANCY for ion in ions]
            atoms = Atoms(list(filter(None, ions)), template.positions[filled], cell=template.cell, pbc=True)
        symbols = atoms.get_chemical_symbols()
        atoms = atoms[
            np.argsort([symbols.index(symbol) for symbol in symbols], kind="stable")
        ]  # as VASP needs
        check_structure(atoms)
        cells.append(atoms)
    return cells


def build(
    source: str | Atoms,
    phase: str = "cubic",
    supercell: Sequence[int] | None = None,
    tilt: float = 10.0,
    seed: int = 0,
) -> Atoms:
    """The first of the `orderings`."""
    return orderings(source, 1, phase, supercell, tilt, seed)[0]


def _in_order(template: Atoms, sites: Sequence[Shares], by_axis: bool) -> list[str] | None:
    """Each role's ions one after another, if the cell holds them. A perovskite's sites come in fives."""
    ions, tags = np.empty(len(template), object), template.get_tags()
    for tag in set(tags):
        places = sorted(np.flatnonzero(tags == tag).tolist(), key=lambda site: site % 5 if by_axis else site)
        shares = dict(sorted(sites[places[0]].items(), key=lambda item: (-round(item[1], 3), item[0])))
        if (counts := counts_of(shares, len(places))) is None:
            return None
        ions[places] = np.repeat(list(shares), counts).tolist()
    return ions.tolist()


def _has_pure_chain(template: Atoms, ions: list[str]) -> bool:
    """Whether an alloy of halides has a row of octahedra joined by one of them alone.

    Such a row narrows the gap by up to 0.4 eV against a random alloy's. A2BX6 has no joined octahedra.
    """
    tags, names = template.get_tags(), np.array(ions)
    if len(template) % 5 or len(set(names[tags == X])) == 1:
        return False
    spacing = (5 * template.get_volume() / len(template)) ** (1 / 3)
    metal, halide = neighbor_list("ij", template, 0.7 * spacing)
    bonds = np.isin(tags[metal], (B, SECOND_B)) & (tags[halide] == X)
    return len(set(zip(metal[bonds], halide[bonds] % 5, names[halide[bonds]], strict=True))) < bonds.sum()


def smallest(formula: str, phase: str = "cubic") -> Atoms:
    """An ordered cell of high symmetry: the phase's own, or two formula units. Failing those, as `build`."""
    cells = [_from_formula(formula, phase, SMALL_CELL_TILT)]
    cells += [_from_formula(formula, "rhombohedral", 0)] if len(cells[0][0]) == 5 else []
    for template, sites in cells:
        choices = [ions for by_axis in (True, False) if (ions := _in_order(template, sites, by_axis))]
        if choices := [ions for ions in choices if not _has_pure_chain(template, ions)]:
            cell = template.cell[:], template.get_scaled_positions()
            geometry, kinds = (
                Geometry(*map(torch.tensor, cell)),
                [np.unique(c, return_inverse=True)[1] for c in choices],
            )
            return assemble(
                template, choices[np.argmax([len(Operations.of(geometry, k).rotations) for k in kinds])]
            )
    return build(formula, phase)
