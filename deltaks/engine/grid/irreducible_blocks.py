"""The part of a real-space mesh from which a crystal's symmetry gives the rest."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from deltaks.engine.grid.blocks import Grid
from deltaks.engine.grid.mesh import Shape
from deltaks.engine.lattice.symmetry import Operations

COMMENSURATE = 1e-3  # mesh steps by which an operation may miss the mesh


@dataclass(frozen=True, eq=False)
class IrreducibleBlocks:
    """A sum over its points, with their weights, is the mesh's once the result is symmetrised."""

    leaders: np.ndarray  # for each point in the order of `Grid.split`, the one that stands for it
    weights: np.ndarray  # (block, point): how many points each stands for
    blocks: np.ndarray  # those that hold a leader


def irreducible_blocks(grid: Grid, operations: Operations) -> IrreducibleBlocks | None:
    """None, unless some of the operations map the mesh onto itself, and those make a group."""
    shape = np.array(grid.shape)
    moves = np.dstack([operations.rotations / shape, operations.translations]) * shape[:, None]
    moves = np.rint(moves[(np.abs(moves - np.rint(moves)) < COMMENSURATE).all((1, 2))]).astype(np.int32)
    moves[:, :, 3] %= shape
    return _irreducible_blocks(grid.shape, grid.block, moves.tobytes()) if len(moves) > 1 else None


@lru_cache(maxsize=6)  # the steps of a relaxation share their meshes
def _irreducible_blocks(shape: Shape, block: Shape, packed: bytes) -> IrreducibleBlocks | None:
    moves = np.frombuffer(packed, np.int32).reshape(-1, 3, 4)
    products = moves[:, None, :, :3] @ moves
    products[..., 3] = (products[..., 3] + moves[:, None, :, 3]) % shape
    same = (products[:, :, None] == moves).all((3, 4))
    if not same.any(2).all():  # in a supercell, a product may differ from each by a translation
        return None
    table, sizes = same.argmax(2), [n for pair in zip(shape, block, strict=True) for n in pair]
    sizes[::2] = np.array(shape) // block
    order = np.arange(np.prod(shape), dtype=np.int32).reshape(sizes).transpose(0, 2, 4, 1, 3, 5).ravel()
    leaders = np.empty(shape, np.int32)
    leaders.ravel()[order] = np.arange(len(order))
    axes, covered = np.ogrid[tuple(map(slice, shape))], (table == np.arange(len(table))).all(1)
    while not covered.all():  # each pass doubles the operations that a point's least image is taken over
        index = int(covered.argmin())
        image = tuple(
            (row[0] * axes[0] + row[3] + row[1] * axes[1] + row[2] * axes[2]) % n
            for row, n in zip(moves[index], shape, strict=True)
        )
        leaders = np.minimum(leaders, leaders[image])
        covered[table[covered, index]] = True
    weights = np.bincount(leaders.ravel(), minlength=len(order)).reshape(-1, np.prod(block))
    return IrreducibleBlocks(
        leaders.ravel()[order], weights.astype(np.float32), np.flatnonzero(weights.any(1))
    )
