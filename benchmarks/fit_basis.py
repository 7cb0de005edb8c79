"""Makes the default basis: contracts short-ranged Gaussians to minimise the band energies of halides.

Each crystal is solved once with the primitives uncontracted. The contractions then minimise the squares of
what each crystal's occupied and lowest empty levels lose at that potential. Stored labels and models hold
only for the basis they were made with, so a changed basis needs a new name.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from ase import Atoms
from ase.build import bulk
from cells import LATTICE, MAIN, rattled
from pyscf.pbc import gto

from deltaks.calculation import calculate
from deltaks.defaults import default_pseudo
from deltaks.engine.lattice.kpoints import gamma_centred
from deltaks.engine.scf.eigensolver import LEFT_OUT, orthonormaliser
from deltaks.engine.scf.loop import Convergence
from deltaks.methods import PBE
from deltaks.problem import Options

# For each l: the largest and smallest exponent, the number of primitives, and of contracted functions.
PRIMITIVES = {
    "Cs": [(1.5, 0.09, 6, 2), (1.3, 0.09, 6, 2), (0.7, 0.13, 3, 1)],
    "Sn": [(1.8, 0.085, 7, 2), (1.3, 0.085, 6, 2), (0.6, 0.12, 3, 1)],
    "Pb": [(2.0, 0.085, 7, 2), (1.4, 0.085, 6, 2), (0.6, 0.12, 3, 1)],
    "Cl": [(2.8, 0.11, 6, 2), (2.8, 0.11, 7, 2), (1.3, 0.17, 4, 1)],
    "Br": [(2.2, 0.10, 7, 2), (1.9, 0.10, 6, 2), (0.9, 0.15, 4, 1)],
    "I": [(1.7, 0.09, 7, 2), (1.4, 0.09, 6, 2), (0.7, 0.13, 4, 1)],
    "H": [(7.0, 0.14, 6, 2), (1.6, 0.3, 3, 1)],
    "C": [(5.6, 0.14, 6, 2), (5.6, 0.14, 6, 2), (1.6, 0.35, 3, 1)],
    "N": [(7.3, 0.16, 6, 2), (7.3, 0.16, 6, 2), (1.8, 0.4, 3, 1)],
    "Na": [(0.9, 0.08, 5, 2), (0.7, 0.08, 4, 2), (0.4, 0.12, 3, 1)],
    "K": [(3.2, 0.10, 7, 2), (3.0, 0.10, 7, 2), (1.4, 0.15, 4, 1)],
    "Rb": [(2.8, 0.10, 7, 2), (2.4, 0.10, 7, 2), (0.9, 0.14, 4, 1)],
    "Ge": [(2.4, 0.09, 7, 2), (1.8, 0.09, 6, 2), (0.7, 0.13, 3, 1)],
    "Sb": [(1.8, 0.09, 7, 2), (1.3, 0.09, 6, 2), (0.6, 0.13, 3, 1)],
    "Bi": [(2.0, 0.09, 7, 2), (1.4, 0.09, 6, 2), (0.6, 0.13, 3, 1)],
    "Ag": [(1.8, 0.085, 6, 2), (1.3, 0.085, 5, 2), (2.6, 0.15, 6, 2)],
    "In": [(2.2, 0.085, 7, 2), (1.6, 0.085, 6, 2), (3.2, 0.15, 6, 2)],
}
SALTS = {"NaBr": 6.0, "KI": 7.1, "KCl": 6.35, "RbCl": 6.65, "CsI": 7.8, "CsBr": 7.35, "AgI": 6.1, "InI": 6.8}
STAGES = [list(PRIMITIVES)[:6], list(PRIMITIVES)[6:]]  # the second is fitted beside the finished first
KPOINTS = [[0.5, 0.5, 0.5], [0.0, 0.0, 0.0], [0.42, 0.3, 0.5], [0.35, 0.1, 0.2]]
EMPTY_BANDS = 3

Problem = tuple[Atoms, dict[str, torch.Tensor]]


def exponents(symbol: str, l: int) -> np.ndarray:
    """Closer together at the tight end, where a pseudo-orbital bends most."""
    high, low, count, _ = PRIMITIVES[symbol][l]
    return (high * (low / high) ** np.linspace(0, 1, count) ** 1.25).round(4)


def crystals(stage: int) -> dict[str, Atoms]:
    """The stage's cells, expanded and compressed, the latter with short bonds."""
    found = {}
    for seed, scale, extra in (2, 0.98, 0.1), (3, 1.02, 0.0):
        for name in LATTICE:
            if (name in MAIN) == (stage == 0):
                found[f"{name}-{seed}"] = atoms = rattled(name, seed)
                if name != "MAPbI3":
                    atoms.set_cell(atoms.cell * scale, scale_atoms=True)
                    atoms.rattle(extra, len(found))
    for name, a in SALTS.items():
        if name.startswith("Cs") == (stage == 0):
            found[name] = bulk(name, "rocksalt", a)
            found[name].rattle(0.08, 2)
    return found


