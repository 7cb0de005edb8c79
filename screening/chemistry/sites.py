"""Which ion sits on which perovskite site, with its charge and radius, for many compositions at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

import numpy as np

from deltaks.errors import InputError
from deltaks.screening.chemistry import ions
from deltaks.screening.chemistry.notation import Amounts, parse
from deltaks.screening.species import FIRST_ORGANIC, INDEX, SYMBOLS, VACANCY

A, B, X = 0, 1, 2
EMPTY = -1
MOST_SPECIES = 16
DOPANT = 0.12  # an ion with up to this share of its site does not make a family

_ANION_RANK = np.full(len(SYMBOLS), len(ions.ANIONS))
_ANION_CHARGE = np.zeros(len(SYMBOLS))
for _rank, (_symbol, _charge) in enumerate(ions.ANIONS.items()):
    _ANION_RANK[INDEX[_symbol]], _ANION_CHARGE[INDEX[_symbol]] = _rank, _charge
_IMBALANCE = 0.08  # of all cations, between A and B: room for vacancies and additives
_BORDER = 0.8  # size that sends a dopant to A rather than B


@dataclass(frozen=True)
class Sites:
    """Arrays of shape (composition, ion), ordered by site and then by rising charge.

    Amounts are per ABX3, with one B site. A composition that cannot be read has its cause in `error`, and
    no ions. Padding has `site` EMPTY and `amount` zero.
    """

    species: np.ndarray
    amount: np.ndarray
    site: np.ndarray
    charge: np.ndarray
    radius: np.ndarray
    error: np.ndarray

    def __len__(self) -> int:
        return len(self.error)

    def __getitem__(self, rows: Any) -> Sites:
        return Sites(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def valid(self) -> np.ndarray:
        return self.site[:, 0] != EMPTY

    @property
    def vacancy_ordered(self) -> np.ndarray:
        return ((self.species == VACANCY) & (self.site == B)).any(axis=1)

    def _charge_steps(self) -> np.ndarray:
        """(composition, ion after the first): whether its charge differs from the last one's on its site."""
        return (np.diff(self.charge.round()) != 0) & (np.diff(self.site) == 0) & (self.site[:, 1:] != EMPTY)

    @property
    def unlike_charges(self) -> np.ndarray:
        """Whether any site holds ions of different charge."""
        return self._charge_steps().any(axis=1)

    @property
    def unlike_anions(self) -> np.ndarray:
        return (self._charge_steps() & (self.site[:, 1:] == X)).any(axis=1)

    @property
    def net_charge(self) -> np.ndarray:
        return (self.amount * self.charge).sum(axis=1)

    @property
    def neutral(self) -> np.ndarray:
        """To within the slight excess or lack of an ion that a recipe often has."""
        return self.valid & (np.abs(self.net_charge) < 0.26)

    def fractions(self, site: int) -> np.ndarray:
        """Each ion's share of `site`."""
        amount = self.amount * (self.site == site)
        return amount / np.maximum(amount.sum(axis=1, keepdims=True), 1e-300)

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Each ion's share of B1 and of B2: the halves of the B site with the lower and the higher charge."""
        share = self.fractions(B)
        end = share.cumsum(axis=1)
        first = 2 * np.clip(np.minimum(end, 0.5) - (end - share), 0, None)
        return first.round(12), (2 * share - first).round(12)

    def mean(self, values: np.ndarray, site: int) -> np.ndarray:
        """Mean of per-ion `values` over the atoms on `site`; NaN for a composition with an error."""
        weight = self.amount * ((self.site == site) & (self.species != VACANCY))
        with np.errstate(invalid="ignore"):
            return np.einsum("ij,ij->i", weight, values) / weight.sum(axis=1)

    def occupancy(self, site: int) -> np.ndarray:
        """(composition, species): shares of `site`."""
        table = np.zeros((len(self), len(SYMBOLS)))
        rows, columns = np.nonzero(self.site == site)
        table[rows, self.species[rows, columns]] = self.fractions(site)[rows, columns]
        return table

    def families(self, sites: Sequence[int] = (B,)) -> np.ndarray:
        """For each composition, the names of its ions on these sites, dopants aside: "Ag Bi"."""
        share = sum(self.fractions(site) for site in sites)
        main = np.sort(np.where(np.greater(share, DOPANT), self.species, -1), axis=1)
        _, first, own = np.unique(
            main @ 131 ** np.arange(main.shape[1]), return_index=True, return_inverse=True
        )
        names = [" ".join(SYMBOLS[ion] for ion in row if ion >= 0) for row in main[first].tolist()]
        return np.array(names, dtype=object)[own]

    def naming(self, flagged: np.ndarray, sentence: str) -> np.ndarray:
        """For each composition, `sentence` with its first `flagged` ion in the braces, or ""."""
        sentences = np.array([*(sentence.replace("{}", symbol) for symbol in SYMBOLS), ""], dtype=object)
        first = self.species[np.arange(len(self)), flagged.argmax(axis=1)]
        return sentences[np.where(flagged.any(axis=1), first, -1)]

    def keys(self) -> list[str]:
        """A text that is the same for every spelling, order and multiple of a composition."""
        atoms = self.amount * (self.species != VACANCY)
        share = atoms / np.maximum(atoms.sum(axis=1, keepdims=True), 1e-300)
        return [
            " ".join(sorted(f"{SYMBOLS[s]}{x:.4f}" for s, x in zip(species, shares, strict=True) if x))
            for species, shares in zip(self.species.tolist(), share.tolist(), strict=True)
        ]

    def describe(self, row: int) -> dict[str, dict[str, tuple[float, float]]]:
        """{site: {species: (amount, charge)}} of one composition."""
        if self.error[row]:
            raise InputError(self.error[row])
        return {
            name: {
                SYMBOLS[self.species[row, i]]: (float(self.amount[row, i]), float(self.charge[row, i]))
                for i in np.flatnonzero(self.site[row] == site)
            }
            for site, name in enumerate("ABX")
        }


