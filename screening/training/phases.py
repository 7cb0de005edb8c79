"""The table of competing phases that the site network starts from."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import HuberRegressor

from deltaks.screening.chemistry.ions import ANIONS, oxidation_states
from deltaks.screening.energetics.hull import Hull, merge_repeats, solve_any
from deltaks.screening.species import INDEX, properties
from deltaks.screening.training.datasets import key_of


def _arrays(compositions: pd.Series | list, width: int) -> tuple[np.ndarray, np.ndarray]:
    species = np.array([[*map(INDEX.__getitem__, atoms), *[0] * width][:width] for atoms in compositions])
    return merge_repeats(
        species, np.array([[*atoms.values(), *[0] * width][:width] for atoms in compositions])
    )


def competing(phases: pd.DataFrame, entries: pd.DataFrame) -> Hull:
    """The binaries, and the ternaries with an anion, on the hull or within 3 meV/atom of it."""
    current = entries[entries.source == "mp"].sort_values("formation_energy").drop_duplicates("key")
    current = current.assign(formation_energy=current.unmixed_energy.fillna(current.formation_energy))
    phases = pd.concat([current[current.family == "ABX3"], phases]).drop_duplicates("key")
    known = set(phases.key)
    phases = phases[phases.formation_energy < 0]
    phases = phases[
        phases.atoms.map(lambda a: len(a) == 2 or (len(a) == 3 and bool(a.keys() & ANIONS.keys())))
    ]
    hull = _prune(Hull(*_arrays(phases.atoms, 3), phases.formation_energy.to_numpy()))
    hull = _prune(_with_estimated_salts(_with_missing_binaries(hull, known, current), known, current))
    return Hull(
        hull.species.astype(np.uint8), hull.fraction.astype(np.float32), hull.energy.astype(np.float32)
    )


def _prune(hull: Hull) -> Hull:
    near = hull.energy < solve_any(hull, hull.species, hull.fraction)[0] + 0.003
    return Hull(hull.species[near], hull.fraction[near], hull.energy[near])


def _pairs(current: pd.DataFrame) -> set[tuple[str, str]]:
    return {
        (symbol, row.anion) for row in current.itertuples() for symbol in row.atoms if symbol != row.anion
    }


def _with_estimated_salts(hull: Hull, known: set[str], current: pd.DataFrame) -> Hull:
    """Add the salts that no compound reveals, from the same cation's salts with other anions."""
    pairs = _pairs(current)
    cations = sorted({m for m, _ in pairs} - ANIONS.keys())
    table = pd.DataFrame(
        [(m, q, x) for m in cations for q in oxidation_states(m, within=0.6) for x in ANIONS if q],
        columns=list("mqx"),
    )
    salts = [{m: -ANIONS[x], x: q} for m, q, x in table.itertuples(index=False)]
    species, fraction = _arrays(salts, 3)
    present = solve_any(hull, species, fraction + [0, 2e-4, -2e-4])[0]  # just off, so the salt itself counts
    bonds = (1 / (1 / table.q - 1 / table.x.map(ANIONS))).to_numpy()  # electrons moved, per atom
    anion = pd.get_dummies(table.x).to_numpy(float)
    electronegativity = properties()["electronegativity"][table.m].to_numpy()[:, None]
    x = np.hstack(
        [
            pd.get_dummies(table.m + table.q.astype(str)),
            anion,
            anion * electronegativity,
            anion * table[["q"]].to_numpy(),
        ]
    )
    sure = np.array(
        [
            key_of(salt) in known or pair in pairs
            for salt, pair in zip(salts, zip(table.m, table.x, strict=True), strict=True)
        ]
    )
    energy = (
        HuberRegressor(alpha=0.01, max_iter=2000).fit(x[sure], (present / bonds)[sure]).predict(x) * bonds
    )
    new = ~sure & (energy < present - 0.1)
    return Hull(
        np.vstack([hull.species, species[new]]),
        np.vstack([hull.fraction, fraction[new]]),
        np.r_[hull.energy, energy[new]],
    )


def _with_missing_binaries(hull: Hull, known: set[str], current: pd.DataFrame) -> Hull:
    """Add the simple salts that the public table lacks, NaCl and MgO among them.

    An unstable compound's formation energy minus its hull distance is the energy of what it decomposes
    into. Each salt starts too low, and rises until the compounds that decompose into it agree.
    """
    salts = [
        {m: -ANIONS[x], x: q}
        for m, x in sorted(_pairs(current))
        for q in oxidation_states(m, within=1.8)
        if q
    ]
    species, fraction = _arrays([salt for salt in salts if key_of(salt) not in known], 3)
    ceiling = solve_any(hull, species, fraction)[0] + 0.01
    row_species, row_fraction = _arrays(current.atoms, 4)
    holds = (row_species[:, None, :, None] == species[None, :, None, 1:]).any(axis=2).all(axis=2)
    row, salt = np.nonzero(holds)
    place = (row_species[row, :, None] == species[salt, None, 1:]).argmax(axis=1)
    most = (row_fraction[row[:, None], place] / fraction[salt, 1:]).min(axis=1)
    target = (current.formation_energy - current.e_above_hull).to_numpy()
    stable = (current.e_above_hull == 0).to_numpy()
    # An ionic salt's energy per atom is roughly the difference in electronegativity.
    ionic = -np.ptp(properties()["electronegativity"].to_numpy()[species[:, 1:]], axis=1)
    energy = np.where(holds.any(axis=0), np.minimum(ceiling - 0.3, ionic), ceiling)
    hull = Hull(
        np.vstack([species, hull.species]), np.vstack([fraction, hull.fraction]), np.r_[energy, hull.energy]
    )
    for step in np.geomspace(0.1, 0.002, 70):
        predicted, potential = solve_any(hull, row_species, row_fraction)
        # A stable compound only bounds its competitors from below.
        residual = np.where(stable, np.maximum(target - predicted, 0), target - predicted)
        slack = energy[salt] - (potential[row[:, None], place] * fraction[salt, 1:]).sum(axis=1)
        weight = most * (slack < 1e-3)
        pull = np.bincount(salt, weight * np.tanh(residual[row] / 0.02), len(energy))
        energy = np.minimum(energy + step * pull / (np.bincount(salt, weight, len(energy)) + 1e-9), ceiling)
        hull = replace(hull, energy=np.r_[energy, hull.energy[len(energy) :]])
    return hull
