"""dpdata's systems, and DeePMD folders, which are those systems on disk."""

import re
from pathlib import Path
from typing import Any

import dpdata
import numpy as np
from ase import Atoms
from ase.data import atomic_numbers

from deltaks.errors import InputError
from deltaks.training.foreign import sizes
from deltaks.training.foreign.frames import Frame, Run, in_cell, unnamed_source


def frame_of(data: dict[str, Any], row: int) -> Frame:
    """One row of a `LabeledSystem`'s data."""
    # A species may be called I1 or Pb_a.
    names = [re.sub(r"[^A-Za-z].*", "", name).capitalize() for name in data["atom_names"]]
    numbers = [atomic_numbers[names[kind]] for kind in data["atom_types"]]
    periodic = not data.get("nopbc")
    atoms = Atoms(numbers, data["coords"][row], cell=data["cells"][row] if periodic else None, pbc=periodic)
    energy, forces, virial = (
        data[name][row] if np.size(data.get(name, [])) else None for name in ("energies", "forces", "virials")
    )
    return in_cell(Frame(row, atoms, energy, forces, virial=virial))


def read_deepmd(folder: Path, every: int) -> Run:
    if not (folder / "type_map.raw").is_file():
        raise InputError("it has no type_map.raw, so its elements are unknown")
    if any(folder.glob("set.*/real_atom_types.npy")):
        raise InputError("it is in DeePMD's mixed format: have dpdata write it as deepmd/npy")
    # dpdata loads every array whole.
    arrays = [sizes.array_of(path) for path in sorted(folder.glob("set.*/*.npy"))]
    stored = sum(array.nbytes for array in arrays) or sum(
        path.stat().st_size for path in folder.glob("*.raw")
    )
    if stored > sizes.MOST_TEXT:
        raise InputError(f"it holds more than {sizes.MOST_TEXT // sizes.MB} MB, the limit for one system")
    data = dpdata.LabeledSystem(str(folder), "deepmd/npy" if any(folder.glob("set.*")) else "deepmd/raw").data
    frames = [frame_of(data, row) for row in sizes.taken(len(data["coords"]), every)]
    return Run(unnamed_source("DeePMD", frames), None, frames)
