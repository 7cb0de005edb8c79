"""Extended XYZ files and ASE's trajectories, with the names that ASE, MACE, QUIP and GPUMD give results."""

import re
from dataclasses import replace
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes, spin
from deltaks.training.foreign.ase_files import numbered_frames
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.origins import Origins

NAMES = "energy", "free_energy", "forces?", "stress(es)?", "virials?"
ASE_UNITS = re.compile(r"(ev|(ev/)?(a|å|ang|angstrom)(\^?3|\*\*3)?)", re.IGNORECASE)
TOTAL_CHARGE = re.compile(
    r"((ref|dft)_)?((total|tot|net|formal|system|cell|mol|molecular)[-_ ]?)?"
    r"(charge|chrg|q)([-_]?(state|total|tot))?"
)
ATOM_CHARGES = re.compile(r"(.*[-_])?charges?|q")
MOMENTS = re.compile(r"((ref|dft)_)?(total_)?(magmoms?|magnetic_moments?|magneti[sz]ation)")
MULTIPLICITY = re.compile(r"((total_)?spin|(spin_)?mult(iplicity)?)")  # some write 2S as `spin`, some 2S + 1
MOST_CHARGE_SUM = 0.05  # partial charges are rounded, and integrated on a grid


def read_trajectory(path: Path, every: int) -> Run:
    """A file whose frames are all of one method."""
    run = read_frames(path, every)
    origins = [frame.origin for frame in run.usable]
    frames.check_one_method(origins, "split the file")
    named = next((origin.functional for origin in origins if origin.functional and origin.complete), None)
    return replace(run, target=named)


def read_frames(path: Path, every: int) -> Run:
    """Each frame has its own origin, and the run has no target."""
    steps, origins = [], Origins(path)
    for index, atoms in numbered_frames(path, every):
        try:
            if isinstance(atoms, InputError):
                raise atoms
            steps.append(replace(_frame(index, atoms), origin=origins.of(atoms)))
        except InputError as error:
            steps.append(Frame(index, refusal=str(error)))
    return Run(frames.unnamed_source("trajectory", steps), None, steps)


def _check_neutral(key: str, value: Any) -> None:
    name = key.lower()
    total = bool(TOTAL_CHARGE.fullmatch(name)) and np.size(value) == 1
    if not (total or (ATOM_CHARGES.fullmatch(name) and np.ndim(value) > 0)):
        return
    if value is None or (isinstance(value, str) and value.lower() in ("neutral", "none", "")):
        return
    try:
        charges = np.asarray(value, float).squeeze()
    except (ValueError, TypeError) as error:
        raise InputError(f"it may be charged: its {key} is not a number") from error
    if total and not abs(charges) <= frames.SMALLEST_CHARGE:
        raise InputError(f"{frames.CHARGED} ({key}={charges:g})")
    if charges.ndim <= 1 and abs(charges.sum()) > MOST_CHARGE_SUM:  # tensors, such as Born's, are no charges
        raise InputError(f"{frames.CHARGED} (its {key} add up to {charges.sum():.2g})")


def _check_value(key: str, value: Any) -> None:
    name = key.lower()
    if re.search(r"(^|[-_])units?$", name) and not ASE_UNITS.fullmatch(str(value)):
        raise InputError(f"it has {key}={value}, and only eV and Å are read")
    if name == "converged" and not value:
        raise InputError(frames.UNCONVERGED)
    if MOMENTS.fullmatch(name) and np.asarray(value).dtype.kind in "iuf":
        spin.check_moments(value)
    if MULTIPLICITY.fullmatch(name) and isinstance(value, Real) and value not in (0, 1):
        raise InputError(f"{frames.SPIN_POLARISED} ({key}={value})")
    _check_neutral(key, value)


def _frame(index: int, atoms: Atoms) -> Frame:
    # The calculator's own results, because `get_forces` would apply the constraints.
    given = {**atoms.info, **atoms.arrays, **(atoms.calc.results if atoms.calc else {})}
    sizes.check_atom_count(len(atoms))
    for key, value in chain(atoms.info.items(), atoms.arrays.items(), given.items()):
        _check_value(key, value)
    for key, value in (atoms.calc.parameters if atoms.calc else {}).items():
        _check_neutral(key, value)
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
        except (ValueError, TypeError) as error:
            raise InputError(f"its {key} is '{given[key]}', which is not a number") from error
        values.append(value.reshape(3, 3) if value.shape == (9,) else value)
        if values[-1].shape not in shapes:
            raise InputError(f"its {key} has the shape {value.shape}, in place of {shapes[-1]}")
    if any(v.shape != values[0].shape or not np.allclose(v, values[0], 0, 1e-6, True) for v in values[1:]):
        raise InputError(f"its {' and '.join(keys)} differ: keep only the one that is the label")
    return values[0] if values else None
