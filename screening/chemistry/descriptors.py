"""Descriptors of the ions. All are unchanged by swapping B and B′, and are means over an alloy's ions."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from deltaks.screening.chemistry.sites import A, B, Sites, X
from deltaks.screening.species import ELEMENTS, FIRST_ORGANIC, SYMBOLS, VACANCY, properties
from deltaks.screening.tolerance import site_factors

if TYPE_CHECKING:
    from ase import Atoms

Columns = dict[str, np.ndarray]

_SITE = (
    "van der Waals radius", "electronegativity", "electron affinity", "first ionization energy",
    "second ionization energy", "third ionization energy", "atomic mass", "atomic number", "melting point",
    "boiling point", "thermal conductivity",
)  # fmt: skip
# Magpie's list, with the last three in place of the ground state's gap, moment and space group.
_MAGPIE = (
    "atomic number", "Mendeleev number", "atomic mass", "melting point", "group", "row", "atomic radius",
    "electronegativity", *(f"{l} {what}" for what in ("electrons", "holes") for l in (*"spdf", "valence")),
    "molar volume", "first ionization energy", "electron affinity", "boiling point",
)  # fmt: skip
_HYBRID = ("electronegativity", "atomic mass", "molar volume", "electrical resistivity", "atomic radius")
CELL = ("a", "b", "c", "alpha", "beta", "gamma", "volume per atom", "A-X distance", "B-X distance")


def ion_values(sites: Sites, name: str) -> np.ndarray:
    """A molecule has no electronegativity and the like, and counts as zero."""
    own = {"ionic radius": sites.radius, "oxidation state": sites.charge}
    return own[name] if name in own else properties()[name].fillna(0).to_numpy()[sites.species]


def by_half(sites: Sites, names: Sequence[str]) -> Columns:
    shares = dict(
        zip(("A", "B1", "B2", "X"), (sites.fractions(A), *sites.halves(), sites.fractions(X)), strict=True)
    )
    values = {name: ion_values(sites, name) for name in names}
    return {
        f"{site} {n}": np.einsum("ij,ij->i", share, values[n])
        for site, share in shares.items()
        for n in names
    }


def _by_site(sites: Sites, names: Sequence[str]) -> Columns:
    return {f"{s} {n}": sites.mean(ion_values(sites, n), i) for i, s in enumerate("ABX") for n in names}


def site_set(sites: Sites) -> Columns:
    t, mu, _ = site_factors(sites).values()
    return by_half(sites, ("ionic radius", *_SITE)) | {"tolerance factor": t, "octahedral factor": mu}


def full_set(sites: Sites) -> Columns:
    extra = (
        "oxidation state",
        "Mendeleev number",
        "s electrons",
        "p electrons",
        "d electrons",
        "f electrons",
    )
    columns = site_set(sites) | by_half(sites, extra) | _by_site(sites, ("ionic radius", "electronegativity"))
    for site, name in enumerate("ABX"):
        share = sites.fractions(site)
        deviation = sites.radius - sites.mean(sites.radius, site)[:, None]
        columns[f"{name} radius variance"] = sites.mean(deviation**2, site)
        columns[f"{name} mixing entropy"] = -(share * np.log(np.maximum(share, 1e-300))).sum(axis=1)
    columns["A organic fraction"] = sites.mean((sites.species >= FIRST_ORGANIC).astype(float), A)
    return columns | {
        "1/tau": np.nan_to_num(1 / site_factors(sites)["tau"].clip(1)),
        "net charge": sites.net_charge,
    }


def ong_set(sites: Sites) -> Columns:
    return by_half(sites, ("electronegativity", "ionic radius"))


def _atomic_fractions(sites: Sites) -> np.ndarray:
    amount = sites.amount * (sites.species != VACANCY)
    return amount / np.maximum(amount.sum(axis=1, keepdims=True), 1e-300)


def magpie_set(sites: Sites) -> Columns:
    share = _atomic_fractions(sites)
    columns: Columns = {}
    commonest = (share.round(9) - 1e-12 * sites.species).argmax(axis=1)
    for name in _MAGPIE:
        values = ion_values(sites, name)
        low, high = (
            np.where(share > 0, values, 1e30).min(axis=1),
            np.where(share > 0, values, -1e30).max(axis=1),
        )
        mean = (share * values).sum(axis=1)
        deviation = (share * np.abs(values - mean[:, None])).sum(axis=1)
        statistics = {"minimum": low, "maximum": high, "range of": high - low, "mean": mean}
        statistics |= {"deviation of": deviation, "modal": values[np.arange(len(sites)), commonest]}
        columns |= {f"{statistic} {name}": column for statistic, column in statistics.items()}
    return columns


@cache
def _frontier_levels() -> np.ndarray:
    """Each atom's highest orbital energy, in Hartree."""
    levels = np.zeros(len(SYMBOLS))
    for element in ELEMENTS:
        orbitals = element.data.get("Atomic orbitals")
        levels[element.Z] = max(orbitals.values()) if isinstance(orbitals, dict) else 0
    return levels


def hybrid_set(sites: Sites) -> Columns:
    columns = _by_site(sites, ("ionic radius", *_HYBRID))
    top = _frontier_levels()[sites.species]
    columns |= {"HOMO": sites.mean(top, X), "LUMO": np.minimum(sites.mean(top, A), sites.mean(top, B))}
    r_a, r_b, r_x = (columns[f"{site} ionic radius"] for site in "ABX")
    edge, right = 2 * (r_b + r_x), np.full(len(sites), 90.0)
    ideal = (edge, edge, edge, right, right, right, edge**3 / 5, r_a + r_x, r_b + r_x)
    return columns | dict(zip(CELL, ideal, strict=True))


def fractions_set(sites: Sites) -> Columns:
    table = np.zeros((len(sites), len(SYMBOLS)))
    np.add.at(table, (np.arange(len(sites))[:, None], sites.species), _atomic_fractions(sites))
    return {f"fraction of {symbol}": table[:, i] for i, symbol in enumerate(SYMBOLS) if i != VACANCY}


def occupancy_set(sites: Sites) -> Columns:
    columns = _by_site(sites, ("ionic radius",))
    for site, name in enumerate("ABX"):
        columns |= dict(zip((f"{name} share of {s}" for s in SYMBOLS), sites.occupancy(site).T, strict=True))
    return columns


def cell_of(atoms: Atoms, sites: Sites, row: int) -> list[float]:
    """`CELL`, with the edges scaled to one formula unit so that a supercell changes little."""
    from deltaks.crystals.neighbours import neighbours

    i, j, _, vector = neighbours(atoms, 4.5)
    on = [np.isin(atoms.numbers, sites.species[row, sites.site[row] == site]) for site in (A, B, X)]
    distance = np.linalg.norm(vector, axis=1)
    shortest = [distance[on[site][i] & on[X][j]].min(initial=4.5) for site in (A, B)]
    cell = atoms.cell.cellpar()
    return [
        *np.sort(cell[:3]) * (5 / len(atoms)) ** (1 / 3),
        *np.sort(cell[3:]),
        atoms.get_volume() / len(atoms),
        *shortest,
    ]


def site_of(descriptor: str) -> str:
    """The site that a descriptor belongs to, or "overall"."""
    first = descriptor.split()[0]
    return f"{first[0]} site" if first in ("A", "A1", "A2", "B", "B1", "B2", "X") else "overall"
