"""Ordered AA'BB'X6 end members, of which any composition is a weighted mean."""

from dataclasses import dataclass
from itertools import accumulate, pairwise, product

import numpy as np

from deltaks.screening.chemistry.sites import EMPTY, A, B, Sites, X
from deltaks.screening.energetics.spectators import neutralised

SLOTS = ("A1", "A2", "B1", "B2", "X")


@dataclass(frozen=True)
class Members:
    species: np.ndarray  # (member, slot), each member once
    row: np.ndarray  # the next three list which composition holds how much of which member
    member: np.ndarray
    weight: np.ndarray
    with_spectators: np.ndarray  # the compositions of which a member got other A ions
    impossible: np.ndarray  # and those of which one could not be made neutral

    def mixedness(self, rows: int) -> np.ndarray:
        """0 for an ordered compound, and 1 for equal parts of two members."""
        return np.sqrt(2 * (1 - np.bincount(self.row, self.weight**2, rows)).clip(min=0))

    def mix(self, values: np.ndarray, rows: int) -> np.ndarray:
        """(composition, column) means of `values` (member, column); zero for one without members."""
        columns = [np.bincount(self.row, self.weight * v[self.member], rows) for v in values.T]
        return np.stack(columns, axis=1)


def decompose(sites: Sites, spectators: bool = True) -> Members:
    """The networks know ordered compounds, so an alloy follows Vegard's law between them.

    Ions of one charge give one member each. Ions of different charge are paired so that each member stays
    neutral: Bi0.5Na0.5TiO3 is NaBiTi2O6, and never a mean of BiTiO3 and NaTiO3. Where no pairing does
    that, and no ion has mixed valence to take up the charge, a member gets `spectators` on its A site.
    """
    counts = np.stack([(sites.site == site).sum(axis=1) for site in (A, B, X)], axis=1)
    shares = sites.fractions(A) + sites.fractions(B)
    ordered = (
        sites.valid & (counts[:, 2] == 1) & (np.abs(2 * shares - (2 * shares).round()) < 1e-6).all(axis=1)
    )
    a, b = counts[ordered, 0], counts[ordered, 1]
    columns = np.stack([0 * a, a - 1, a, a + b - 1, a + b], axis=1)
    species = [np.take_along_axis(sites.species[ordered], columns, axis=1)]
    rows, weights = [np.flatnonzero(ordered)], [np.ones(len(a))]
    shares, charges = shares + sites.fractions(X), sites.charge.round()
    plain = sites.valid & ~ordered & ~sites.unlike_charges
    for pattern in np.unique(counts[plain], axis=0):
        own = np.flatnonzero(plain & (counts == pattern).all(axis=1))
        places = np.indices(pattern).reshape(3, -1).T + pattern.cumsum() - pattern
        rows.append(own.repeat(len(places)))
        weights.append(shares[own][:, places].prod(axis=2).ravel())
        species.append(sites.species[own][:, places[:, [0, 0, 1, 1, 2]]].reshape(-1, len(SLOTS)))
    swapped, impossible = np.zeros((2, 0), int)
    if len(alloys := np.flatnonzero(sites.valid & ~ordered & ~plain)):
        arrays = (sites.site, sites.species, charges, shares)
        listed = [
            (row, *member)
            for row, *ions in zip(alloys, *(array[alloys].tolist() for array in arrays), strict=True)
            for member in _alloy(*ions)
        ]
        table = np.array(listed)
        own, parts = table[:, 0].astype(int), table[:, 2:].astype(int)
        whole = (np.abs(sites.charge - charges) * (sites.site != EMPTY)).max(axis=1) < 1e-3
        if spectators and (fixed := np.flatnonzero((whole & sites.neutral)[own])).size:
            places = (parts[fixed, :, None] == sites.species[own[fixed], None]).argmax(axis=2)
            new, possible = neutralised(parts[fixed], charges[own[fixed, None], places].astype(int))
            swapped = np.unique(own[fixed[(new != parts[fixed]).any(axis=1)]])
            impossible, parts[fixed] = np.unique(own[fixed[~possible]]), new
        rows.append(own)
        weights.append(table[:, 1])
        species.append(parts)
    every = np.concatenate(species)
    _, first, member = np.unique(every @ 256 ** np.arange(5), return_index=True, return_inverse=True)
    return Members(every[first], np.concatenate(rows), member, np.concatenate(weights), swapped, impossible)


Pair = tuple[float, int, int]


def _alloy(site: list[int], species: list[int], charge: list[float], share: list[float]) -> list[tuple]:
    classes: list[dict[float, dict[int, float]]] = [{}, {}, {}]
    for place, ion, q, x in zip(site, species, charge, share, strict=True):
        if x:
            group = classes[place].setdefault(q, {})
            group[ion] = group.get(ion, 0) + x
    anions = [item for group in classes[X].values() for item in group.items()]
    a_groups, b_groups = list(classes[A].values()), list(classes[B].values())
    a_ends, b_ends = (list(accumulate(sum(g.values()) for g in groups)) for groups in (a_groups, b_groups))
    cuts = sorted({0.0, 0.5, *(round(min(end, 1 - end), 9) for end in a_ends + b_ends)})
    return [
        (2 * (stop - start) * wa * wb * wx, a1, a2, b1, b2, x)
        for start, stop in pairwise(cuts)
        for (wa, a1, a2), (wb, b1, b2), (x, wx) in product(
            _pairs(a_groups, a_ends, (start + stop) / 2), _pairs(b_groups, b_ends, (start + stop) / 2), anions
        )
    ]


def _pairs(groups: list[dict[int, float]], ends: list[float], quantile: float) -> list[Pair]:
    """Ions at `quantile` of a site, in order of charge, each with those at 1 - `quantile`."""
    low, high = (groups[sum(end < q for end in ends[:-1])] for q in (quantile, 1 - quantile))
    if low is high:
        return [(x / sum(low.values()), ion, ion) for ion, x in low.items()]
    total = sum(low.values()) * sum(high.values())
    return [(x * y / total, first, second) for first, x in low.items() for second, y in high.items()]
