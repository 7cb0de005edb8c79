"""Writes trajectories and labels through dpdata, for training interatomic potentials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import dpdata
import numpy as np
from ase.data import chemical_symbols
from ase.stress import voigt_6_to_full_3x3_stress
from dpdata.format import Format

from deltaks.errors import InputError
from deltaks.training.foreign.frames import Frame, Origin, Run, check_one_method, masked
from deltaks.training.foreign.functionals import spelled
from deltaks.training.foreign.reading import read_raw, reader_of
from deltaks.training.foreign.trajectories import read_frames, read_trajectory
from deltaks.training.labels import OWN_SOURCE, Label, LabelStore, read_labels

# Those of dpdata's formats that it writes to disk with energies and forces, and for several compositions.
FORMATS = (
    "deepmd/npy", "deepmd/raw", "deepmd/hdf5", "deepmd/npy/mixed", "deepmd/hdf5/mixed", "deepmd/lmdb",
    "extxyz", "mace/xyz", "nequip/xyz", "gpumd/xyz", "quip/gap/xyz", "n2p2",
)  # fmt: skip
UNSTATED = "a file that does not name its method"


@dataclass(frozen=True)
class Exported:
    frames: int
    systems: list[str]
    masked: list[str]
    refused: list[str]


def export(
    paths: Sequence[Path],
    output: Path,
    format: str = "deepmd/npy",
    every: int = 1,
    overwrite: bool = False,
    mix_sources: bool = False,
) -> Exported:
    """Nothing at `output` changes unless the whole of the new output has been written."""
    if (format := format.lower()) not in FORMATS:
        raise InputError(f"unknown format '{format}': choose from {', '.join(FORMATS)}")
    _check_output(output, paths, overwrite)
    runs = [(path, _read(path, every)) for path in {p.resolve(): p for p in paths}.values()]
    origins = {frame.origin for _, run in runs for frame in run.usable}
    check_one_method(origins, "export each by itself")
    if not mix_sources:
        _check_zeros(origins)
    refused = [f"{path}, {cause}" for path, run in runs for cause in run.refusals()]
    frames = [frame for _, run in runs for frame in run.usable]
    if not frames:
        raise InputError(f"there is no frame to export: {refused[0]}")
    systems = _systems(frames)
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output.parent, prefix=".deltaks-") as scratch:
        _write(systems, format, new := Path(scratch, "new"))
        if output.is_dir() or (output.exists() and new.is_dir()):
            output.rename(Path(scratch, "old"))
        new.replace(output)
    return Exported(
        len(frames), list(systems), [f"{p}, {why}" for p, run in runs for why in run.masks()], refused
    )


def _check_output(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    if (
        any(path.resolve().is_relative_to(output.resolve()) for path in inputs)
        or output.resolve() == Path.cwd()
    ):
        raise InputError(f"{output} is or holds an input, or is the working folder: choose another output")
    entries = list(output.iterdir()) if output.is_dir() else []
    if (entries or output.is_file()) and not overwrite:
        raise InputError(f"{output} exists: choose another output, or pass --overwrite")
    for entry in entries:
        if not ((entry / "type.raw").is_file() or entry.suffix == ".mdb"):
            raise InputError(f"{output} holds {entry.name}, which no export wrote, so it is not replaced")


def _read(path: Path, every: int) -> Run:
    """Each frame has its origin. That of our own trajectories has no source."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    reader = reader_of(path)
    if path.suffix == ".db" and LabelStore(path, must_exist=True).database.count("label_format"):
        labels = list(enumerate(read_labels([path])))[::every]
        run = Run("", None, [_frame_of(index, label) for index, label in labels])
    elif reader in (None, read_trajectory):
        run = read_raw(path, read_frames, every)
    else:
        run = read_raw(path, reader, every)  # type: ignore[arg-type]
        origin = Origin(run.target, source=run.source)
        run = replace(run, frames=[replace(frame, origin=origin, bands=None) for frame in run.frames])
    return replace(run, frames=[_complete(frame) for frame in run.frames])


