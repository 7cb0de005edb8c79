"""Makes the default basis: `python data/references/basis_fit.py CACHE`. It resumes from the folder CACHE.

Each crystal is solved with the orbitals of confined atoms as its basis. At that potential, contractions of
short-ranged Gaussians then minimise the sum of all the crystals' filled and lowest empty levels. Stored
labels and models hold only for the basis they were made with, so a released basis must never change.
"""

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle
from pathlib import Path

import atom
import compounds
import numpy as np
import scipy.linalg
import scipy.optimize
from ase import Atoms
from ase.units import Hartree
from comparison import references
from elements import FIRST, FURTHER, exponents, ionic_charge, is_polarisation, potential_of
from plane_waves import matrices

from deltaks import defaults
from deltaks.calculation import calculate
from deltaks.engine.basis.radial import Gaussians
from deltaks.engine.basis.species import Species
from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.scf.loop import Convergence
from deltaks.methods import PBE
from deltaks.problem import Options
from deltaks.settings import build_cell

EMPTY_WEIGHTS = 0.6, 0.6, 0.5, 0.4, 0.25, 0.1  # of the lowest empty levels, beside 1 for a filled one
ROUGH = Options(PBE, cutoff=100.0, any_cutoff=True, convergence=Convergence(1.5e-2, 40, False, 0.4 / Hartree))
ROUGH_TAIL, STEPS = 0.025, 160
LEAST_CUTOFFS = {"Mg": 70, "Ba": 130, "La": 200}  # hartree, for a core density and for empty 4f shells
KEEP_ORBITAL = 6.0  # how much rather an atom's own orbital keeps a long tail than another function does

Shell = tuple[str, int]  # an element and an l
SHELLS = [(symbol, l) for symbol, shape in FURTHER.items() for l in range(len(shape))]


def crystals() -> Iterator[Atoms]:
    """The cells of the plane-wave references, but one further anion for each cation, and covalent ones."""
    anions = dict(zip(compounds.FURTHER_CATIONS + compounds.OLD_CATIONS, cycle(["S", "F", "Se", "F"])))
    first = [atoms for atoms in references("wider") if "eased" not in atoms.info]
    kept = [atoms for atoms in first if compounds.pressure(atoms) <= compounds.HIGHEST_PRESSURE]
    for atoms in [*kept, *compounds.eased(first)]:
        cation, anion = atoms.symbols[0], atoms.symbols[-1]
        if len(atoms) > 2 or anion not in ("F", "S", "Se") or anions[cation] == anion:
            yield atoms
    yield from compounds.semiconductors()


def norms(shell: Shell) -> np.ndarray:
    return np.sqrt(2 * (2 * exponents(*shell)) ** (shell[1] + 1.5) / math.gamma(shell[1] + 1.5))


@cache
def frame(shell: Shell) -> np.ndarray:
    """(primitive, function): orthonormal combinations of the normalised primitives."""
    a = exponents(*shell)
    values, vectors = np.linalg.eigh((2 * np.sqrt(np.outer(a, a)) / (a[:, None] + a)) ** (shell[1] + 1.5))
    return vectors / np.sqrt(values)


@cache
def confined(symbol: str) -> atom.Atom:
    return atom.solve(
        atom.configurations(potential_of(symbol), ionic_charge(symbol))[1], potential_of(symbol)
    )


def atomic(shell: Shell) -> np.ndarray:
    """In the `frame`: the atom's lowest orbitals, or a middling primitive for polarisation."""
    (symbol, l), a = shell, exponents(*shell)
    if is_polarisation(*shell):
        return np.linalg.inv(frame(shell))[:, -2:-1]
    primitives = norms(shell)[:, None] * atom.R**l * np.exp(-a[:, None] * atom.R**2)
    orbitals = confined(symbol).orbitals[l][: FURTHER[symbol][l]]
    return np.linalg.qr(frame(shell).T @ primitives * atom.VOLUME @ orbitals.T)[0]


def as_pyscf(contractions: dict[Shell, np.ndarray]) -> dict[str, list]:
    basis: dict[str, list] = {}
    for shell, own in contractions.items():
        rows = np.column_stack([exponents(*shell), frame(shell) @ own]).round(7) + 0.0
        basis.setdefault(shell[0], []).append([shell[1], *rows.tolist()])
    return basis


