"""The public tables as one list of entries, each marked as a perovskite or not, and split by formula."""

import gzip
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import ase.io
import numpy as np
import pandas as pd
from ase import Atoms
from ase.geometry import cellpar_to_cell
from lightgbm import LGBMClassifier
from pymatgen.core import Lattice
from sklearn.model_selection import GroupKFold, cross_val_predict

from deltaks.screening.chemistry.connectivity import octahedral_species
from deltaks.screening.chemistry.ions import ANIONS
from deltaks.screening.chemistry.notation import plain_atoms
from deltaks.screening.chemistry.sites import A, B, Sites, X, assign
from deltaks.screening.energetics.model import HALOGENS
from deltaks.screening.energetics.network import TARGETS
from deltaks.screening.evaluation import hashed_fold
from deltaks.screening.species import FIRST_ORGANIC, INDEX, SYMBOLS
from deltaks.screening.tolerance import site_factors

TEST_FOLD = 0
_NAMES = {
    "formation_energy_ev_per_atom": "formation_energy",
    "e_above_hull_ev_per_atom": "e_above_hull",
    "stability_ev_per_atom": "e_above_hull",
    "band_gap_ev": "band_gap",
}
_CELL = ["a_ang", "b_ang", "c_ang", "alpha_deg", "beta_deg", "gamma_deg"]


@dataclass(frozen=True)
class Data:
    """Energies of both Materials Project releases are on the current scale."""

    entries: pd.DataFrame  # every polymorph from every source
    frames: list[Atoms]  # `entries.frame` indexes these
    phases: pd.DataFrame  # competing phases
    labeller_accuracy: float

    def without(self, keys: pd.Series | set[str]) -> Data:
        """With these compositions gone from every table."""
        entries, phases = (table[~table.key.isin(keys)] for table in (self.entries, self.phases))
        return replace(self, entries=entries, phases=phases)


def key_of(atoms: Mapping[str, float]) -> str:
    total = sum(atoms.values())
    return " ".join(f"{symbol}{atoms[symbol] / total:.4f}" for symbol in sorted(atoms))


def _keyed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(columns=_NAMES).dropna(subset="formation_energy").reset_index(drop=True)
    table["atoms"] = table.formula.map(plain_atoms)
    table = table[table.atoms.map(lambda atoms: atoms.keys() <= INDEX.keys())].reset_index(drop=True)
    table["key"] = table.atoms.map(key_of)
    return table.assign(fold=table.key.map(hashed_fold))


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def load(folder: Path) -> Data:
    # ASE seeks back for every frame, which in a gzip stream means starting again.
    text = gzip.decompress((folder / "mp_structures.extxyz.gz").read_bytes()).decode()
    frames = list(ase.io.read(io.StringIO(text), ":", format="extxyz"))
    old = pd.DataFrame([{**a.info, "n_sites": len(a), "volume_ang3": a.get_volume()} for a in frames])
    old[_CELL] = [a.cell.cellpar() for a in frames]
    old = _keyed(old.assign(frame=old.index, source="old_mp"))
    current = [_read(folder / f"mp_{name.lower()}.csv").assign(family=name) for name in ("A2BBX6", "ABX3")]
    oqmd = _read(folder / "oqmd_abo3.csv").assign(source="oqmd", family="ABX3", perovskite=True)
    oqmd["stability_ev_per_atom"] = oqmd.stability_ev_per_atom.clip(lower=0)
    phases = _keyed(_read(folder / "mp_hull.csv.gz"))
    entries = pd.concat(
        [_keyed(pd.concat(current).assign(source="mp")), old, _keyed(oqmd), _vacancy_ordered(phases)],
        ignore_index=True,
    )
    sites = assign(entries.atoms)
    usable = sites.valid & ((sites.site == X).sum(axis=1) == 1) & (sites.species < FIRST_ORGANIC).all(axis=1)
    usable &= sites.vacancy_ordered == (entries.family == "A2BX6").to_numpy()
    entries, sites = entries[usable].reset_index(drop=True), sites[usable]
    entries["anion"] = [SYMBOLS[i] for i in sites.species[sites.site == X]]
    accuracy = _label(entries, sites, frames)
    _to_current_scale(entries, phases)
    _add_unmixed_energy(entries)
    columns = ["source", "family", "formula", "atoms", "key", "fold", "anion", "space_group", "n_sites"]
    columns += ["frame", "perovskite", "b_site", "unmixed_energy", *TARGETS]
    return Data(entries[columns], frames, phases, accuracy)


def _vacancy_ordered(phases: pd.DataFrame) -> pd.DataFrame:
    """A2BX6 halides of the large monovalent cations, which nearly all have the K2PtCl6 structure."""

    def fits(atoms: dict[str, float]) -> bool:
        order = sorted(atoms, key=atoms.__getitem__)
        ratio = [atoms[symbol] / atoms[order[0]] for symbol in order]
        return (
            ratio == [1, 2, 6] and order[1] in ("Na", "K", "Rb", "Cs", "Tl") and INDEX[order[2]] in HALOGENS
        )

    return phases[phases.atoms.map(fits)].assign(source="old_mp", family="A2BX6", perovskite=True)


