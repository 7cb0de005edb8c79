"""Labels, and the ASE database that stores them. docs/training.md describes the format."""

import hashlib
import json
import sqlite3
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from deltaks.errors import DeltaKSError, InputError
from deltaks.io.database import check_writable, connect

FORMAT = 3
OWN_SOURCE = "deltaks"


@dataclass(frozen=True, eq=False)
class Result:
    """What one method gives for a structure, in ASE's units. What another code did not give is NaN."""

    energy: float
    forces: np.ndarray
    stress: np.ndarray
    gap: float  # the fundamental one
    bands: np.ndarray  # (the label's `band_kpoints`, band)


@dataclass(frozen=True)
class Provenance:
    """The settings that both of a label's results were computed with."""

    basis: Any
    pseudo: Any
    fingerprints: dict[str, str]
    cutoff: float
    version: str
    source: str = OWN_SOURCE  # labels of one source share their zero of energy for each element
    target: str = "HSE06"  # the functional of the label's first result
    corrections: int = 0  # the edition of the fixed corrections in our own results; 0 for none

    @property
    def imported(self) -> bool:
        return not self.source.startswith(OWN_SOURCE)


@dataclass(frozen=True, eq=False)
class Label:
    key: str  # names the structure and the settings asked for
    atoms: Atoms
    provenance: Provenance
    kpoints: np.ndarray  # the SCF's whole mesh
    band_kpoints: np.ndarray  # first `mesh_points` of a coarse mesh, then the band edges and points near them
    mesh_points: int
    occupied: int
    hse06: Result
    pbe: Result

    @property
    def has_edges(self) -> np.ndarray:
        """For each of `band_kpoints`, whether the levels on both sides of the gap are known."""
        return np.isfinite(self.hse06.bands[:, self.occupied - 1 : self.occupied + 1]).all(1)

    def __str__(self) -> str:
        return f"label {self.key} ({self.atoms.get_chemical_formula('metal')})"


def label_key(atoms: Atoms, settings: Any) -> str:
    numbers = np.concatenate([atoms.numbers, atoms.cell[:].ravel(), atoms.positions.ravel()]).round(6) + 0.0
    text = json.dumps([numbers.tolist(), settings], sort_keys=True, default=lambda array: array.tolist())
    return "k" + hashlib.sha256(text.encode()).hexdigest()[:16]  # ASE refuses strings that look like numbers


class LabelStore:
    """Each label is one SQLite transaction, so several processes may write, and a kill loses none."""

    def __init__(self, path: Path, must_exist: bool = False) -> None:
        self.path, self.database = path, connect(path, must_exist)

    def __contains__(self, key: str) -> bool:
        return bool(self.database.count(key=key))

    def check_writable(self) -> None:
        check_writable(self.database, self.path, "label_format")

    def add(self, label: Label) -> None:
        """If the database cannot take it, the label is kept in another, which the error names."""
        try:
            self._write(label)
        except (sqlite3.Error, OSError) as error:
            kept = _rescue(label, self.path.name)
            advice = (
                f"It is kept in {kept}: `ase db {kept} --insert-into {self.path}` adds it"
                if kept
                else "No other disk had room"
            )
            raise DeltaKSError(f"{self.path} cannot take {label}: {error}. {advice}") from error

    def _write(self, label: Label) -> None:
        atoms, hse06 = label.atoms.copy(), label.hse06
        known = {name: getattr(hse06, name) for name in ("energy", "forces", "stress")}
        atoms.calc = SinglePointCalculator(atoms, **{k: v for k, v in known.items() if np.isfinite(v).all()})
        data = {
            "provenance": asdict(label.provenance),
            "kpoints": label.kpoints,
            "band_kpoints": label.band_kpoints,
            "mesh_points": label.mesh_points,
            "occupied": label.occupied,
        }
        for name, result in ("hse06", hse06), ("pbe", label.pbe):
            data[name] = asdict(result) | {"bands": result.bands.astype(np.float32)}
        family = "phase " + str(label.atoms.info.get("family", "given"))
        searchable = {"key": label.key, "label_format": FORMAT, "family": family}
        searchable |= {"gap": hse06.gap} if np.isfinite(hse06.gap) else {}
        self.database.write(atoms, searchable, data)

    def read(self) -> list[Label]:
        labels = {}
        for row in self.database.select():
            if "label_format" not in row:
                raise InputError(f"{self.path}: row {row.id} was not written by `deltaks label`")
            if row.label_format > FORMAT:
                raise InputError(f"{self.path} has label format {row.label_format}: it needs a newer deltaks")
            data, atoms = row.data, Atoms(row.numbers, row.positions, cell=row.cell, pbc=True)
            atoms.info["family"] = row.family.removeprefix("phase ")
            hse06, pbe = (
                Result(**data[m] | {"bands": data[m]["bands"].astype(float)}) for m in ("hse06", "pbe")
            )
            if row.label_format == 1:  # its exchange lost 1 meV an atom on the coarse meshes
                data["provenance"]["source"] = f"{OWN_SOURCE} 0.1"
            labels[row.key] = Label(
                row.key, atoms, Provenance(**data["provenance"]), data["kpoints"], data["band_kpoints"],
                data["mesh_points"], data["occupied"], hse06, pbe,
            )  # fmt: skip
        return list(labels.values())


def _rescue(label: Label, name: str) -> Path | None:
    """A new database with the label, on the first disk that has room."""
    for parent in None, Path.home(), Path.cwd():
        with suppress(sqlite3.Error, OSError, InputError):
            path = Path(mkdtemp(prefix="deltaks-rescued-", dir=parent), name)
            LabelStore(path)._write(label)
            return path
    return None


def read_labels(paths: list[Path]) -> list[Label]:
    """The labels of several databases, each once."""
    labels = {label.key: label for path in paths for label in LabelStore(path, must_exist=True).read()}
    if not labels:
        raise InputError(f"there is no label in {', '.join(map(str, paths))}")
    return list(labels.values())
