"""A deepks-kit folder of NumPy arrays, in hartree and in the length unit of unit.raw, or else bohr."""

import math
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes
from deltaks.training.foreign.frames import Frame, Run

LENGTHS = dict.fromkeys(("b", "bohr", "bohrs", "au", "a.u."), Bohr) | dict.fromkeys(
    ("a", "å", "ang", "angs", "angstrom", "angstroms", "ångström"), 1.0
)
GAPS_MASKED = "orbital.npy is masked, because it does not say at which k-points its gaps are"


def read_deepks(folder: Path, every: int) -> Run:
    sites = sizes.array_of(folder / "atom.npy")
    sites = sites[None] if sites.ndim == 2 else sites
    if sites.ndim != 3 or sites.shape[2] != 4:
        raise InputError(f"atom.npy has the shape {sites.shape}, in place of (frames, atoms, 4)")
    count, indices = len(sites), sizes.taken(len(sites), every)
    sizes.check_atom_count(sites.shape[1])

    def array(name: str, *shape: int, shared: bool = False) -> np.ndarray | None:
        if not (path := folder / f"{name}.npy").is_file():
            return None
        values = sizes.array_of(path)
        if shared and values.size == math.prod(shape):
            return np.broadcast_to(values.reshape(shape), (count, *shape))
        if values.size != count * math.prod(shape):
            raise InputError(f"{path.name} has the shape {values.shape}, in place of {(count, *shape)}")
        return values.reshape(count, *shape)

    boxes, converged = array("box", 3, 3, shared=True), array("conv")
    energies, forces, virials = array("energy"), array("force", sites.shape[1], 3), array("stress", 3, 3)
    units, charges = _attribute(folder, "unit", count, "bohr"), _attribute(folder, "charge", count, "0")
    steps = []
    for index in indices:
        length, charge = _length(str(units[index])), float(charges[index])
        if converged is not None and not converged[index]:
            steps.append(Frame(index, refusal=frames.UNCONVERGED))
        elif not abs(charge) <= frames.SMALLEST_CHARGE:
            steps.append(Frame(index, refusal=f"{frames.CHARGED} (its charge is {charge:g})"))
        else:
            box, energy = _row(boxes, index, length), _row(energies, index, Hartree)
            numbers, positions = sites[index, :, 0].round(), sites[index, :, 1:] * length
            steps.append(
                Frame(
                    index,
                    Atoms(numbers, positions, cell=box, pbc=box is not None),
                    None if energy is None else float(energy),
                    _row(forces, index, Hartree / length),
                    virial=_row(virials, index, Hartree),
                )
            )
    notes = (GAPS_MASKED,) if (folder / "orbital.npy").is_file() else ()
    return Run(frames.unnamed_source("deepks-kit", steps), None, steps, notes)


def _row(values: np.ndarray | None, index: int, unit: float) -> np.ndarray | None:
    return None if values is None else np.array(values[index]) * unit


def _attribute(folder: Path, name: str, count: int, default: str) -> np.ndarray:
    """deepks-kit takes it from an array or from text, with one value for all frames or one for each."""
    values = np.array([default])
    if (path := folder / f"{name}.npy").is_file():
        values = sizes.array_of(path, "biufU").ravel()
    elif (path := folder / f"{name}.raw").is_file():
        lines = sizes.whole_text(path, 10 * sizes.MB).splitlines()
        values = np.array([word[:40] for line in lines for word in line.partition("#")[0].split()])
    if len(values) not in (1, count):
        raise InputError(f"{path.name} has {len(values)} values, in place of one, or one for each frame")
    return np.broadcast_to(values, count)


def _length(unit: str) -> float:
    if (length := LENGTHS.get(unit.strip("'\" ").lower())) is None:
        raise InputError(f"its unit is '{unit}', and only Bohr and Angstrom are read")
    return length
