"""A model of a crystal's stiffness, as springs between its atoms, from which a relaxation starts.

A move is each atom's displacement, then a strain as its six components in STRAINS.
"""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from scipy import sparse

from deltaks.crystals.sizes import ANION_RADII

_PAIRS = np.eye(3)[[0, 1, 2, 1, 0, 0], :, None] * np.eye(3)[[0, 1, 2, 2, 2, 1], None]
STRAINS = _PAIRS + _PAIRS.mT
STRAINS /= np.linalg.norm(STRAINS, axis=(1, 2), keepdims=True)
REACH = 5.0  # Å
# Badger's rule for a covalent bond (eV Å), and its fall as the bond stretches.
BADGER, FALL, LARGEST_RADIUS = 45.0, 5.0, 1.5
ANGLE, ANGLE_REACH = 4.0, 2.36  # eV/Å², between light atoms that are this close and so share a neighbour
# The edges of an octahedron of small or doubly charged anions are stiff: eV/Å² where two touch.
# Plane-wave forces and stresses of rattled perovskites give these, to within a factor of about two.
EDGES = {"O": 1.5, "F": 0.8, "S": 1.0, "Se": 0.9}
EDGE_FALL = 10.0
SIDEWAYS = 0.005  # a spring's stiffness across it, over that along it
FLOOR, CELL_FLOOR = 0.03, 0.01  # eV/Å² on each atom, and eV/Å³ on each strain


class Springs:
    def __init__(self, atoms: Atoms) -> None:
        first, second, shift = neighbor_list("ijS", atoms, REACH)  # each pair comes twice
        self.first, self.second, self.shift = first, second, shift
        vectors = self.vectors(atoms)
        lengths, radii = (
            np.linalg.norm(vectors, axis=1),
            covalent_radii[atoms.numbers].clip(max=LARGEST_RADIUS),
        )
        bond, light = radii[first] + radii[second], (atoms.numbers < 10) & (atoms.numbers != 3)
        stiffness = BADGER / bond**3 * np.exp(-FALL * (lengths / bond - 1).clip(min=-0.1))
        edges = np.array([EDGES.get(symbol, 0) for symbol in atoms.symbols])
        sizes = np.array([ANION_RADII.get(symbol, 1) for symbol in atoms.symbols])
        apart = (lengths / (sizes[first] + sizes[second]) - 1).clip(min=-0.1)
        stiffness = np.maximum(stiffness, np.sqrt(edges[first] * edges[second]) * np.exp(-EDGE_FALL * apart))
        self.molecular = light[first] & light[second] & (lengths < ANGLE_REACH)
        self.stiffness = np.where(self.molecular, stiffness.clip(min=ANGLE), stiffness) / 2
        ends = sparse.eye_array(len(atoms), format="csr")
        ends = ends[second] - ends[first]

        def stretching(directions: np.ndarray) -> sparse.csr_array:
            """(spring, move): how far a move parts each spring's ends along its direction."""
            moves = sparse.kron(ends, np.ones((1, 3)), "coo")
            moves.data = moves.data * directions[moves.row, moves.col % 3]
            strains = sparse.csr_array(np.einsum("pi,sij,pj->ps", directions, STRAINS, vectors))
            return sparse.hstack([moves, strains], "csr")

        self.rows, weights = stretching(vectors / lengths[:, None]), sparse.diags_array(self.stiffness)
        across = [stretching(np.tile(axis, (len(first), 1))) for axis in np.eye(3)]
        hessian = self.rows.T @ weights @ self.rows + SIDEWAYS * sum(b.T @ weights @ b for b in across)
        floor = np.repeat([FLOOR, CELL_FLOOR * atoms.get_volume()], [3 * len(atoms), 6])
        self.hessian = hessian.toarray() + np.diag(floor)

    def vectors(self, atoms: Atoms) -> np.ndarray:
        return atoms.positions[self.second] - atoms.positions[self.first] + self.shift @ atoms.cell[:]

    def bend(self, base: Atoms, other: Atoms, move: np.ndarray) -> np.ndarray:
        """The pull of the molecules' springs, for what they stretch from `base` to `other` beyond linear."""
        before, after = (np.linalg.norm(self.vectors(atoms), axis=1) for atoms in (base, other))
        return self.rows.T @ (self.molecular * self.stiffness * (after - before - self.rows @ move))
