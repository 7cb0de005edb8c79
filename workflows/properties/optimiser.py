"""The next structure of a relaxation, as a function of its trajectory alone, so that it resumes exactly.

BFGS updates from the last steps are laid on a spring model that is rebuilt at each step. Steps follow the
arc on which a molecule turns, since its chord would stretch the bonds.
"""

from collections.abc import Sequence

import numpy as np
from ase import Atoms

from deltaks.workflows.properties.springs import STRAINS, Springs

MEMORY = 30
LONGEST_STEP, LARGEST_STRAIN = 0.3, 0.03  # Å, and of the cell
NOISE = 1e-5  # eV an atom; a smaller rise of the energy is no failure
LEAST_CURVATURE = 0.2  # Powell's damping


def free_energy(frame: Atoms) -> float:
    return frame.get_potential_energy(force_consistent=True)


def _gradient(frame: Atoms) -> np.ndarray:
    virial = frame.get_stress(voigt=False) * frame.get_volume()
    return np.append(-frame.get_forces(), np.tensordot(STRAINS, virial))


def _move(base: Atoms, other: Atoms) -> np.ndarray:
    deformation = np.linalg.solve(base.cell[:], other.cell[:])
    displacements = other.positions @ np.linalg.inv(deformation) - base.positions
    return np.append(displacements, np.tensordot(STRAINS, deformation - np.eye(3)))


def _moved(base: Atoms, move: np.ndarray, keep_volume: bool) -> Atoms:
    atoms, deformation = base.copy(), np.eye(3) + np.tensordot(move[-6:], STRAINS, 1)
    deformation /= np.linalg.det(deformation) ** (keep_volume / 3)
    atoms.set_positions(base.positions + move[:-6].reshape(-1, 3))
    atoms.set_cell(base.cell[:] @ deformation, scale_atoms=True)
    return atoms


def _freedom(atoms: Atoms, cell: str) -> np.ndarray:
    """The projector on the moves that `cell` and the atoms' constraints allow."""
    free = np.eye(3 * len(atoms) + 6)
    for constraint in atoms.constraints:
        for row in free[:-6]:
            constraint.adjust_forces(atoms, row[:-6].reshape(-1, 3))
    free[-6:-3, -6:-3] -= (cell == "shape") / 3
    free[-6:] *= cell != "fixed"
    return free


def next_structure(frames: Sequence[Atoms], comparable: int, cell: str) -> Atoms:
    """The last `comparable` frames share their meshes. `cell` is "fixed", "shape" or "free"."""
    energies = np.array([free_energy(frame) for frame in frames[-comparable:]])
    failures = int(np.argmax(energies[::-1] <= energies.min() + NOISE * len(frames[0])))
    base, recent = frames[-1 - failures], frames[-MEMORY:]
    springs, free = Springs(base), _freedom(base, cell)
    hessian = free @ springs.hessian @ free + np.eye(len(free)) - free
    compliance = free @ np.linalg.inv(hessian) @ free
    moves = [_move(base, frame) for frame in recent]
    moves = [m + compliance @ springs.bend(base, frame, m) for frame, m in zip(recent, moves, strict=True)]
    changes = np.diff([_gradient(frame) for frame in recent], axis=0)
    for step, change in zip(np.diff(moves, axis=0) @ free, changes @ free, strict=True):
        expected = hessian @ step
        curvature, found = step @ expected, step @ change
        if curvature < 1e-10:  # the same structure on new meshes
            continue
        if found < LEAST_CURVATURE * curvature:
            change = expected + (change - expected) * (1 - LEAST_CURVATURE) * curvature / (curvature - found)
        hessian += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / curvature
    move = -free @ np.linalg.solve(hessian, free @ _gradient(base))
    longest = np.linalg.norm(move[:-6].reshape(-1, 3), axis=1).max()
    move /= max(1, longest / LONGEST_STEP, np.abs(move[-6:]).max() / LARGEST_STRAIN) * 2 ** min(failures, 4)
    curved = move
    for _ in range(3):
        curved = curved - compliance @ springs.bend(base, _moved(base, curved, cell == "shape"), move)
    return _moved(base, curved, cell == "shape")
