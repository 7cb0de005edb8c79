"""Finds other codes' outputs among files and folders, and reads each with its own reader."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from deltaks.errors import InputError
from deltaks.training.foreign import abacus, ase_files, deepks, deepmd, outcar, trajectories, vasprun
from deltaks.training.foreign.frames import Run, cause_of, in_cell, vetted
from deltaks.training.foreign.functionals import spelled
from deltaks.training.labels import OWN_SOURCE

Reader = Callable[[Path, int], Run]
ZIPPED = r"(\.(gz|bz2|xz))?$"
KNOWN = (
    "an OUTCAR, a vasprun.xml, an .extxyz or .traj file, or the folder of an ABACUS run (INPUT and OUT.*), "
    "of deepks-kit (atom.npy) or of DeePMD (type.raw)"
)


@dataclass(frozen=True, eq=False)
class Choices:
    """What the user says about the files."""

    every: int = 1
    source: str | None = None
    target: str | None = None
    box: Sequence[float] | None = None  # in Å, for frames without a cell: 1 or 3 edges, or three vectors

    def __post_init__(self) -> None:
        if self.every < 1:
            raise InputError(f"every must be at least 1, not {self.every}")
        if any(name is not None and not name.strip() for name in (self.source, self.target)):
            raise InputError("the name of a source or target cannot be empty")
        if self.source and self.source.strip().lower().startswith(OWN_SOURCE):
            raise InputError(f"a source cannot start with '{OWN_SOURCE}', which marks our own labels")
        if self.box is not None and not (
            np.size(self.box) in (1, 3, 9) and np.isfinite(self.box).all() and np.linalg.det(self.cell)  # type: ignore[arg-type]
        ):
            raise InputError("a box is 1 edge, 3 edges or 3 independent vectors, in Å")

    @property
    def cell(self) -> np.ndarray | None:
        if self.box is None:
            return None
        return np.reshape(self.box, (3, 3)) if np.size(self.box) == 9 else np.eye(3) * self.box


def reader_of(path: Path) -> Reader | None:
    if path.is_dir():
        if (path / "INPUT").is_file() and any(path.glob("OUT.*")):
            return abacus.read_abacus
        if (path / "atom.npy").is_file():
            return deepks.read_deepks
        return deepmd.read_deepmd if (path / "type.raw").is_file() else None
    name = path.name.lower()
    if ase_files.XYZ.search(name) or name.endswith(".traj"):
        return trajectories.read_trajectory
    if re.search(r"vasprun.*\.xml" + ZIPPED, name):
        return vasprun.read_vasprun
    return outcar.read_outcar if "outcar" in name else None


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """Each run once. Where VASP left both of its files, vasprun.xml is taken: it has more digits."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        runs = [path] if reader_of(path) else []
        for parent, folders, files in os.walk(path) if not runs else ():
            entries = [Path(parent, name) for name in sorted(folders + files) if not name.startswith(".")]
            runs += [entry for entry in entries if reader_of(entry)]
            folders[:] = [entry.name for entry in entries if entry.is_dir() and not reader_of(entry)]
        if not runs:
            raise InputError(f"{path} {'holds nothing that is' if path.is_dir() else 'is not'} {KNOWN}")
        for run in runs:
            found.setdefault(run.resolve().with_name(re.sub(ZIPPED, "", run.resolve().name)), run)
    return [
        path
        for plain, path in found.items()
        if "OUTCAR" not in plain.name
        or plain.with_name(plain.name.replace("OUTCAR", "vasprun.xml")) not in found
    ]


def read_raw(path: Path, reader: Reader, every: int) -> Run:
    """Any failure becomes an `InputError` that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the readers name each frame that they lose
            run = reader(path, every)
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from error
    except Exception as error:  # each library's reader fails in its own way, out of memory too
        raise InputError(f"{path} cannot be read ({cause_of(error)})") from error
    if not run.frames:
        raise InputError(f"{path} holds no frame")
    return run


def read_run(path: Path, choices: Choices | None = None) -> Run:
    """One of `find_runs`' paths. Each frame is fit to be a label, or else has its refusal."""
    choices = choices or Choices()
    if not path.exists() or not (reader := reader_of(path)):
        raise InputError(f"{path} is not {KNOWN}")
    run = read_raw(path, reader, choices.every)
    target = _target(path, run, choices.target and spelled(choices.target))
    frames = [in_cell(frame, choices.cell) for frame in run.frames]
    if any(not frame.refusal and frame.atoms.cell.rank == 0 for frame in frames):
        raise InputError(f"{path} has no cell: give the one that it was computed in with --box, in Å")
    source = (choices.source or run.source).strip()
    return replace(run, source=source, target=target, frames=[vetted(frame) for frame in frames])


def _target(path: Path, run: Run, given: str | None) -> str | None:
    found = run.target and spelled(run.target)
    if not (found or given) and run.usable:
        raise InputError(
            f"{path} does not say which functional made it: name it with --target, such as HSE06"
        )
    if found and given and found != given:
        raise InputError(f"{path} was computed with {found}, and the target is {given}")
    for partly in {frame.origin.functional for frame in run.usable if not frame.origin.complete}:
        if given and given.partition("+")[0] != partly:
            raise InputError(f"{path} was computed with {partly}, and the target is {given}")
    return found or given
