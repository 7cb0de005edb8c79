"""A deepks-kit folder of NumPy arrays, which are in hartree and bohr."""

from pathlib import Path

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree

from deltaks.errors import InputError
from deltaks.training.foreign.frames import UNCONVERGED, Frame, Run, unnamed_source


def read_deepks(folder: Path, every: int) -> Run:
    sites = np.load(folder / "atom.npy")
    sites = sites[None] if sites.ndim == 2 else sites
    if sites.ndim != 3 or sites.shape[2] != 4:
        raise InputError(f"atom.npy has the shape {sites.shape}, in place of (frames, atoms, 4)")

    def array(name: str, *shape: int, unit: float = 1.0, shared: bool = False) -> list[np.ndarray | None]:
        if not (path := folder / f"{name}.npy").is_file():
            return [None] * len(sites)
        values, size = np.load(path) * unit, int(np.prod(shape))
        if shared and values.size == size:
            return [values.reshape(shape)] * len(sites)
        if values.size != len(sites) * size:
            raise InputError(f"{path.name} has the shape {values.shape}, in place of {(len(sites), *shape)}")
        return list(values.reshape(len(sites), *shape))

    boxes, converged = array("box", 3, 3, unit=Bohr, shared=True), array("conv")
    energies, virials = array("energy", unit=Hartree), array("stress", 3, 3, unit=Hartree)
    forces, frames = array("force", sites.shape[1], 3, unit=Hartree / Bohr), []
    for index in range(0, len(sites), every):
        box, energy, virial = boxes[index], energies[index], virials[index]
        atoms = Atoms(sites[index, :, 0].round(), sites[index, :, 1:] * Bohr, cell=box, pbc=box is not None)
        frame = Frame(index, atoms, None if energy is None else float(energy), forces[index], virial=virial)
        frames.append(Frame(index, refusal=UNCONVERGED) if converged[index] == 0 else frame)
    gaps = ("orbital.npy is masked, because it does not say at which k-points its gaps are",)
    return Run(unnamed_source("deepks-kit", frames), None, frames, gaps * (folder / "orbital.npy").is_file())
