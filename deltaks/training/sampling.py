"""Cells to label: rattled, strained, tilted and alloyed perovskites, and their competing phases."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice

import numpy as np
import torch
from ase import Atoms
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltaks.crystals.assembly import furnished, populated
from deltaks.crystals.checks import check_structure
from deltaks.crystals.ions import MOLECULES, SPACERS
from deltaks.crystals.magnetism import order_named
from deltaks.crystals.prototypes import LAYERS, NAMES, POLAR, X, prototype
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.symmetry import Operations, match
from deltaks.errors import InputError
from deltaks.training.site_ions import Filling, check_ions, fillings, has_halide_radii

LARGEST_RADIUS = 2.05  # Å; the covalent radius of an alkali metal overstates its ion
SHORTEST_BOND = 0.97  # of the covalent radii: a sample with a shorter contact is drawn again
MOLECULE_BOND, MOLECULE_RATTLE = 0.83, 0.03  # Å: the radius within which H, C and N are bonded; their motion
HYDROGEN_CONTACT, HYDROGEN_PAIR = 2.0, 1.48  # Å; the least distances from H to a halide and to H
FEWEST_OPERATIONS = 8
SHARES = {"cubic": 14, "layered": 1.5, "tetragonal": 3, "antiphase": 3, "orthorhombic": 2.5, "double": 14}
SHARES |= dict.fromkeys(POLAR, 4)
USUAL = "cubic", "layered", "tetragonal", "antiphase", "orthorhombic", "delta", "double"
SOFTNESS = {"O": 0.5, "F": 0.6, "S": 0.7, "Se": 0.75}  # the disturbance of stiffer lattices, over a halide's
MAGNETIC_DRAWS = 200  # of ions, for some that can take an order


def disturbed(atoms: Atoms, rng: np.random.Generator, rattle: float = 0.2, strain: float = 0.04) -> Atoms:
    """A copy with atoms moved by up to `rattle` Å (r.m.s. per axis) and strained by up to `strain`.

    Molecules move whole, and their own atoms little.
    """
    light = np.isin(atoms.numbers, (1, 6, 7))
    least = SHORTEST_BOND * covalent_radii[atoms.numbers].clip(max=LARGEST_RADIUS) * ~light
    while len(neighbor_list("d", atoms, least / 0.93)):  # covalent solids have shorter bonds than salts
        least *= 0.97
    first, second = neighbor_list("ij", atoms, MOLECULE_BOND * light)
    count, unit = connected_components(coo_array((np.ones(len(first)), (first, second)), (len(atoms),) * 2))
    leaders = atoms.positions[np.unique(unit, return_index=True)[1]][unit]
    arms = (atoms.positions - leaders) @ atoms.cell.reciprocal().T
    arms = (arms - np.rint(arms)) @ atoms.cell[:]
    while True:
        new, level = atoms.copy(), rng.uniform() ** 1.3
        shear = rng.normal(0, strain * 0.45 * rng.uniform(), (3, 3))
        deformation = np.eye(3) * (1 + rng.uniform(-strain, strain)) + (shear + shear.T) / 2
        new.set_cell(new.cell @ deformation)
        new.positions = leaders @ deformation + arms + rng.normal(0, rattle * level, (count, 3))[unit]
        new.positions += rng.normal(0, MOLECULE_RATTLE * level, arms.shape) * light[:, None]
        if len(neighbor_list("d", new, least)) == 0:
            return new


def symmetric(atoms: Atoms, rng: np.random.Generator, rattle: float = 0.11, strain: float = 0.03) -> Atoms:
    """A disturbed copy that keeps a random subgroup of the symmetry, which makes its label far cheaper."""
    lattice, fractional = atoms.cell[:], atoms.get_scaled_positions()
    spins = np.sign(atoms.get_initial_magnetic_moments()).astype(int)
    whole = Operations.of(
        Geometry(torch.tensor(lattice), torch.tensor(fractional)), 3 * atoms.numbers + spins
    )
    product = (
        (whole.rotations[:, None, None] @ whole.rotations[:, None] == whole.rotations).all((3, 4)).argmax(2)
    )
    kept = np.zeros(len(product), bool)
    while kept.sum() < min(FEWEST_OPERATIONS, len(kept)):
        kept[rng.integers(len(kept))] = True
        while not kept[closed := product[kept][:, kept]].all():
            kept[closed] = True
    turns = lattice.T @ whole.rotations[kept] @ np.linalg.inv(lattice.T)
    images = match(fractional, fractional @ whole.rotations[kept].mT + whole.translations[kept, None], 1e-4)
    least = SHORTEST_BOND * covalent_radii[atoms.numbers].clip(max=LARGEST_RADIUS)
    while len(neighbor_list("d", atoms, least / 0.95)):
        least *= 0.97
    while True:
        new, shear = atoms.copy(), rng.normal(0, 0.12 * strain, (3, 3))
        moves = (rng.normal(0, rattle * rng.uniform(0.2, 1), fractional.shape)[images] @ turns).sum(0)
        new.positions += moves / np.sqrt(len(turns) * (images == np.arange(len(atoms))).sum(0))[:, None]
        shear = (turns.mT @ (shear + shear.T) @ turns).mean(0)
        new.set_cell(lattice @ (np.eye(3) * (1 + rng.uniform(-1.3, 0.7) * strain) + shear), scale_atoms=True)
        if len(neighbor_list("d", new, least)) == 0:
            return new


def warm(
    name: str,
    ions: Sequence[str],
    template: Atoms,
    rng: np.random.Generator,
    scale: float = 1.0,
    magnetic: str | None = None,
) -> Atoms:
    """A thermal, strained cell with one of `ions` on each site; `scale` multiplies the disturbance."""
    sites, ions = furnished(template, ions, magnetic)
    scale *= float(np.mean([SOFTNESS.get(ion, 1) for ion in np.array(ions)[sites.get_tags() == X]]))
    rattle, strain = (0.2, 0.04) if name == "cubic" else (0.14, 0.03)
    for attempt in range(1000):
        atoms = populated(disturbed(sites, rng, rattle * scale, strain * scale), ions, rng, warm=True)
        first, second, distance = neighbor_list("ijd", atoms, HYDROGEN_CONTACT - attempt / 200)
        others, distance = (values[atoms.numbers[first] == 1] for values in (atoms.numbers[second], distance))
        if not ((others > 7) | ((others == 1) & (distance < HYDROGEN_PAIR))).any():
            break
    atoms.info["family"] = name
    return atoms


def tilted(name: str, rng: np.random.Generator) -> Atoms:
    """A prototype with tilts of up to 15°. Antiphase tilts come about one, two or all three axes."""
    angles = np.radians(rng.uniform(0 if name == "double" else 2, 15)) * rng.uniform(0.6, 1, 3)
    if name in POLAR:
        return prototype(name, np.full(3, angles[0]))
    if name in LAYERS:  # half of them untilted, in a cell of half the size
        return prototype(name, angles * rng.integers(2))
    return prototype(
        name, angles * (np.arange(3) < rng.integers(1, 4) if name in ("antiphase", "double") else 1)
    )


def drawn(
    template: Atoms, options: Mapping[int, Sequence[str]], rng: np.random.Generator, mixing: float
) -> list[str]:
    """An ion for each site. Each role is an alloy with probability `mixing`."""
    ions = np.empty(len(template), object)
    for tag, names in options.items():
        site = template.get_tags() == tag
        ions[site] = rng.choice(names, site.sum() if rng.uniform() < mixing else 1).tolist()
    return ions.tolist()


def _filled(
    name: str, choices: Sequence[Filling], magnetic: str | None, rng: np.random.Generator
) -> tuple[list[str], Atoms]:
    """An ion for each site of a phase, and its template with their charges. They can take the order."""
    for remaining in reversed(range(MAGNETIC_DRAWS)):
        template, filling = (
            tilted(name, rng),
            choices[int(rng.integers(len(choices))) if len(choices) > 1 else 0],
        )
        template.set_initial_charges([filling.charges[tag] for tag in template.get_tags()])
        ions = drawn(template, filling.ions, rng, 0.4)
        try:
            if magnetic:
                furnished(template, ions, magnetic)
            break
        except InputError as error:
            if not remaining:
                raise InputError(f"no cell of {name}:{magnetic} can be drawn: {error}") from error
    return ions, template


def _phases(names: Sequence[str], elements: Sequence[Sequence[str]]) -> list[tuple[str, str | None]]:
    """Each with its magnetic order, from names such as "cubic" and "R3c:G"; or else the usual ones."""
    known, spacers = {name.lower(): name for name in NAMES}, set(elements[0]) & set(SPACERS)
    if not names:
        polar = () if has_halide_radii(elements) else POLAR
        return [(name, None) for name in (*USUAL, *polar, *(("rp1", "rp2") if spacers else ()))]
    parts = [name.lower().partition(":") for name in names]
    if unknown := sorted({name for name, _, _ in parts} - set(known)):
        raise InputError(f"unknown phase {', '.join(unknown)}: choose from {', '.join(NAMES)}")
    if spacers and not any(name in LAYERS for name, _, _ in parts):
        raise InputError(f"BA and PEA fit only the phases {', '.join(LAYERS)}")
    return [(known[name], order_named(order) if colon else None) for name, colon, order in parts]


def sample(
    rng: np.random.Generator, elements: Sequence[Sequence[str]], phases: Sequence[str] = ()
) -> Iterator[Atoms]:
    """Endless cells with the given `elements` on the A, B and X sites. About half are alloys."""
    check_ions(elements)
    options = {phase: fillings(prototype(phase[0]), elements) for phase in _phases(phases, elements)}
    possible = [phase for phase, choices in options.items() if choices]
    if (
        impossible := [phase[0] for phase in options if phase not in possible]
        if phases or not possible
        else []
    ):
        raise InputError(f"the B-site elements cannot have the charges of the phase {', '.join(impossible)}")
    for name, magnetic in possible:
        if magnetic:  # refused now, and not after hours of labels
            _filled(name, options[name, magnetic], magnetic, np.random.default_rng(0))
    shares = np.array([SHARES.get(name, 1) for name, _ in possible])
    while True:
        name, magnetic = possible[rng.choice(len(possible), p=shares / shares.sum())]
        ions, template = _filled(name, options[name, magnetic], magnetic, rng)
        yield warm(name, ions, template, rng, magnetic=magnetic)


def generate(
    rng: np.random.Generator, count: int, structures: Sequence[Atoms], sites: Sequence[Sequence[str]],
    phases: Sequence[str],
) -> list[Atoms]:  # fmt: skip
    """Disturbed copies of any `structures`, or else cells with ions on the `sites`.

    Letter case matters only on the A site, where BA is butylammonium.
    """
    for atoms in structures:
        check_structure(atoms)
    if structures:
        return [disturbed(atoms, rng) for atoms in islice(cycle(structures), count)]
    ions = [
        [name.upper() if name.upper() in (*MOLECULES, "PEA") else name.capitalize() for name in site]
        for site in sites
    ]
    ions[0] = [given if given == "BA" else name for given, name in zip(sites[0], ions[0], strict=True)]
    return list(islice(sample(rng, ions, phases), count))
