"""Makes the fixed corrections: `python data/references/fit.py STAGE CACHE DATA`.

The stage `halides` fits the first 17 elements to train.extxyz. The stage `further` holds those, and fits the
other 44 to wider.extxyz. DATA holds the published gaps. Each takes about half an hour, and resumes from the
folder CACHE. It replaces the latest edition, so raise `deltaks.corrections.LATEST` first if that is released.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa, Hartree
from comparison import Difference, band_equations, difference, references
from compounds import HIGHEST_PRESSURE, pressure
from core_density import core_density, filled_hollow
from core_exchange import combined, from_all_electrons, from_uzh
from elements import FIRST, FURTHER, ionic_charge, potential_of
from energy_fit import EnergyFit, Prior
from potential_fit import LevelPrior, fit_potentials
from published_gaps import ammonium_halides, gap_equation, with_published_gaps
from spin_stiffness import spin_stiffness

from deltaks.conformal import quantile
from deltaks.corrections import COUPLINGS, FOLDER, LATEST, Corrections, load_corrections
from deltaks.crystals.oxidation import GROUPS
from deltaks.defaults import BASIS
from deltaks.engine.basis.species import Species
from deltaks.methods import HSE06
from deltaks.settings import build_cell
from deltaks.training.compounds import compound

CORE_DENSITIES = {"Na": core_density, "Mg": core_density, "Ba": filled_hollow, "La": filled_hollow}
CORE_CELLS = 36  # the first references, which hold every element
FURTHER_PRIOR = Prior(
    size=0.018, decay=4.0, smoothness=0.14, block=0.2, group=0.1, own=0.2, crowding=0.02, angular=0.02,
    energy_error=3e-3, force_error=0.013, stress_error=0.12 * GPa,
)  # fmt: skip
FURTHER_LEVELS = LevelPrior(expected=0.04, window=3.0, metal=0.5)
BAND_CELLS, FURTHER_BAND_CELLS = 89, 307  # the first references, which are enough for the potentials


def cached(folder: Path, name: str, compute: Callable[[], Any]) -> Any:
    """As JSON has it."""
    if not (path := folder / f"{name}.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute(), default=np.ndarray.tolist), encoding="utf-8")
    return json.loads(path.read_bytes())


def stamp(corrections: Corrections) -> str:
    """Names PBE's potentials."""
    text = json.dumps([corrections.core_densities, corrections.plane_waves], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def species_of(symbol: str) -> Species:
    return Species.from_cell(build_cell(Atoms(symbol, cell=[9] * 3, pbc=True), BASIS), 0)


def core_estimates(symbol: str, cache: Path) -> np.ndarray:
    atom = potential_of(symbol), ionic_charge(symbol)
    return np.array(
        [cached(cache, f"exchange-{symbol}", partial(from_all_electrons, *atom)), from_uzh(*atom)]
    )


def from_atoms(start: Corrections, elements: list[str], cache: Path) -> Corrections:
    """With all but the `elements` as they are in `start`."""
    found = deepcopy(start)
    for symbol in elements:
        found.sites.pop(symbol, None)
        species = species_of(symbol)
        found.fingerprints[symbol] = species.fingerprint
        found.core_exchange[symbol] = (
            combined(potential_of(symbol), ionic_charge(symbol), core_estimates(symbol, cache))
            .round(5)
            .tolist()
        )
        found.plane_waves[symbol] = [0.0] * (1 + len(COUPLINGS))
        if symbol in GROUPS:
            stiffness = partial(spin_stiffness, species, ionic_charge(symbol))
            found.spin_stiffness[symbol] = round(cached(cache, f"spin-{symbol}", stiffness), 5)
        if symbol in CORE_DENSITIES:
            density = cached(cache, f"density-{symbol}", partial(CORE_DENSITIES[symbol], species))
            found.core_densities[symbol], found.plane_waves[symbol] = density
    pairs = {name: row for name, row in found.pairs.items() if set(name.split("-")).isdisjoint(elements)}
    return replace(found, pairs=pairs)


def with_potentials(
    start: Corrections, elements: list[str], cells: list[Atoms], prior: LevelPrior, cache: Path
) -> Corrections:
    folder = cache / f"bands-{stamp(start)}"
    stored = [cached(folder, atoms.info["key"], partial(band_equations, atoms, start)) for atoms in cells]
    equations = [(np.array(missing), np.array(slopes)) for missing, slopes in stored]
    changes, errors = fit_potentials(cells, equations, elements, list(map(compound, cells)), prior)
    print(f"Gaps of compounds held out: {np.abs(np.concatenate(errors)).mean() * Hartree:.3f} eV")
    rows = zip(elements, changes, strict=True)
    changed = {symbol: (row + start.plane_waves[symbol]).round(5).tolist() for symbol, row in rows}
    gap_error = start.gap_error or quantile(
        np.abs(np.concatenate(errors))
    )  # it is Δ-KS's, and so the halides'
    return replace(start, plane_waves=start.plane_waves | changed, gap_error=gap_error)


def with_gaps(start: Corrections, cells: list[Atoms], cache: Path) -> Corrections:
    folder = cache / f"gaps-{stamp(start)}"
    equations = [cached(folder, str(a.info["khazana_id"]), partial(gap_equation, a, start)) for a in cells]
    return with_published_gaps(start, np.array(equations))


def differences(corrections: Corrections, cells: list[Atoms], cache: Path) -> list[Difference]:
    def compute(atoms: Atoms) -> dict[str, Any]:
        return asdict(difference(atoms, corrections))

    folder = cache / f"forces-{stamp(corrections)}"
    stored = [cached(folder, atoms.info["key"], partial(compute, atoms)) for atoms in cells]
    return [Difference(**{name: np.array(value) for name, value in own.items()}) for own in stored]


def core_force_errors(start: Corrections, cells: list[Atoms], cache: Path) -> dict[str, float]:
    """By element: how far the two estimates of core exchange disagree on nine forces in ten."""
    moved = {
        s: np.subtract(*core_estimates(s, cache)) * HSE06.core_exchange + start.plane_waves[s] for s in FIRST
    }
    other = replace(start, plane_waves={symbol: row.round(5).tolist() for symbol, row in moved.items()})
    both = zip(differences(start, cells, cache), differences(other, cells, cache), strict=True)
    return by_element(
        cells, np.concatenate([(first.forces - second.forces).ravel() for first, second in both])
    )


def by_element(cells: list[Atoms], force_errors: np.ndarray) -> dict[str, float]:
    symbols = np.concatenate([atoms.get_chemical_symbols() for atoms in cells]).repeat(3)
    return {symbol: quantile(np.abs(force_errors[symbols == symbol])) * Bohr / Hartree for symbol in FIRST}


def with_energies(
    start: Corrections, elements: list[str], cells: list[Atoms], prior: Prior, cache: Path
) -> tuple[Corrections, np.ndarray]:
    """And the errors of the forces, with compounds held out."""
    fit = EnergyFit(cells, differences(start, cells, cache), elements)
    pulls, errors = fit.solve(prior, list(map(compound, cells)))
    forces = np.abs(np.concatenate([own[1:-6] for own in errors]))
    stress = np.abs([own[-6:-3] for own in errors]).mean() / (GPa / 10)
    print(f"Compounds held out: forces {forces.mean():.4f} eV/Å, normal stress {stress:.2f} kbar")
    pairs, sites = fit.weights(pulls, prior, list(start.fingerprints))
    return replace(
        start,
        pairs=start.pairs
        | {"-".join(pair): (row / Hartree).round(8).tolist() for pair, row in pairs.items()},
        sites=start.sites | {symbol: (row / Hartree).round(8).tolist() for symbol, row in sites.items()},
    ), forces


def halides(cache: Path, data: Path) -> Corrections:
    cells, elements = references("train"), sorted(FIRST)
    start = from_atoms(Corrections(LATEST, {}, {}, {}, {}, {}, {}), elements, cache)
    start = with_gaps(
        with_potentials(start, elements, cells[:BAND_CELLS], LevelPrior(), cache),
        ammonium_halides(data),
        cache,
    )
    found, forces = with_energies(start, elements, cells, Prior(), cache)
    left, core = by_element(cells, forces), core_force_errors(start, cells[:CORE_CELLS], cache)
    return replace(found, force_errors={s: round(np.hypot(left[s], core[s]), 7) for s in elements})


def further(cache: Path, _: Path) -> Corrections:
    cells, elements = [a for a in references("wider") if pressure(a) <= HIGHEST_PRESSURE], sorted(FURTHER)
    start = with_potentials(
        from_atoms(load_corrections(), elements, cache),
        elements,
        cells[:FURTHER_BAND_CELLS],
        FURTHER_LEVELS,
        cache,
    )
    return with_energies(start, elements, cells, FURTHER_PRIOR, cache)[0]


def save(corrections: Corrections) -> None:
    """With a line for each element or pair."""
    parts = []
    for name, value in asdict(corrections).items():
        if isinstance(value, dict):
            lines = ",\n".join(f'  "{key}": {json.dumps(entry)}' for key, entry in value.items())
            parts.append(f'"{name}": {{\n{lines}\n}}')
        elif name != "edition":
            parts.append(f'"{name}": {value}')
    path = FOLDER / f"corrections-{corrections.edition}.json"
    path.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    save({"halides": halides, "further": further}[sys.argv[1]](*map(Path, sys.argv[2:])))
