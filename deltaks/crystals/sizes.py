"""Scales a prototype's sites to Å, to suit the ions on them.

Halides whose ions are all in RADII take those radii. Every other compound takes Shannon's, with constants
fitted to the PBE cells of 597 perovskites in the Materials Project.
"""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list

from deltaks.crystals.ferroelectrics import polarise
from deltaks.crystals.ions import RADII, SPACERS, radius, shannon_radius
from deltaks.crystals.layers import stack
from deltaks.crystals.neighbours import neighbours
from deltaks.crystals.prototypes import OUTER_A, SECOND_B, A, B, X

BONDED = 1.2  # in a prototype, sites closer than this are bonded
PACKING = (
    0.77  # where the A ions and halides set a cell's size, its unit of length is this share of their bond
)
SWELLING = {"MA": 1.007, "FA": 1.02}  # of a cell whose size the octahedra set

ANION_RADII = {"O": 1.407, "S": 1.862, "Se": 1.992, "F": 1.348, "Cl": 1.834, "Br": 2.001, "I": 2.243}
CAGE_GROWTH = 0.153  # Å by which a cation is larger in a cage than in an octahedron
CAGE_ANIONS = 8  # the nearest, which set the size of a cage
# Across z and along it: the unit of length, in bonds, if the A ions fit their cages; its slope with misfit.
CORNER_SHARING, SLABS = ((1.0, 0.344), (1.0, 0.344)), ((0.99, 0.5), (0.99, 0.5))
RESPONSES = {
    "delta": ((0.985, 0.344), (0.955, 0.344)),
    "hexagonal": ((1.03, 0.75), (0.965, 0.3)),
    "vacancy": ((1.02, 0.9), (1.02, 0.9)),
    "sheet": ((1.01, 0.6), (1.01, 0.6)),
    "dimer": ((1.01, 0.9), (1.01, 0.5)),
}
TILT_SLOPE, UNTILTED = 0.631, 0.967  # tan(tilt) = slope · √(this tolerance factor − the compound's)
HALIDE_TILT, LEAST_TILT, LARGEST_TILT = 10.0, 4.0, 20.0  # degrees
SETTLING_STEPS, REPULSION = 40, 0.2  # the latter falls by e over this share of a bond


def is_tabulated(ions: Sequence[str], charges: Sequence[float] | np.ndarray) -> bool:
    """Whether RADII has all the ions. Spacers do not set the size of a slab."""
    return all(ion in SPACERS or ion in RADII.get(round(q), ()) for ion, q in zip(ions, charges, strict=True))


def _shannon(ions: Sequence[str], charges: Sequence[float] | np.ndarray) -> np.ndarray:
    pairs = zip(ions, charges, strict=True)
    return np.array(
        [ANION_RADII[i] if q < 0 else 0 if i in SPACERS else shannon_radius(i, q) for i, q in pairs]
    )


def _tolerance_factor(cage: float, metal: float, anion: float) -> float:
    return (cage + CAGE_GROWTH + anion) / (np.sqrt(2) * (metal + anion))


def natural_tilt(
    roles: Sequence[int], ions: Sequence[str], charges: Sequence[float], amounts: Sequence[float]
) -> float:
    """The tilt about each of three axes, in degrees, that shrinks the cages to the size of their ions."""
    if is_tabulated(ions, charges) or set(ions) & set(SPACERS):
        return HALIDE_TILT
    radii = _shannon(ions, charges)
    groups = (A, OUTER_A), (B, SECOND_B), (X,)
    means = (float(np.average(radii, weights=np.isin(roles, group) * np.array(amounts))) for group in groups)
    tangent = TILT_SLOPE * np.sqrt(max(UNTILTED - _tolerance_factor(*means), 0))
    return float(np.clip(np.degrees(np.arctan(tangent)), LEAST_TILT, LARGEST_TILT))