def solve(atoms: Atoms, fitted: dict) -> dict[str, torch.Tensor]:
    symbols = atoms.get_chemical_symbols()
    basis = {s: [[l, [a, 1.0]] for l in range(len(PRIMITIVES[s])) for a in exponents(s, l)] for s in symbols}
    atom = list(zip(symbols, atoms.positions, strict=True))
    cell = gto.M(
        atom=atom, a=atoms.cell[:], basis=basis | fitted, pseudo=default_pseudo(symbols), precision=1e-7
    )
    cutoff = 110 if "N" in symbols else 70 if {"Cl", "Ag", "In", "K", "Rb"} & set(symbols) else 45
    options = Options(PBE, cutoff=cutoff, any_cutoff=True, convergence=Convergence(3e-3))
    run = calculate(cell, gamma_centred([2 if len(atoms) > 5 else 3] * 3), options)
    bloch, solution = run.system.bloch, run.solution
    phases = bloch.phases(run.crystal.to_engine(np.array(KPOINTS)))
    h, s = (bloch.matrices(bloch.group(t), phases) for t in (solution.hamiltonian, run.system.overlap))
    return {"h": h, "s": s, "occupied": torch.tensor(run.crystal.occupied)}


def on_site(atoms: Atoms, matrix: torch.Tensor, sizes: dict, sums: dict) -> None:
    """Adds each atom's radial blocks of `matrix`, averaged over k and summed over m, to `sums`."""
    start = 0
    for key in ((s, l) for s in atoms.symbols for l in range(len(PRIMITIVES[s]))):
        count, width = sizes[key], 2 * key[1] + 1
        block = matrix[:, start : start + count * width, start : start + count * width].real.mean(0)
        sums[key] = sums.get(key, 0) + torch.einsum("ambm", block.reshape(count, width, count, width))
        start += count * width


def orthonormal(problem: Problem, coefficients: dict) -> tuple[torch.Tensor, torch.Tensor]:
    """The Hamiltonian in the orthonormalised contracted basis, and the inverse Cholesky factor."""
    atoms, data = problem
    keys = [(s, l) for s in atoms.symbols for l in range(len(PRIMITIVES[s]))]
    c = torch.block_diag(*[torch.kron(coefficients[k].contiguous(), torch.eye(2 * k[1] + 1)) for k in keys])
    h, s = (torch.complex(c.T @ m.real @ c, c.T @ m.imag @ c) for m in (data["h"], data["s"]))
    x = torch.linalg.inv(torch.linalg.cholesky(s))
    return x @ h @ x.mH, x


def uncontracted(problem: Problem) -> torch.Tensor:
    x = orthonormaliser(problem[1]["s"])
    return x.mH @ problem[1]["h"] @ x + torch.diag_embed(LEFT_OUT * (x == 0).all(1))


