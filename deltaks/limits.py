"""Refuses a job that cannot fit, before anything large is allocated."""

import math

import numpy as np
import torch

from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.meshes import FINE_XC_CUTOFF, Meshes
from deltaks.engine.scf import eigensolver
from deltaks.errors import NotEnoughMemoryError
from deltaks.memory import free_memory
from deltaks.methods import Method
from deltaks.terms import exchange

MOST_KPOINTS = 100_000
BLOCK_MARGIN = 1.9  # bohr by which the size of a block lengthens a function's range


def estimate_memory(crystal: Crystal, meshes: Meshes, method: Method) -> float:
    """Peak bytes, from the largest arrays of each stage."""
    shells, volume, hybrid = crystal.shells, crystal.geometry.volume.item(), method.hybrid
    radii = shells.radii[:, shells.radial_of][crystal.kinds]

    def within(radius: np.ndarray) -> float:
        return float((4 * math.pi / 3 * radius**3).sum() / volume)

    functions, points = within((radii + BLOCK_MARGIN) * (radii > 0)), math.prod(meshes.shape())
    collocation = 4 * functions * (points + math.prod(meshes.shape(meshes.soft_share)) * functions / 600)
    grids = 100 * math.prod(meshes.shape(FINE_XC_CUTOFF if hybrid else meshes.final_xc_factor)) + 400 * points
    neighbours = within(radii.max(1) + radii.max(1).mean() + method.reach(meshes))
    tile, atoms = 8 * shells.size**2, len(crystal)
    tiles = tile * (16 * atoms * neighbours + 5 * atoms * (1.3 * neighbours + 2 * atoms))
    dense = (
        16 * 12 * max(2 * (atoms * shells.size) ** 2, eigensolver.BATCH_ELEMENTS) + eigensolver.CACHE_BYTES
    )
    projections = atoms * 12 * within(radii + 5) ** 2
    layers = exchange.layers(hybrid, meshes) if hybrid else []
    fock = sum(10 * 1.3 * functions * volume / layer.spacing**3 for layer in layers)
    bands = 8 * 6 * meshes.kpoints * len(crystal.slots)  # with spin-orbit coupling, and their copies
    return crystal.state.spins * (bands + grids + tiles) + collocation + dense + projections + fock


def check_memory(crystal: Crystal, meshes: Meshes, method: Method) -> None:
    device = crystal.geometry.lattice.device
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_memory()
    if (needed := estimate_memory(crystal, meshes, method)) > free:
        raise NotEnoughMemoryError(
            f"this job needs about {needed / 1e9:,.1f} GB of memory and {free / 1e9:.1f} GB is free "
            f"({len(crystal)} atoms on a {'×'.join(map(str, meshes.shape()))} mesh)"
        )
