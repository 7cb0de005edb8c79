"""Butylammonium and phenethylammonium, and how they pack between two slabs. Lengths are in Å."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from deltaks.crystals.layers import spread
from deltaks.crystals.neighbours import neighbours
from deltaks.errors import InputError

# A row of a Z-matrix: an element; three earlier atoms; the bond, angle and torsion that it makes with them.
Row = tuple[str, tuple[int, int, int], float, float, float]


def _hydrogens(atoms: tuple[int, int, int], *torsions: float) -> list[Row]:
    return [("H", atoms, 1.03 if atoms[0] == 0 else 1.09, 109.5, torsion) for torsion in torsions]


HEAD = np.array([[0, 0, 0], [1.50, 0, 0], [2.05, 1.42, 0]])  # N-C-C, with which both begin
HEAD_HYDROGENS = _hydrogens((0, 1, 2), 60, 180, 300)
# fmt: off
Z_MATRICES: dict[str, list[Row]] = {
    "BA": [
        ("C", (2, 1, 0), 1.53, 112, 180), ("C", (3, 2, 1), 1.53, 112, 180), *HEAD_HYDROGENS,
        *_hydrogens((1, 2, 3), 60, 300), *_hydrogens((2, 1, 0), 60, 300), *_hydrogens((3, 2, 1), 60, 300),
        *_hydrogens((4, 3, 2), 60, 180, 300),
    ],
    # Gauche, so that the ring stands up from the slab.
    "PEA": [
        ("C", (2, 1, 0), 1.51, 113, 65), ("C", (3, 2, 1), 1.39, 120, 80), ("C", (4, 3, 2), 1.39, 120, 180),
        ("C", (5, 4, 3), 1.39, 120, 0), ("C", (6, 5, 4), 1.39, 120, 0), ("C", (7, 6, 5), 1.39, 120, 0),
        *HEAD_HYDROGENS, *_hydrogens((1, 2, 3), 185, 305), *_hydrogens((2, 1, 0), 185, 305),
        *[("H", (n, n - 1, n - 2), 1.09, 120, 180 * (n > 4)) for n in range(4, 9)],
    ],
}
# fmt: on
TAILS = {"BA": 4, "PEA": 6}  # the carbon farthest along the molecule
TWIST, VIBRATION = 10.0, 0.03  # at 400 K: degrees about a single bond, and each atom's motion
SINGLE_BONDS = {(0, 1), (1, 2), (2, 3)}
# Van der Waals radii. The ammonium's hydrogens come closer, since they bond to the halides.
CONTACT_RADII = {"H": 1.1, "C": 1.7, "N": 1.5, "F": 1.47, "Cl": 1.75, "Br": 1.85, "I": 1.98}
AMMONIUM_HYDROGEN, METAL = 0.5, 1.5
LEAN, TETHER = 0.3, 0.1  # radians from the normal at the start; the pull of a site, over a contact's push
OVERLAP, ROUNDS, WIDENING = 0.3, 40, 0.1  # the most that is accepted; tries; what each adds to the period


def spacer(name: str, rng: np.random.Generator | None = None) -> Atoms:
    """With its nitrogen at the origin and its tail along z. With `rng`, as it vibrates."""
    positions = list(HEAD)
    twists = {bond: rng.normal(0, TWIST) if rng else 0.0 for bond in sorted(SINGLE_BONDS)}
    for _, (first, second, third), length, angle, torsion in Z_MATRICES[name]:
        along = positions[first] - positions[second]
        along = along / np.linalg.norm(along)
        normal = np.cross(positions[second] - positions[third], along)
        normal /= np.linalg.norm(normal)
        bend, turn = np.radians([angle, torsion + twists.get((second, first), 0.0)])
        aside = np.cos(turn) * np.cross(normal, along) + np.sin(turn) * normal
        positions.append(positions[first] + length * (np.sin(bend) * aside - np.cos(bend) * along))
    upright = Rotation.align_vectors([0, 0, 1], positions[TAILS[name]])[0].apply(positions)
    upright += rng.normal(0, VIBRATION, upright.shape) if rng else 0
    return Atoms(["N", "C", "C", *(row[0] for row in Z_MATRICES[name])], upright)


def _contact_radii(atoms: Atoms) -> np.ndarray:
    radii = np.array([CONTACT_RADII.get(symbol, METAL) for symbol in atoms.symbols])
    first, second, _, _ = neighbours(atoms, 1.25)
    radii[first[atoms.numbers[second] == 7]] = AMMONIUM_HYDROGEN
    return radii


def _thrown(ion: Atoms, face: int, rng: np.random.Generator) -> np.ndarray:
    """Its positions, of either hand, turned about its own axis and leaning a little, out of that `face`."""
    turn = Rotation.from_rotvec([*rng.normal(0, LEAN, 2), 0]) * Rotation.from_euler(
        "z", rng.uniform(0, 2 * np.pi)
    )
    return turn.apply(ion.positions * [rng.choice([-1, 1]), 1, 1]) * [1, 1, face]


def _ease(atoms: Atoms, owner: np.ndarray, anchors: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Turns and shifts the molecules, which end `atoms`, to lessen their overlaps. Returns each one's worst.

    `owner` numbers the molecule of each of those last atoms, and `anchors` are the sites of the nitrogens.
    """
    fixed, count = len(atoms) - len(owner), len(anchors)
    bodies, worst = np.append(np.full(fixed, -1), owner), np.zeros(count)
    heads = atoms.positions[fixed + np.searchsorted(owner, np.arange(count))]
    arms = atoms.positions[fixed:] - heads[owner]
    lever = 2 * np.linalg.norm(arms, axis=1).mean()  # makes a turn about as stiff as a shift

    def strain(moves: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, gibbs = moves.reshape(2, count, 3) / [[[1]], [[lever]]]
        turned = Rotation.from_quat(np.column_stack([gibbs, np.ones(count)])[owner]).apply(arms)
        atoms.positions[fixed:] = (heads + shifts)[owner] + turned
        first, second, image, vectors = neighbours(atoms, 2 * radii[fixed:].max() + 0.3)
        distances = np.linalg.norm(vectors, axis=1)
        overlaps = radii[first] + radii[second] - distances
        pairs = (overlaps > 0) & (first >= fixed) & ((bodies[first] != bodies[second]) | image.any(1))
        first, second, overlaps = first[pairs] - fixed, second[pairs], overlaps[pairs]
        slopes = (overlaps / distances[pairs])[:, None] * vectors[pairs]
        astray, torques = heads + shifts - anchors, np.zeros((count, 3))
        energy = (overlaps**2 * np.where(second < fixed, 1 / 2, 1 / 4)).sum() + TETHER * (astray**2).sum() / 2
        pulls = TETHER * astray
        np.add.at(pulls, owner[first], slopes)
        np.add.at(torques, owner[first], np.cross(turned[first], slopes))
        torques = 2 * (torques + np.cross(torques, gibbs)) / (1 + (gibbs**2).sum(1))[:, None]
        worst[:] = 0
        np.maximum.at(worst, owner[first], overlaps)
        return energy, np.append(pulls, torques / lever)

    options = {"maxfun": 100, "gtol": 0.01}
    strain(minimize(strain, np.zeros(6 * count), jac=True, method="L-BFGS-B", options=options).x)
    return worst


def packed(slabs: Atoms, sites: Atoms, names: Sequence[str], rng: np.random.Generator, warm: bool) -> Atoms:
    """The `slabs` with a spacer on each site. Those that jam are thrown again, in a wider gallery."""
    ions, atoms, sites = [spacer(name, rng if warm else None) for name in names], slabs.copy(), sites.copy()
    owner, period = np.repeat(np.arange(len(ions)), list(map(len, ions))), sites.info["period"]
    for ion in ions:
        atoms += ion
    radii = np.concatenate([_contact_radii(Atoms(own, cell=slabs.cell, pbc=True)) for own in (slabs, *ions)])
    jammed, slabs = np.ones(len(ions), bool), slabs.copy()
    for _ in range(ROUNDS):
        molecules = atoms.positions[len(slabs) :]
        for n in np.flatnonzero(jammed).tolist():
            molecules[owner == n] = sites.positions[n] + _thrown(ions[n], sites.arrays["face"][n], rng)
        if not (jammed := _ease(atoms, owner, sites.positions, radii) > OVERLAP).any():
            return atoms
        molecules[:, 2] += WIDENING * np.rint(sites.positions[owner, 2] / period)
        for part in slabs, sites:
            spread(part, period, WIDENING)
        atoms.positions[: len(slabs)], atoms.cell, period = slabs.positions, slabs.cell, period + WIDENING
    raise InputError(
        f"{' and '.join(sorted(set(names)))} cannot be packed between slabs of such small octahedra"
    )