def assign(
    formulas: Iterable[str | Amounts | InputError],
    variables: Sequence[Mapping[str, float]] | None = None,
    on_a: Sequence[Iterable[str] | None] | None = None,
) -> Sites:
    """Read formulas and place their ions. `on_a` names a row's A-site species, where they are known."""
    compositions, errors = [], []
    for row, formula in enumerate(formulas):
        try:
            if isinstance(formula, InputError):
                raise formula
            amounts = (
                parse(formula, variables and variables[row] or None) if isinstance(formula, str) else formula
            )
            if len(amounts) > MOST_SPECIES:
                raise InputError(f"a formula may hold at most {MOST_SPECIES} species")
            compositions.append(amounts)
            errors.append("")
        except InputError as cause:
            compositions.append({})
            errors.append(str(cause))
    error = np.array(errors, dtype=object)
    species, amount = _pad(compositions)
    anion = _find_anions(species, amount, error)
    cations = amount * ~anion
    charge = ions.balance(species, cations, -(amount * anion * _ANION_CHARGE[species]).sum(axis=1))
    charge = np.where(anion, _ANION_CHARGE[species], charge)
    octahedral, cage = ions.radius(species, charge, 6), ions.radius(species, charge, 12)
    # Of two ions of one size, the less charged takes the larger site.
    size = np.where(species == VACANCY, -9, (octahedral + cage) / 2 - 0.04 * charge)
    for row, known in enumerate(on_a or ()):
        if known is not None:
            size[row] += 10 * np.isin(species[row], [INDEX[symbol] for symbol in known])
    in_cage = _find_a_site(species, cations, size, error)
    site = np.where((amount > 0) & (error == "")[:, None], np.where(anion, X, np.where(in_cage, A, B)), EMPTY)
    amount = amount * (site != EMPTY)
    amount /= np.maximum((amount * (site == B)).sum(axis=1, keepdims=True), 1e-300)
    order = np.argsort(site % 4 * 1e6 + charge.round(2) * 1e4 + species / 2, axis=1)
    arrays = species * (site != EMPTY), amount, site, charge, np.where(in_cage, cage, octahedral)
    species, amount, site, charge, radius = (np.take_along_axis(array, order, axis=1) for array in arrays)
    return Sites(species, amount, site, charge, radius, error)