def level_sum(hamiltonian: torch.Tensor, problem: Problem) -> torch.Tensor:
    return torch.linalg.eigvalsh(hamiltonian)[:, : problem[1]["occupied"] + EMPTY_BANDS].sum()


def fit(problems: list[Problem], symbols: list[str]) -> dict:
    shells = {(s, l): shell for s in PRIMITIVES for l, shell in enumerate(PRIMITIVES[s])}
    sizes = {key: shell[2 if key[0] in symbols else 3] for key, shell in shells.items()}
    h, s, frames, free = {}, {}, {}, {}
    for atoms, data in problems:
        on_site(atoms, data["h"], sizes, h)
        on_site(atoms, data["s"], sizes, s)
    for key in (key for key in shells if key[0] in symbols):  # start from the on-site levels
        x = torch.linalg.inv(torch.linalg.cholesky(s[key] / s[key][0, 0]))
        levels, vectors = torch.linalg.eigh(x @ h[key] @ x.T / s[key][0, 0])
        frames[key] = x.T @ vectors, (levels - levels[0] + 0.5).rsqrt()[:, None]
        free[key] = torch.eye(sizes[key], shells[key][3], dtype=torch.float64).requires_grad_()

    floors = torch.stack([level_sum(uncontracted(problem), problem) for problem in problems])

    def coefficients() -> dict:
        fixed = {key: torch.eye(size, dtype=torch.float64) for key, size in sizes.items()}
        return fixed | {key: f @ torch.linalg.qr(scale * free[key])[0] for key, (f, scale) in frames.items()}

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        current = coefficients()
        sums = [level_sum(orthonormal(problem, current)[0], problem) for problem in problems]
        total = 100 * (torch.stack(sums) - floors).square().sum().sqrt()
        total.backward()
        return total

    optimiser = torch.optim.LBFGS(free.values(), max_iter=60, line_search_fn="strong_wolfe")
    for _ in range(8):
        print(f"loss {optimiser.step(loss).item():.4f}", flush=True)
    return {key: value.detach() for key, value in coefficients().items()}


def tidy(problems: list[Problem], symbols: list[str], coefficients: dict) -> dict:
    """The same span, with the occupied orbital first and one function of a pair free of the longest tail."""
    filling, basis = {}, {symbol: [] for symbol in symbols}
    for problem in problems:
        h, x = orthonormal(problem, coefficients)
        orbitals = x.mH @ torch.linalg.eigh(h)[1][..., : problem[1]["occupied"]]
        on_site(problem[0], orbitals @ orbitals.mH, {k: c.shape[1] for k, c in coefficients.items()}, filling)
    for symbol, l in (key for key in coefficients if key[0] in symbols):
        c = coefficients[symbol, l]
        if c.shape[1] == 2:
            natural, long = torch.linalg.eigh(filling[symbol, l])[1][:, -1], c[-1] / c[-1].norm()
            short = long.flip(0) * torch.tensor([1, -1])
            c = c @ torch.stack((natural, short) if abs(natural @ short) < 0.9 else (short, long), 1)
        basis[symbol].append([l, *(np.column_stack([exponents(symbol, l), c]).round(7) + 0.0).tolist()])
    return basis


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps each crystal's matrices, and gets basis.json")
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    output = folder / "basis.json"
    fitted = json.loads(output.read_text()) if output.exists() else {}
    for stage, symbols in enumerate(STAGES):
        if symbols[0] in fitted:
            continue
        problems = []
        for name, atoms in crystals(stage).items():
            if not (path := folder / f"{name}.npz").exists():
                print(name, flush=True)
                np.savez(path, **solve(atoms, fitted))
            problems.append((atoms, {key: torch.tensor(value) for key, value in np.load(path).items()}))
        fitted |= tidy(problems, symbols, fit(problems, symbols))
        output.write_text("{\n" + ",\n".join(f'"{s}": {json.dumps(b)}' for s, b in fitted.items()) + "\n}\n")
