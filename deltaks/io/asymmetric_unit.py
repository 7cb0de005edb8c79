"""From the sites that a refinement lists, and its symmetry operations, to all the atoms of the cell."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from scipy.spatial import KDTree

from deltaks.errors import InputError

Shares = dict[str, float]
MOST_ATOMS = 20_000
ROUNDING = 3.1e-3  # in fractional coordinates: images of (0.333, 0.667) lie this close together
SAME_ATOM = 0.4  # Å; a full site's images that are closer can only be one atom
FULL = 0.03  # occupancies that add up to within this of 1 fill a site


@dataclass(frozen=True, eq=False)
class Site:
    position: np.ndarray  # fractional
    shares: Shares


def filled_cell(sites: list[Site], operations: np.ndarray, cell: np.ndarray) -> tuple[Atoms, Shares]:
    """The atoms, with any partial occupancies as ASE keeps them, and the amount of each element."""
    positions, listed = [], []
    for site in sites:
        orbit = _orbit(site, operations, cell)
        positions.append(orbit)
        listed += [site.shares] * len(orbit)
        if len(listed) > 10 * MOST_ATOMS:
            break
    every = np.concatenate(positions) % 1 % 1  # a tiny negative number wraps to 1 the first time
    first = _first_at_each_place(every, cell)
    if len(listed) > 10 * MOST_ATOMS or len(np.unique(first)) > MOST_ATOMS:
        raise InputError(f"its cell holds over {MOST_ATOMS:,} atoms, which is the limit for a structure")
    rows: dict[int, list[Shares]] = {}
    for place, shares in zip(first.tolist(), listed, strict=True):
        rows.setdefault(place, []).append(shares)
    occupancies = [_together(shares) for shares in rows.values()]
    symbols = [max(shares, key=shares.__getitem__) for shares in occupancies]
    atoms = Atoms(symbols, scaled_positions=every[list(rows)], cell=cell, pbc=True)
    if any(len(shares) > 1 or abs(sum(shares.values()) - 1) > 1e-3 for shares in occupancies):
        atoms.info["occupancy"] = {str(index): shares for index, shares in enumerate(occupancies)}
        atoms.arrays["spacegroup_kinds"] = np.arange(len(atoms))
    amounts: Counter[str] = Counter()
    for shares in occupancies:
        amounts.update(shares)
    return atoms, dict(amounts)


def _orbit(site: Site, operations: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The site's distinct images. One that misses a special position by rounding is put on it."""
    if len(operations) == 1:
        return operations[:, :3, :3] @ site.position + operations[:, :3, 3]
    moves = operations[:, :3, :3] @ site.position + operations[:, :3, 3] - site.position
    moves -= moves.round()
    close = np.linalg.norm(moves @ cell, axis=1) < SAME_ATOM
    if sum(site.shares.values()) < 1 - FULL:  # its images may be the parts of one split atom
        close &= np.abs(moves).max(axis=1) < ROUNDING
    centre = site.position + moves[close].mean(axis=0) if close.any() else site.position
    images = operations[:, :3, :3] @ centre + operations[:, :3, 3]
    return images[np.sort(np.unique(images.round(6) % 1, axis=0, return_index=True)[1])]


def _first_at_each_place(positions: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """For each position, the first one that coincides with it."""
    distinct, first, own = np.unique(positions.round(9) % 1, axis=0, return_index=True, return_inverse=True)
    reach = min(ROUNDING, 0.1 / np.linalg.norm(cell, axis=1).max())
    neighbours = KDTree(distinct, boxsize=1).query(distinct, 8, p=np.inf, distance_upper_bound=reach)[1]
    return np.append(first, len(positions))[neighbours].min(axis=1)[own]


def _together(rows: list[Shares]) -> Shares:
    """What shares a place. Rows that are symmetry copies of each other count once."""
    distinct = [row for index, row in enumerate(rows[:200]) if row not in rows[:index]]
    for chosen in rows, distinct:
        shares: Counter[str] = Counter()
        for row in chosen:
            shares.update(row)
        if shares.total() <= 1 + FULL and min(shares.values()) > 0:
            return dict(shares)
    listed = ", ".join(f"{symbol} {share:g}" for symbol, share in shares.items())
    raise InputError(f"the occupancies of one site ({listed}) are impossible, or atoms overlap")