def _frame_of(index: int, label: Label) -> Frame:
    result, made = label.hse06, label.provenance
    stress = None if np.isnan(result.stress).all() else result.stress
    corrections = None if made.imported else made.corrections  # another code's result has none of ours
    origin = Origin(spelled(made.target), corrections=corrections, source=made.source)
    return Frame(index, label.atoms, result.energy, result.forces, stress, origin=origin)


def _complete(frame: Frame) -> Frame:
    frame = masked(replace(frame, masked=()))
    lacking = [name for name in ("energy", "forces") if name not in frame.quantities]
    if lacking and not frame.refusal:
        return Frame(frame.index, refusal=f"it has no {' or '.join(lacking)}")
    if frame.atoms.pbc.any() and not frame.atoms.pbc.all():
        return Frame(frame.index, refusal="it is periodic in only some directions, which dpdata cannot store")
    return frame


def _check_zeros(origins: set[Origin]) -> None:
    # A trajectory that names its method and no code is taken to be ours, and so goes with our own labels.
    ours = min((o.source for o in origins if o.source.startswith(OWN_SOURCE)), default=OWN_SOURCE)
    names = {origin.source or (ours if origin.functional else UNSTATED) for origin in origins}
    if len(sources := sorted(names)) > 1:
        raise InputError(
            f"the frames come from {len(sources)} sources ('{sources[0]}', '{sources[1]}'), whose methods "
            "or zeros of energy may differ: export each by itself, or pass --mix-sources"
        )


def _systems(frames: list[Frame]) -> dict[str, dpdata.LabeledSystem]:
    """One for each composition, all with one type map. In a system, every frame has a virial or none has."""
    elements, groups = np.unique(np.concatenate([frame.atoms.numbers for frame in frames])), defaultdict(list)
    some_stress = any(frame.stress is not None for frame in frames)
    for frame in frames:
        name = frame.atoms.get_chemical_formula("metal")
        if some_stress and frame.stress is None:
            name += "-no-stress"
        if not frame.atoms.pbc.any():
            name += "-nopbc"
        groups[name].append(frame)
    return {name: _system(group, elements) for name, group in groups.items()}


def _system(frames: list[Frame], elements: np.ndarray) -> dpdata.LabeledSystem:
    # A system has one order of atoms: that of its first frame.
    first = frames[0].atoms
    ranks, kinds = (
        np.argsort(np.argsort(first.numbers, stable=True)),
        np.searchsorted(elements, first.numbers),
    )
    orders = np.array([np.argsort(frame.atoms.numbers, stable=True)[ranks] for frame in frames])[..., None]
    data = {
        "atom_names": [chemical_symbols[number] for number in elements],
        "atom_numbs": np.bincount(kinds, minlength=len(elements)).tolist(),
        "atom_types": kinds,
        "orig": np.zeros(3),
        "nopbc": not first.pbc.any(),
        "cells": np.array([frame.atoms.cell[:] for frame in frames]),
        "coords": np.take_along_axis(np.array([frame.atoms.positions for frame in frames]), orders, 1),
        "energies": np.array([frame.energy for frame in frames]),
        "forces": np.take_along_axis(np.array([frame.forces for frame in frames]), orders, 1),
    }
    if frames[0].stress is not None:
        data["virials"] = np.array(
            [-f.atoms.cell.volume * voigt_6_to_full_3x3_stress(f.stress) for f in frames]
        )
    return dpdata.LabeledSystem(data=data)


def _write(systems: dict[str, dpdata.LabeledSystem], format: str, path: Path) -> None:
    if format == "n2p2":  # dpdata writes one system to a file, and the format lets them follow each other
        with path.open("w") as file:
            for system in systems.values():
                system.to(format, str(part := path.with_name("part")))
                file.write(part.read_text() + "\n")
    elif format.endswith(("/mixed", "/lmdb")):
        if len({(system.has_virial(), system.nopbc) for system in systems.values()}) > 1:
            raise InputError(f"only some frames have a stress or a cell, which {format} cannot store")
        dpdata.MultiSystems(*systems.values()).to(format, str(path), prec=np.float64, comp_prec=np.float64)
    else:
        places = Format.get_formats()[format]().to_multi_systems(list(systems), str(path))
        for place, system in zip(places, systems.values(), strict=True):
            system.to(format, place, prec=np.float64, comp_prec=np.float64)
