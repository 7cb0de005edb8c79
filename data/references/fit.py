"""Makes the fixed corrections from atoms and from train.extxyz: `python data/references/fit.py CACHE DATA`.

DATA holds the published gaps. The run takes about half an hour, and resumes from the folder CACHE. It
replaces the latest edition, so raise `deltaks.corrections.LATEST` first if that has been released.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, GPa, Hartree
from comparison import Difference, band_equations, difference, references
from core_density import core_density
from core_exchange import from_all_electrons, from_uzh
from energy_fit import EnergyFit, Prior, pairs_of
from potential_fit import fit_potentials
from published_gaps import ammonium_halides, gap_equation, with_published_gaps

from deltaks.conformal import quantile
from deltaks.corrections import COUPLINGS, FOLDER, LATEST, Corrections
from deltaks.engine.basis.species import Species
from deltaks.methods import HSE06
from deltaks.settings import build_cell
from deltaks.training.compounds import compound

# About the charge that each element has in a halide.
CHARGES = {
    "H": 0.3, "C": 0.0, "N": -0.4, "Na": 0.75, "K": 0.8, "Rb": 0.8, "Cs": 0.8, "Ge": 1.0, "Sn": 1.0,
    "Pb": 1.1, "Ag": 0.5, "In": 0.9, "Sb": 1.2, "Bi": 1.4, "Cl": -0.65, "Br": -0.6, "I": -0.5,
}  # fmt: skip
ELEMENTS = sorted(CHARGES)
WITH_CORE_DENSITY = ("Na",)
CORE_CELLS = 36  # the first references, which hold every element
BAND_CELLS = 89  # the first references, which are enough for the potentials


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
    return Species.from_cell(build_cell(Atoms(symbol, cell=[9] * 3, pbc=True)), 0)


def core_estimates(symbol: str, cache: Path) -> np.ndarray:
    atom = species_of(symbol), CHARGES[symbol]
    return np.array(
        [cached(cache, f"exchange-{symbol}", partial(from_all_electrons, *atom)), from_uzh(*atom)]
    )


def from_atoms(cache: Path) -> Corrections:
    found = Corrections(LATEST, {}, {}, {}, {}, {}, {})
    for symbol in ELEMENTS:
        species = species_of(symbol)
        found.fingerprints[symbol] = species.fingerprint
        found.core_exchange[symbol] = core_estimates(symbol, cache).mean(0).round(5).tolist()
        found.plane_waves[symbol] = [0.0] * (1 + len(COUPLINGS))
        if symbol in WITH_CORE_DENSITY:
            density = cached(cache, f"density-{symbol}", partial(core_density, species))
            found.core_densities[symbol], found.plane_waves[symbol] = density
    return found


def with_potentials(start: Corrections, cells: list[Atoms], cache: Path) -> Corrections:
    folder = cache / f"bands-{stamp(start)}"
    stored = [cached(folder, atoms.info["key"], partial(band_equations, atoms, start)) for atoms in cells]
    equations = [(np.array(missing), np.array(slopes)) for missing, slopes in stored]
    changes, errors = fit_potentials(cells, equations, ELEMENTS, list(map(compound, cells)))
    print(f"Gaps of compounds held out: {np.abs(np.concatenate(errors)).mean() * Hartree:.3f} eV")
    rows = zip(ELEMENTS, changes, strict=True)
    changed = {symbol: (row + start.plane_waves[symbol]).round(5).tolist() for symbol, row in rows}
    return replace(start, plane_waves=changed, gap_error=quantile(np.abs(np.concatenate(errors))))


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
        s: np.subtract(*core_estimates(s, cache)) * HSE06.core_exchange + start.plane_waves[s]
        for s in ELEMENTS
    }
    other = replace(start, plane_waves={symbol: row.round(5).tolist() for symbol, row in moved.items()})
    both = zip(differences(start, cells, cache), differences(other, cells, cache), strict=True)
    return by_element(
        cells, np.concatenate([(first.forces - second.forces).ravel() for first, second in both])
    )


def by_element(cells: list[Atoms], force_errors: np.ndarray) -> dict[str, float]:
    symbols = np.concatenate([atoms.get_chemical_symbols() for atoms in cells]).repeat(3)
    return {symbol: quantile(np.abs(force_errors[symbols == symbol])) * Bohr / Hartree for symbol in ELEMENTS}


def with_energies(start: Corrections, cells: list[Atoms], cache: Path) -> Corrections:
    fit = EnergyFit(cells, differences(start, cells, cache), ELEMENTS)
    pairs, sites, errors = fit.solve(Prior(), list(map(compound, cells)))
    forces = np.abs(np.concatenate([own[1:-6] for own in errors]))
    stress = np.abs([own[-6:-3] for own in errors]).mean() / (GPa / 10)
    print(f"Compounds held out: forces {forces.mean():.4f} eV/Å, normal stress {stress:.2f} kbar")
    left, core = by_element(cells, forces), core_force_errors(start, cells[:CORE_CELLS], cache)
    rows = zip(pairs_of(ELEMENTS), pairs / Hartree, strict=True)
    return replace(
        start,
        pairs={"-".join(pair): row.round(8).tolist() for pair, row in rows},
        sites=dict(zip(ELEMENTS, (sites / Hartree).round(8).tolist(), strict=True)),
        force_errors={symbol: round(np.hypot(left[symbol], core[symbol]), 7) for symbol in ELEMENTS},
    )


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
    (cache, data), cells = map(Path, sys.argv[1:]), references("train")
    corrections = with_potentials(from_atoms(cache), cells[:BAND_CELLS], cache)
    corrections = with_gaps(corrections, ammonium_halides(data), cache)
    save(with_energies(corrections, cells, cache))