def hamiltonians(atoms: Atoms, seed: int) -> dict[str, np.ndarray]:
    """At a random k-point, and in the small cells also at Γ. New elements have their whole `frame`."""
    symbols = atoms.symbols.species()
    start = as_pyscf({shell: atomic(shell) for shell in SHELLS if shell[0] in symbols})
    basis = defaults.default_basis(symbols & FIRST.keys()) | start
    cell, side = build_cell(atoms, basis, defaults.default_pseudo(symbols)), 2 if len(atoms) < 5 else 1
    cell.precision = ROUGH_TAIL**2
    solved = calculate(cell, gamma_centred([side] * 3) + 0.25 / side, ROUGH)

    def functions(shell: Shell) -> list[Gaussians]:
        plain = Gaussians(shell[1], tuple(exponents(*shell)), ())
        return [replace(plain, coefficients=tuple(norms(shell) * own)) for own in frame(shell).T]

    bases = [
        [f for shell in SHELLS if shell[0] == own.symbol for f in functions(shell)] or own.basis
        for own in solved.crystal.species
    ]
    kpoints = [np.random.default_rng(seed).uniform(0, 0.5, 3), np.zeros(3)][:side]
    found = np.array([matrices(solved, bases, kpoint) for kpoint in kpoints])
    return {"matrices": found, "occupied": np.array(math.ceil(solved.crystal.electrons / 2))}


class LevelSum:
    """One crystal's weighted sum of levels per atom, as a function of the contractions."""

    def __init__(self, atoms: Atoms, matrices: np.ndarray, occupied: np.ndarray) -> None:
        self.matrices = matrices
        self.weights = np.append(np.ones(occupied), EMPTY_WEIGHTS) / len(atoms) / len(matrices)
        self.shells: list[Shell | int] = []  # or the number of an atom's functions, if they are fixed
        for symbol in atoms.symbols:
            fixed = defaults.default_basis([symbol])[symbol] if symbol in FIRST else []
            self.shells += [shell for shell in SHELLS if shell[0] == symbol]
            self.shells += [(2 * l + 1) * (len(first) - 1) for l, first, *_ in fixed]

    def _blocks(self, matrix: np.ndarray, columns: dict[Shell, int]) -> Iterator[tuple[Shell, np.ndarray]]:
        """Each atom's radial blocks on the diagonal, summed over m."""
        row = column = 0
        for shell in self.shells:
            if isinstance(shell, int):
                row, column = row + shell, column + shell
                continue
            width, shape = 2 * shell[1] + 1, (len(frame(shell)), columns[shell])
            block = matrix[row : row + shape[0] * width, column : column + shape[1] * width]
            yield shell, np.einsum("ambm", block.reshape(shape[0], width, shape[1], width))
            row, column = row + shape[0] * width, column + shape[1] * width

    def on_site(self) -> Iterator[tuple[Shell, np.ndarray]]:
        """The Hamiltonian's blocks, whose levels tell how stiff each direction is."""
        sizes = {shell: len(frame(shell)) for shell in self.shells if not isinstance(shell, int)}
        return self._blocks(self.matrices[0, 0].real, sizes)

    def __call__(self, contractions: dict[Shell, np.ndarray], slopes: dict[Shell, np.ndarray]) -> float:
        """Adds its derivatives to `slopes`."""
        parts = (
            np.eye(s) if isinstance(s, int) else np.kron(contractions[s], np.eye(2 * s[1] + 1))
            for s in self.shells
        )
        c, total, pull = scipy.linalg.block_diag(*parts).astype(np.complex64), 0.0, 0.0
        for h, s in self.matrices @ c:
            levels, vectors = scipy.linalg.eigh((c.T @ h).astype(complex), (c.T @ s).astype(complex))
            levels, vectors = levels[: len(self.weights)], vectors[:, : len(self.weights)]
            total += self.weights @ levels
            pull += 2 * ((h @ vectors - s @ vectors * levels) * self.weights @ vectors.conj().T).real
        for shell, block in self._blocks(pull, {s: own.shape[1] for s, own in contractions.items()}):
            slopes[shell] += block
        return total