def _pad(compositions: list[Amounts]) -> tuple[np.ndarray, np.ndarray]:
    """Species and atomic fractions, with a last column left free for a vacancy."""
    counts = np.fromiter(map(len, compositions), int, len(compositions))
    used = np.arange(counts.max(initial=1) + 1) < counts[:, None]
    species, amount = np.zeros(used.shape, dtype=int), np.zeros(used.shape)
    species[used] = np.fromiter(map(INDEX.__getitem__, chain.from_iterable(compositions)), int)
    amount[used] = np.fromiter(chain.from_iterable(map(dict.values, compositions)), float)
    return species, np.nan_to_num(amount / np.maximum(amount.sum(axis=1, keepdims=True), 1e-300))


def _refuse(error: np.ndarray, rows: np.ndarray, cause: str) -> None:
    error[rows & (error == "")] = cause


def _find_anions(species: np.ndarray, amount: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The most electronegative species that make up the X site. Adds the vacancy of A2BX6 to `amount`."""
    rank = _ANION_RANK[species]
    # share[row, i]: the anions' share of all ions, if ion i is the least electronegative of them
    share = np.einsum("nij,nj->ni", (rank[:, None, :] <= rank[:, :, None]).astype(float), amount)
    share[rank == len(ions.ANIONS)] = 0
    misfit = np.minimum(np.abs(share - 3 / 5) / 0.021, np.abs(share - 2 / 3) / 0.008 + 0.5)
    rows, last = np.arange(len(species)), misfit.argmin(axis=1)
    _refuse(error, share.max(axis=1) == 0, f"it has none of the anions {', '.join(ions.ANIONS)}")
    _refuse(
        error, misfit[rows, last] > 1, "its ratio of cations to anions is not that of ABX3, A2BB'X6 or A2BX6"
    )
    amount[:, -1] = np.where(share[rows, last] > 0.64, (1 - share[rows, last]) / 3, 0)
    return (rank <= rank[rows, last][:, None]) & (rank < len(ions.ANIONS))


def _find_a_site(species: np.ndarray, cations: np.ndarray, size: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The larger half of the cations."""
    share = cations / np.maximum(cations.sum(axis=1, keepdims=True), 1e-300)
    size = np.where(share > 0, size + 1e-6 * species, -99)
    # cuts[row, i, j]: ion j is on A, if ion i is the smallest there
    cuts = size[:, None, :] >= size[:, :, None]
    weights = cuts.astype(float)
    imbalance = np.abs(2 * np.einsum("nij,nj->ni", weights, share) - 1)
    liking = np.einsum("nij,nj->ni", weights, share * np.clip(4 * (size - _BORDER), -1, 1))
    best = np.where(imbalance > _IMBALANCE, np.inf, imbalance - liking).argmin(axis=1)
    rows = np.arange(len(share))
    in_cage = cuts[rows, best]
    # In K2RbScCl6 no cut by size gives two halves.
    uncut = (imbalance[rows, best] > _IMBALANCE) & (error == "")
    count = (share > 0).sum(axis=1)
    for k in np.unique(count[uncut]):
        group = np.flatnonzero(uncut & (count == k))
        for part in np.array_split(group, 1 + (len(group) << k) // 2**22):
            in_cage[part] = _search_halves(share[part], size[part], k)
    empty = ~in_cage.any(axis=1) | (in_cage & (species == VACANCY) & (share > 0)).any(axis=1)
    _refuse(error, empty, "its cations do not divide equally between the A and B sites")
    on_b = (share > 0) & ~in_cage
    _refuse(
        error, (on_b & (species >= FIRST_ORGANIC)).any(axis=1), "an organic cation would sit on the B site"
    )
    return in_cage & (share > 0)


def _search_halves(share: np.ndarray, size: np.ndarray, k: int) -> np.ndarray:
    """Of all even splits of `k` cations, the one that keeps the smallest off A; no ion if there is none."""
    order = np.argsort(-size, axis=1)[:, :k]
    subsets = (np.arange(2**k)[:, None] >> np.arange(k)) & 1
    imbalance = np.abs(2 * np.take_along_axis(share, order, axis=1) @ subsets.T - 1)
    even = imbalance <= np.minimum(imbalance.min(axis=1, keepdims=True) + 0.005, _IMBALANCE)
    in_cage = np.zeros(share.shape, dtype=bool)
    np.put_along_axis(in_cage, order, subsets[even.argmax(axis=1)] > 0, axis=1)
    return in_cage
