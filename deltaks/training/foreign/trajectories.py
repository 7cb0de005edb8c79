"""Extended XYZ files and ASE's trajectories, with the names that ASE, MACE, QUIP and GPUMD give results."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress

from deltaks.errors import InputError
from deltaks.io.structures import read_structures
from deltaks.io.text import read_text, with_plain_lines
from deltaks.training.foreign import frames
from deltaks.training.foreign.frames import Frame, Run

XYZ = re.compile(r"\.(ext)?xyz(\.(gz|bz2|xz))?$", re.IGNORECASE)
NAMES = "energy", "free_energy", "forces?", "stress(es)?", "virials?"
ASE_UNITS = re.compile(r"(ev|(ev/)?(a|å|ang|angstrom)(\^?3|\*\*3)?)", re.IGNORECASE)
SMALLEST_MOMENT = 0.01  # bohr magnetons


def read_trajectory(path: Path, every: int) -> Run:
    steps, stated = [], set()
    for index, atoms in (
        _xyz(path, every) if XYZ.search(path.name) else list(enumerate(read_structures(path)))[::every]
    ):
        try:
            if isinstance(atoms, InputError):
                raise atoms
            steps.append(_frame(index, atoms))
            stated |= {str(value) for key, value in atoms.info.items() if key.lower() in ("functional", "xc")}
        except InputError as error:
            steps.append(Frame(index, refusal=str(error)))
    if len(stated) > 1:
        raise InputError(f"its frames name several functionals ({', '.join(sorted(stated))}): split the file")
    return Run(frames.unnamed_source("trajectory", steps), stated.pop() if stated else None, steps)


def _xyz(path: Path, every: int) -> Iterator[tuple[int, Atoms | InputError]]:
    """Frame by frame, since ASE ends a file at an empty line, and loses all frames for one bad one."""
    lines, start, index = with_plain_lines(read_text(path, 10**9)).split("\n"), 0, 0
    while start < len(lines):
        if not (line := lines[start].strip()) or line.startswith("#"):
            start += 1
            continue
        if not line.isdecimal():
            raise InputError(f"line {start + 1} should be a frame's number of atoms, and is '{line[:40]}'")
        stop = start + int(line) + 2
        if stop > len(lines) or not lines[stop - 1].strip():
            yield index, InputError(frames.TRUNCATED)
        elif index % every == 0:
            try:
                yield index, ase.io.read(io.StringIO("\n".join(lines[start:stop]) + "\n"), 0, "extxyz")  # type: ignore[misc]
            except (ValueError, KeyError, IndexError, OSError) as error:
                yield index, InputError(f"it cannot be read from line {start + 1} on ({error})")
        start, index = stop, index + 1


def _frame(index: int, atoms: Atoms) -> Frame:
    # The calculator's own results, because `get_forces` would apply the constraints.
    given = {**atoms.info, **atoms.arrays, **(atoms.calc.results if atoms.calc else {})}
    for key, value in given.items():
        name = key.lower()
        if re.search(r"(^|[-_])units?$", name) and not ASE_UNITS.fullmatch(str(value)):
            raise InputError(f"it has {key}={value}, and only eV and Å are read")
        if name == "converged" and not value:
            raise InputError(frames.UNCONVERGED)
        if name in ("magmom", "magmoms") and np.abs(value).max() > SMALLEST_MOMENT:
            raise InputError(frames.SPIN_POLARISED)
    if atoms.cell.rank == 0 and "lattice" in (
        lowered := {key.lower(): value for key, value in given.items()}
    ):
        atoms.cell, atoms.pbc = np.reshape(lowered["lattice"], (3, 3)), True  # as GPUMD writes it
    shapes: list[list[tuple[int, ...]]] = [[()], [()], [(len(atoms), 3)], [(6,), (3, 3)], [(3, 3)]]
    energy, free, forces, stress, virial = (
        _result(given, *wanted) for wanted in zip(NAMES, shapes, strict=True)
    )
    frame = Frame(index, Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc), forces=forces)
    if free is not None or energy is not None:
        # ASE's energy is extrapolated to no smearing, which takes half of T·S away.
        entropy = 0.0 if free is None or energy is None else 2 * float(energy - free)
        frame = replace(frame, energy=float(energy if free is None else free), entropy=entropy)
    if any(re.fullmatch(r"(band_?)?gap", key.lower()) for key in given):
        frame = replace(frame, masked=("its gap is masked, because it comes without k-points",))
    frame = frames.in_cell(replace(frame, virial=virial))
    if stress is None:
        return frame
    stress = stress if stress.shape == (6,) else full_3x3_to_voigt_6_stress(stress)
    if frame.stress is not None and not np.allclose(stress, frame.stress, 1e-2, 1e-5, equal_nan=True):
        raise InputError(
            "its stress is not minus its virial over its volume, so one has another sign or unit"
        )
    return replace(frame, stress=stress)


def _result(given: dict[str, Any], name: str, shapes: list[tuple[int, ...]]) -> Any:
    keys = [key for key in given if re.fullmatch(f"((ref|dft)_)?{name}", key, re.IGNORECASE)]
    values = []
    for key in keys:
        try:
            value = np.asarray(given[key], float)
        except ValueError as error:
            raise InputError(f"its {key} is '{given[key]}', which is not a number") from error
        values.append(value.reshape(3, 3) if value.shape == (9,) else value)
        if values[-1].shape not in shapes:
            raise InputError(f"its {key} has the shape {value.shape}, in place of {shapes[-1]}")
    if any(v.shape != values[0].shape or not np.allclose(v, values[0], 0, 1e-6, True) for v in values[1:]):
        raise InputError(f"its {' and '.join(keys)} differ: keep only the one that is the label")
    return values[0] if values else None