def fit(sums: list[LevelSum]) -> dict[Shell, np.ndarray]:
    start, blocks, scales = {shell: atomic(shell) for shell in SHELLS}, {}, {}
    for shell, block in (part for own in sums for part in own.on_site()):
        blocks.setdefault(shell, []).append(block / (2 * shell[1] + 1))
    for shell, own in start.items():
        levels, vectors = np.linalg.eigh(np.mean(blocks[shell], 0))
        filled = np.pad(confined(shell[0]).occupations[shell[1]], (0, own.shape[1]))[: own.shape[1]]
        stiffness = len(blocks[shell]) * (filled.clip(min=0.3) * np.where(filled < 1.9, 0.2, 1))
        scales[shell] = vectors / np.sqrt(levels - levels[0] + 1), stiffness**-0.5
    ends = np.cumsum([own.size for own in start.values()])

    def contractions(x: np.ndarray) -> dict[Shell, np.ndarray]:
        parts = zip(start.items(), np.split(x, ends[:-1]), strict=True)
        return {s: own + scales[s][0] @ step.reshape(own.shape) * scales[s][1] for (s, own), step in parts}

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        current, slopes = contractions(x), {shell: np.zeros_like(own) for shell, own in start.items()}
        total = sum(own(current, slopes) for own in sums)
        print(f"mean sum of levels {total / len(sums) * Hartree:.4f} eV", flush=True)
        return total, np.concatenate([(scales[s][0].T @ g * scales[s][1]).ravel() for s, g in slopes.items()])

    options = {"maxfun": STEPS, "maxcor": 40, "ftol": 0}
    return contractions(
        scipy.optimize.minimize(loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options).x
    )


def tidy(shell: Shell, contraction: np.ndarray) -> np.ndarray:
    """The same span, with the atom's own orbitals first, and the long tails in the fewest functions."""
    span, filled = np.linalg.qr(contraction)[0], len(confined(shell[0]).occupations[shell[1]])
    c = frame(shell) @ span @ np.linalg.qr(span.T @ atomic(shell))[0]
    left, preference = list(range(c.shape[1])), np.where(np.arange(c.shape[1]) < filled, KEEP_ORBITAL, 1)
    for tail in c[::-1][: c.shape[1] - 1]:
        left.remove(pivot := max(left, key=lambda n: abs(tail[n]) * preference[n]))
        c[:, left] -= np.outer(c[:, pivot], tail[left] / tail[pivot])
    own = np.linalg.solve(frame(shell), c)
    return own / np.linalg.norm(own, axis=0)


def cutoff(symbol: str, basis: list) -> float:
    cell = build_cell(
        Atoms(symbol, cell=[9] * 3, pbc=True), {symbol: basis}, defaults.default_pseudo([symbol])
    )
    needed = max(defaults.cutoff_from_spectra(Species.from_cell(cell, 0)), LEAST_CUTOFFS.get(symbol, 0))
    return 5.0 * math.ceil(needed / 5)


if __name__ == "__main__":
    folder, sums = Path(sys.argv[1]), []
    folder.mkdir(exist_ok=True)
    for seed, atoms in enumerate(crystals()):
        if not (path := folder / f"{atoms.symbols}-{atoms.get_volume():.1f}.npz").exists():
            print(atoms.symbols, flush=True)
            np.savez(path, **hamiltonians(atoms, seed))
        sums.append(LevelSum(atoms, **np.load(path)))
    basis = {s: own for s, own in json.loads(defaults.BASIS_FILE.read_bytes()).items() if s in FIRST}
    basis |= as_pyscf({s: tidy(s, own) for s, own in fit(sums).items()})
    lines = ",\n".join(f'"{symbol}": {json.dumps(own)}' for symbol, own in basis.items())
    defaults.BASIS_FILE.write_text("{\n" + lines + "\n}\n", encoding="utf-8")
    print("For deltaks.defaults.CUTOFFS:", {symbol: cutoff(symbol, basis[symbol]) for symbol in FURTHER})
