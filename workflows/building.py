"""Ordered cells from a formula, or from a refined structure with shared sites."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from ase import Atoms
from ase.geometry import find_mic
from ase.neighborlist import neighbor_list
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltaks.crystals import prototypes
from deltaks.crystals.alloys import FULL, Shares, counts_of, holds, quasi_random, supercell_for
from deltaks.crystals.assembly import assemble
from deltaks.crystals.checks import MOST_ATOMS, check_structure, partial_sites
from deltaks.crystals.ions import SPACERS, shannon_radius
from deltaks.crystals.magnetism import magnetised, order_named
from deltaks.crystals.prototypes import POLAR, SECOND_B, A, B, X
from deltaks.crystals.sizes import ANION_RADII, LARGEST_TILT, natural_tilt
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.symmetry import Operations
from deltaks.errors import InputError

if TYPE_CHECKING:
    from deltaks.workflows.compounds import Compound

PHASES = {
    "ABX3": ("cubic", "tetragonal", "orthorhombic", "rhombohedral", *POLAR, "delta", "hexagonal"),
    "A2BX6": ("cubic",),
    "A3B2X9": ("sheet", "dimer"),
    "Ruddlesden-Popper": ("untilted", "orthorhombic"),
}
# Other names for them, which hold in every family that has the phase.
SYNONYMS = {
    "cubic": ("Pm-3m", "Fm-3m"),
    "tetragonal": ("P4/mbm",),
    "orthorhombic": ("tilted", "Pnma", "Pbnm"),
    "rhombohedral": ("R-3c",),
    "hexagonal": ("P63/mmc",),
    "sheet": ("layered", "P-3m1"),
    "dimer": ("P63/mmc",),
    "untilted": ("tetragonal", "I4/mmm"),
}
TILTED = "tetragonal", "orthorhombic", "rhombohedral", "R3c"
MOST_ORDERINGS = 100
SPLIT = 0.8  # Å; partly filled sites closer than this are one
VACANCY = ""
SMALL_CELL_TILT = 8.0
LARGE_CATION = 1.6  # Å; Cs, MA and FA


@dataclass(frozen=True)
class Plan:
    """A cell of sites, the ions that share each, and their charges if those are known."""

    template: Atoms
    sites: list[Shares]
    charges: dict[str, float]

    @property
    def fixed_charges(self) -> dict[str, float]:
        """None, if an ion of mixed valence can make up for the rounding of the shares."""
        whole = all(abs(charge - round(charge)) < 1e-6 for charge in self.charges.values())
        return self.charges if whole else {}

    def charged(self, template: Atoms, ions: Sequence[str]) -> Atoms:
        """This or a repeated `template`, with the charges of the `ions`."""
        template = template.copy()
        template.set_initial_charges([self.charges[ion] for ion in ions])
        return template


def _usual_phase(compound: Compound) -> str:
    """A3B2X9 has sheets if B has a lone pair, unless the other ions are as large as in Cs3Bi2I9."""
    if compound.family == "A3B2X9":
        a, b, x = (max(compound.sites[role].items(), key=lambda item: item[1])[0] for role in (A, B, X))
        roomy = x == "I" and shannon_radius(a, 1) > LARGE_CATION
        return "sheet" if b in ("As", "Sb", "Bi") and not roomy else "dimer"
    return "orthorhombic" if set(compound.charges) & set(SPACERS) else PHASES[compound.family][0]


def _phase(compound: Compound, name: str | None) -> str:
    if name is None:
        return _usual_phase(compound)
    spelled = name.lower().replace("_", "")
    found = {
        p for own in PHASES.values() for p in own if spelled in map(str.lower, (p, *SYNONYMS.get(p, ())))
    }
    own = PHASES[compound.family]
    if not found:
        raise InputError(f"unknown phase '{name}': choose from {', '.join(own)}")
    if not (found := found.intersection(own)):
        raise InputError(f"{compound.family} has no phase {name}: choose from {', '.join(own)}")
    if compound.double and found & {"delta", "hexagonal"}:
        raise InputError(f"the {name} phase is for ABX3, not for a double perovskite")
    return found.pop()


def has_tilts(formula: str, phase: str | None) -> bool:
    from deltaks.workflows.compounds import read_compound

    return _phase(read_compound(formula), phase) in TILTED


def _template(compound: Compound, phase: str, tilt: float | None) -> Atoms:
    if tilt is None:
        rows = [
            (r, ion, compound.charges[ion], n)
            for r, site in compound.sites.items()
            for ion, n in site.items()
        ]
        tilt = natural_tilt(*zip(*rows, strict=True))
    elif not 0 <= tilt <= LARGEST_TILT:
        raise InputError(f"the tilt must be from 0 to {LARGEST_TILT:.0f} degrees, not {tilt:g}")
    angles = np.full(3, np.radians(tilt) * (phase in TILTED))
    if compound.layers:
        return prototypes.ruddlesden_popper(compound.layers, angles, compound.double)
    name = "vacancy" if compound.family == "A2BX6" else "antiphase" if phase == "rhombohedral" else phase
    return prototypes.prototype(name, angles, compound.double)


def _from_formula(formula: str, phase: str | None, tilt: float | None) -> Plan:
    from deltaks.workflows.compounds import read_compound

    compound = read_compound(formula)
    template = _template(compound, _phase(compound, phase), tilt)
    tags, anions = template.get_tags(), compound.sites[X]
    sites = [compound.sites[tag] for tag in tags]
    if compound.layers and len(anions) > 1:
        # The largest anion takes the terminal sites if it just fills them, as in Cs2PbI2Cl2 and Sr2CuO2Cl2.
        largest, terminal = max(anions, key=ANION_RADII.__getitem__), template.arrays["face"][tags == X] != 0
        if abs(anions[largest] - terminal.mean()) < 1e-3:
            rest = {ion: share / (1 - anions[largest]) for ion, share in anions.items() if ion != largest}
            for site, ends in zip(np.flatnonzero(tags == X), terminal, strict=True):
                sites[site] = {largest: 1.0} if ends else rest
    return Plan(template, sites, compound.charges)


def _from_structure(atoms: Atoms) -> Plan:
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
    template = Atoms(f"X{count}", positions, cell=atoms.cell, pbc=atoms.pbc)
    if atoms.has("initial_magmoms"):
        leaders = np.unique(site_of, return_index=True)[1]
        template.set_initial_magnetic_moments(atoms.get_initial_magnetic_moments()[leaders])
    return Plan(template, sites, {})


def _occupied(template: Atoms, ions: list[str], magnetic: str | None) -> Atoms:
    atoms = template[[ion != VACANCY for ion in ions]]
    atoms.symbols, atoms.pbc = list(filter(None, ions)), True
    return magnetised(atoms, magnetic) if magnetic else atoms


def orderings(
    source: str | Atoms,
    count: int = 1,
    phase: str | None = None,
    supercell: Sequence[int] | None = None,
    tilt: float | None = None,
    seed: int = 0,
    magnetic: str | None = None,
) -> list[Atoms]:
    """Up to `count` distinct quasi-random cells of a formula, or of atoms with partial occupancies.

    `phase` and `tilt`, in degrees, are for a formula. `supercell` repeats that phase's cell, or the atoms'.
    A `magnetic` order ("ferro", "A", "C", "G" or "ferri") sets initial moments, and may double the cell.
    """
    if not (1 <= count <= MOST_ORDERINGS and seed >= 0):
        raise InputError(f"ask for 1 to {MOST_ORDERINGS} orderings, with a seed of 0 or more")
    magnetic = None if magnetic is None else order_named(magnetic)
    plan = _from_formula(source, phase, tilt) if isinstance(source, str) else _from_structure(source)
    template, sites, charges = plan.template, plan.sites, plan.fixed_charges
    repeat = tuple(supercell_for(template, sites, charges) if supercell is None else supercell)
    if len(repeat) != 3 or min(repeat) < 1 or np.prod(repeat, dtype=float) * len(template) > MOST_ATOMS:
        raise InputError(f"a supercell is three positive numbers that give at most {MOST_ATOMS} atoms")
    template, copies, cells = template.repeat(repeat), int(np.prod(repeat)), []
    if holds(sites, copies, {}) and not holds(sites, copies, charges):
        raise InputError("this supercell rounds the composition to a charged one: give another, or none")
    for number, ions in enumerate(quasi_random(template, sites * copies, count, seed)):
        if isinstance(source, str):
            atoms = assemble(plan.charged(template, ions), ions, seed + number, magnetic)
        else:
            atoms = _occupied(template, ions, magnetic)
        symbols = atoms.get_chemical_symbols()
        atoms = atoms[np.argsort([symbols.index(s) for s in symbols], kind="stable")]  # as VASP needs
        check_structure(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True))
        cells.append(atoms)
    return cells


def build(
    source: str | Atoms,
    phase: str | None = None,
    supercell: Sequence[int] | None = None,
    tilt: float | None = None,
    seed: int = 0,
    magnetic: str | None = None,
) -> Atoms:
    """The first of the `orderings`."""
    return orderings(source, 1, phase, supercell, tilt, seed, magnetic)[0]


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
    plans = [_from_formula(formula, phase, SMALL_CELL_TILT)]
    plans += [_from_formula(formula, "rhombohedral", 0)] if len(plans[0].sites) == 5 else []
    for plan in plans:
        template, sites = plan.template, plan.sites
        choices = [ions for by_axis in (True, False) if (ions := _in_order(template, sites, by_axis))]
        if choices := [ions for ions in choices if not _has_pure_chain(template, ions)]:
            cell = template.cell[:], template.get_scaled_positions()
            geometry, kinds = (
                Geometry(*map(torch.tensor, cell)),
                [np.unique(c, return_inverse=True)[1] for c in choices],
            )
            ions = choices[np.argmax([len(Operations.of(geometry, k).rotations) for k in kinds])]
            return assemble(plan.charged(template, ions), ions)
    return build(formula, phase)