def _halide_unit(tags: np.ndarray, ions: Sequence[str], radii: np.ndarray, halide: float) -> float:
    metal = np.isin(tags, (B, SECOND_B))
    unit = radii[metal if metal.any() else tags == A].mean() + halide
    if metal.any() and (tags == A).any():
        unit *= np.mean([SWELLING.get(ion, 1) for ion, tag in zip(ions, tags, strict=True) if tag == A])
        if (tags == A).sum() >= 2 * metal.sum():  # the octahedra do not touch
            unit = (unit + PACKING * (radii[tags == A].mean() + halide)) / 2
    return unit


def _units(template: Atoms, ions: Sequence[str], radii: np.ndarray, anion: float) -> np.ndarray:
    """Along x, y and z: a compromise between the bond of the B ions and the room that the A ions need."""
    tags = template.get_tags()
    metal, cages = np.isin(tags, (B, SECOND_B)), np.isin(tags, (A, OUTER_A))
    cation = radii[metal if metal.any() else cages].mean()
    if not (metal.any() and cages.any()) or set(ions) & set(SPACERS):
        return np.full(3, cation + anion)
    first, second, _, vectors = neighbours(template, 2.0)
    distances = np.linalg.norm(vectors, axis=1)
    around = (distances[(first == site) & (tags[second] == X)] for site in np.flatnonzero(cages))
    room = np.mean([np.sort(own)[:CAGE_ANIONS].mean() for own in around]) / np.sqrt(2)
    misfit = _tolerance_factor(radii[cages].mean(), cation, anion) / room - 1
    across, along = RESPONSES.get(
        template.info.get("type", ""), SLABS if template.has("face") else CORNER_SHARING
    )
    return (cation + anion) * np.array(
        [unit * (1 + slope * misfit) for unit, slope in (across, across, along)]
    )


def _settle(sites: Atoms, bond: float) -> None:
    """Moves each A ion to the roomiest point of its cage, which tilts take off the centre."""
    tags, reach = sites.get_tags(), REPULSION * bond
    first, second, _, vectors = neighbours(sites, 2.2 * bond)
    pairs = (tags[first] == A) & (tags[second] == X)
    first, vectors, moves = first[pairs], vectors[pairs], np.zeros((len(sites), 3))
    for _ in range(SETTLING_STEPS):
        distances = np.linalg.norm(away := moves[first] - vectors, axis=1)
        weights = np.exp(-distances / reach)
        np.add.at(
            moves, first, away * (reach * weights / np.bincount(first, weights)[first] / distances)[:, None]
        )
    sites.positions += moves


def sized(template: Atoms, ions: Sequence[str]) -> Atoms:
    """The sites in Å, each anion moved so that its bonds suit the `ions`, which are one for each site."""
    tags, charges, sites = template.get_tags(), template.get_initial_charges(), template.copy()
    joining = (tags == X) & (
        template.arrays.get("face", 0) == 0
    )  # a slab's terminal anions leave its width alone
    if tabulated := is_tabulated(ions, charges):
        radii = np.array(
            [0 if i in SPACERS else radius(i, round(q)) for i, q in zip(ions, charges, strict=True)]
        )
        units = np.full(3, _halide_unit(tags, ions, radii, radii[joining].mean()))
    else:
        radii = _shannon(ions, charges)
        units = _units(template, ions, radii, radii[joining].mean())
    sites.set_cell(sites.cell * units, scale_atoms=True)
    first, second, vectors = neighbor_list("ijD", template, BONDED)
    bonds = (tags[first] == X) & np.isin(tags[second], (B, SECOND_B))
    first, stretch = first[bonds], (radii[first] + radii[second])[bonds, None] - units
    moves = np.zeros((len(sites), 3))
    np.add.at(moves, first, -stretch * vectors[bonds])
    sites.positions += moves / np.bincount(first, minlength=len(sites)).clip(min=1)[:, None]
    if not tabulated and len(first):
        shear = sites.info.get("shear", 0) * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
        sites.set_cell(sites.cell @ (np.eye(3) + shear), scale_atoms=True)
        _settle(sites, units[0])
    if sites.has("face"):
        sites.info["period"] *= units[2]
        stack(sites, ions, radii, units[0])
    if "polarisation" in sites.info:
        polarise(sites, ions, units[0])
    return sites