def _label(entries: pd.DataFrame, sites: Sites, frames: list[Atoms]) -> float:
    """Fill in `perovskite` and `b_site`. Returns the cross-validated accuracy of the cell classifier.

    A structure decides where there is one. For the other rows a classifier decides from the cell.
    """
    has_frame = entries.frame.notna()
    known = entries[has_frame]
    found = [octahedral_species(frames[int(i)], {x}) for i, x in zip(known.frame, known.anion, strict=True)]
    entries["b_site"] = entries.site_b.astype(object)
    entries.loc[has_frame, "b_site"] = [" ".join(sorted(species)) for species in found]
    by_id = entries[has_frame & (entries.mp_id != "unknown")].drop_duplicates("mp_id").set_index("mp_id")
    current = entries.source == "mp"
    for column in ("b_site", "frame"):
        entries.loc[current, column] = entries.mp_id[current].map(by_id[column])
    perovskite = np.array(entries.b_site != "")
    cubic = entries.space_group.eq("Pm-3m") & entries.n_sites.eq(5)
    cubic |= entries.space_group.eq("Fm-3m") & entries.n_sites.eq(10)
    unknown = (current & entries.b_site.isna() & ~cubic).to_numpy()
    teach = (has_frame & ~cubic).to_numpy()
    features = np.zeros((len(entries), 20))
    features[unknown | teach] = _cell_features(entries[unknown | teach], sites[unknown | teach])
    model = LGBMClassifier(n_estimators=200, min_child_samples=5, verbose=-1, n_jobs=1)
    x, y = pd.DataFrame(features[teach]), perovskite[teach]
    guessed = cross_val_predict(model, x, y, groups=entries.key[teach], cv=GroupKFold(3))
    perovskite[unknown] = model.fit(x, y).predict(pd.DataFrame(features[unknown]))
    entries["perovskite"] = perovskite
    return float((guessed == y).mean())


def _cell_features(entries: pd.DataFrame, sites: Sites) -> np.ndarray:
    """The reduced cell in units of the B-X-B distance, its symmetry, and the ions' sizes."""
    r_a, r_b, r_x = (sites.mean(sites.radius, site) for site in (A, B, X))
    cells = np.array(
        [
            Lattice(cellpar_to_cell(row)).get_niggli_reduced_lattice().parameters
            for row in entries[_CELL].to_numpy(float)
        ]
    )
    edge = (5 * entries.volume_ang3 / entries.n_sites).to_numpy(float) ** (1 / 3)
    group = entries.space_group.astype("category").cat.codes
    return np.column_stack(
        [cells[:, :3] / edge[:, None], cells[:, :3] / (2 * (r_b + r_x))[:, None], np.abs(cells[:, 3:] - 90)]
        + [edge / (2 * (r_b + r_x)), edge / (r_a + r_x), group, entries.n_sites, r_a, r_b, r_x]
        + [np.where(sites.site == B, sites.radius, 9).min(axis=1), *site_factors(sites).values()]
    )


def _to_current_scale(entries: pd.DataFrame, phases: pd.DataFrame) -> None:
    """Shift old energies by the change in each anion's correction, measured on the entries in both."""
    both = entries[(entries.source == "mp") & (entries.fold != TEST_FOLD)].merge(phases, on="mp_id")
    shift = (both.formation_energy_x - both.formation_energy_y).groupby(both.anion).median() / 0.6
    by_electronegativity = [anion for anion in ANIONS if anion in shift]

    def correction(atoms: dict[str, float]) -> float:
        anion = next((anion for anion in by_electronegativity if anion in atoms), None)
        return shift[anion] * atoms[anion] / sum(atoms.values()) if anion else 0.0

    old = entries.source == "old_mp"
    entries.loc[old, "formation_energy"] += entries.atoms[old].map(correction)
    phases["formation_energy"] += phases.atoms.map(correction)


def _add_unmixed_energy(entries: pd.DataFrame) -> None:
    """The formation energy without the step that some halides took between the two releases.

    The current release mixes r2SCAN into some chemical systems and not others, which lifts about a quarter
    of the chlorides by 0.13 eV/atom. The same entry in the old release shows which.
    """
    old = entries[(entries.source == "old_mp") & (entries.mp_id != "unknown")].drop_duplicates("mp_id")
    before = entries.mp_id.map(old.set_index("mp_id").formation_energy)
    cubic = entries[(entries.source == "old_mp") & (entries.space_group == "Fm-3m")].drop_duplicates("key")
    same_form = entries.key.map(cubic.set_index("key").formation_energy).where(entries.space_group == "Fm-3m")
    before = before.fillna(same_form)
    mixed = (entries.source == "mp") & entries.anion.isin(["F", "Cl"])
    stepped = mixed & ~((entries.formation_energy - before).abs() < 0.03)
    entries["unmixed_energy"] = entries.formation_energy.mask(stepped, before)


def lowest_perovskites(entries: pd.DataFrame) -> pd.DataFrame:
    """What a formula means: its lowest corner-sharing form, once per source."""
    rows = entries[entries.perovskite].sort_values("formation_energy", kind="stable")
    return rows.drop_duplicates(["source", "key"]).sort_index()
