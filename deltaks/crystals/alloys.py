"""Quasi-random orderings of shared sites (Zunger, Wei, Ferreira and Bernard, Phys. Rev. Lett. 65, 353)."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
from ase import Atoms
from scipy import sparse

from deltaks.crystals.neighbours import neighbours
from deltaks.errors import InputError

Shares = dict[str, float]
FULL = 0.03  # a site whose occupancies add up to within this of 1 is full
TOLERANCE = 0.015  # by which an ion's share of its sites may be rounded
FEWEST_SITES, MOST_SITES = 40, 400  # of a supercell that is chosen for the user
REACH, SHELL_GAP, SHELLS = 10.0, 0.35, 4  # Å; distances closer than SHELL_GAP make one shell of neighbours
SWAPS = 1500


def _sublattices(sites: Sequence[Shares]) -> list[np.ndarray]:
    """The shared sites, grouped by what shares them."""
    keys = [str(sorted((ion, round(share, 3)) for ion, share in site.items())) for site in sites]
    groups = (np.flatnonzero(np.array(keys) == key) for key in dict.fromkeys(keys))
    return [group for group in groups if len(sites[int(group[0])]) > 1]


def counts_of(shares: Shares, sites: int) -> np.ndarray | None:
    exact = np.array(list(shares.values())) * sites
    counts = np.floor(exact + 1e-9).astype(int)
    counts[np.argsort(counts - exact)[: sites - counts.sum()]] += 1
    return counts if counts.all() and np.abs(counts - exact).max() <= TOLERANCE * sites else None


def holds(sites: Sequence[Shares], cells: int, charges: Mapping[str, float]) -> bool:
    """Whether so many cells hold the composition, with no change to the sum of any fixed `charges`."""
    excess = 0.0
    for group in _sublattices(sites):
        shares, places = sites[group[0]], cells * len(group)
        if (counts := counts_of(shares, places)) is None:
            return False
        excess += (counts - places * np.array(list(shares.values()))) @ [charges.get(i, 0) for i in shares]
    return abs(excess) < 0.5


def supercell_for(template: Atoms, sites: Sequence[Shares], charges: Mapping[str, float]) -> tuple[int, ...]:
    """The smallest compact repeat that `holds` the composition."""
    if not _sublattices(sites):
        return 1, 1, 1
    choices = []
    for repeat in product(range(1, 7), repeat=3):
        cells, lengths = int(np.prod(repeat)), template.cell.lengths() * repeat
        aspect = lengths.max() / lengths.min()
        sized = FEWEST_SITES <= cells * len(template) <= max(MOST_SITES, len(template))
        if sized and holds(sites, cells, charges):
            choices.append((aspect > 2.1, cells, round(aspect, 3), repeat))
    if not choices:
        raise InputError(
            f"no supercell of up to {MOST_SITES} sites holds this composition: give a larger one"
        )
    return min(choices)[-1]


def _shells(atoms: Atoms) -> list[sparse.csr_array]:
    """For each shell of neighbours, a matrix that averages over its pairs."""
    first, second, _, vectors = neighbours(atoms, REACH)
    distances = np.linalg.norm(vectors, axis=1)
    ordered = np.sort(distances)
    shell = np.searchsorted(ordered[1:][np.diff(ordered) > SHELL_GAP], distances, "right")
    members = (shell == n for n in np.unique(shell)[:SHELLS])
    shape = len(atoms), len(atoms)
    return [sparse.csr_array((np.full(m.sum(), 1 / m.sum()), (first[m], second[m])), shape) for m in members]


def quasi_random(template: Atoms, sites: Sequence[Shares], count: int, seed: int) -> list[list[str]]:
    """Up to `count` distinct choices of an ion for each site, with a random alloy's pair correlations."""
    chosen, groups = np.array([next(iter(site)) for site in sites], object), _sublattices(sites)
    if not groups:
        return [list(chosen)]
    for group in groups:
        shares = sites[group[0]]
        if (counts := counts_of(shares, len(group))) is None:
            listed = ", ".join(f"{ion or 'vacancy'} {share:.3g}" for ion, share in shares.items())
            raise InputError(f"{len(group)} sites cannot hold {listed}: give another supercell, or none")
        chosen[group] = np.repeat(list(shares), counts)
    shared, rng = np.concatenate(groups), np.random.default_rng(seed)
    ions, state = np.unique(chosen[shared], return_inverse=True)
    groups = np.split(np.arange(len(shared)), np.cumsum([len(group) for group in groups])[:-1])
    onehot, shells = np.eye(len(ions)), _shells(template[shared])
    mean = np.vstack([np.tile(onehot[state[group]].mean(0), (len(group), 1)) for group in groups])
    stacked = sparse.vstack(
        [shell / (n + 1) for n, shell in enumerate(shells)] or [np.eye(len(shared))], "csr"
    )

    def assess(state: np.ndarray) -> tuple[float, np.ndarray]:
        excess = onehot[state] - mean
        around = (stacked @ excess).reshape(-1, *excess.shape)
        return float(np.square(excess.T @ around).sum()), around

    def fingerprint(state: np.ndarray, around: np.ndarray) -> bytes:
        """The atoms' surroundings, which orderings that symmetry relates have in common."""
        rows = np.column_stack([state, *around]).round(9) + 0.0
        return rows[np.lexsort(rows.T)].tobytes()

    found: dict[bytes, list[str]] = {}
    for _ in range(count):
        for group in groups:
            state[group] = rng.permutation(state[group])
        cost, best = np.inf, (np.inf, b"", state)
        for temperature in np.geomspace(0.03, 1e-4, SWAPS) / len(shared) ** 2:
            trial, pair = state.copy(), rng.choice(groups[rng.integers(len(groups))], 2, replace=False)
            trial[pair] = state[pair[::-1]]
            new, around = assess(trial)
            if new < best[0] and (mark := fingerprint(trial, around)) not in found:
                best = new, mark, trial.copy()
            if new < cost + temperature * rng.exponential():
                state, cost = trial, new
        if not best[1]:
            break
        chosen[shared] = ions[best[2]]
        found[best[1]] = list(chosen)
    return list(found.values())
