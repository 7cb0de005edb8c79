"""The one reader of structure files, for every command."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from deltaks.errors import InputError, TruncatedError
from deltaks.io.text import COMPRESSED, read_bytes, read_text, with_plain_lines

if TYPE_CHECKING:
    from ase import Atoms

XyzFrame = tuple[int, list[str] | None]
MOST_BYTES, MOST_TRAJECTORY_BYTES, MOST_FRAMES = 30_000_000, 200_000_000, 100_000
ENDINGS = {
    ".cif": "cif", ".vasp": "vasp", ".poscar": "vasp", ".xyz": "extxyz", ".extxyz": "extxyz",
    ".stru": "abacus", ".pwi": "espresso-in",
}  # fmt: skip
NAMES = {"poscar": "vasp", "contcar": "vasp", r"^stru(?![a-z])": "abacus"}
CONTENTS = {rb"(?im)^\s*&system\b": "espresso-in", rb"LATTICE_CONSTANT": "abacus", rb"_cell.length_a": "cif"}
TABLES = ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers"


def structure_format(path: Path) -> str | None:
    """ASE's name for the format, or "abacus". None for a file that is no structure, such as a table."""
    name = (path.stem if path.suffix in COMPRESSED else path.name).lower()
    if (ending := Path(name).suffix) in ENDINGS or ending in TABLES:
        return ENDINGS.get(ending)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(100_000)
    found = [kind for pattern, kind in CONTENTS.items() if re.search(pattern, start)]
    found += [kind for pattern, kind in NAMES.items() if re.search(pattern, name) and ending != ".traj"]
    if found or ending in (".txt", ".dat", ".list"):
        return next(iter(found), None)
    from ase.io.formats import UnknownFileTypeError, filetype

    try:
        return filetype(str(path))
    except UnknownFileTypeError, OSError, EOFError:
        return None


def read_structures(path: Path, index: int | None = None) -> list[Atoms]:
    """Every frame, or the one at `index`. Sites may be shared: `check_structure` refuses those for an SCF."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size == 0 or (kind := structure_format(path)) is None:
        raise InputError(f"{path} is empty, or in no known format of a structure")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frames = _frames(path, kind)
            if not 0 < len(frames) <= MOST_FRAMES:
                raise InputError(
                    f"it holds {f'over {MOST_FRAMES:,} structures' if frames else 'no structure'}"
                )
            if index is not None and not -len(frames) <= index < len(frames):
                raise InputError(f"it holds {len(frames)} structures, so there is none at index {index}")
            return [
                read_xyz_frame(*frame) if isinstance(frame, tuple) else frame
                for frame in (frames if index is None else [frames[index]])
            ]
    except InputError as error:
        raise error if str(error).startswith(str(path)) else InputError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # each library's reader fails in its own way
        raise InputError(f"{path} cannot be read as {kind}: {error or type(error).__name__}") from error


def read_structure(path: Path, index: int | None = None) -> Atoms:
    if len(frames := read_structures(path, index)) > 1:
        raise InputError(
            f"{path} holds {len(frames)} structures: choose one with --index (0 is the first, -1 the last)"
        )
    return frames[0]


def _frames(path: Path, kind: str) -> Sequence[Atoms | XyzFrame]:
    """Those of an XYZ file, which may be a long trajectory, are left to be parsed if they are wanted."""
    import ase.io

    from deltaks.io import cif, inputs

    readers = {
        "cif": cif.read_cif,
        "vasp": _poscar,
        "abacus": inputs.read_stru,
        "espresso-in": inputs.read_espresso,
    }
    if kind not in (*readers, "extxyz"):
        if path.suffix in COMPRESSED:
            read_bytes(path, MOST_TRAJECTORY_BYTES)
        return list(ase.io.read(path, ":", kind, do_not_split_by_at_sign=True))
    text = with_plain_lines(read_text(path, MOST_TRAJECTORY_BYTES if kind == "extxyz" else MOST_BYTES))
    refuse_cut_number(path, text)
    return list(islice(xyz_frames(text), MOST_FRAMES + 1)) if kind == "extxyz" else readers[kind](text)


def refuse_cut_number(path: Path, text: str) -> None:
    """Cut inside its last number, a file still parses. The column before shows how long that should be."""
    if (end := re.search(r"\.(\d{5,})[ \t]+-?\d*\.?(\d*)\Z", text[-200:])) and len(end[2]) < len(end[1]) - 1:
        raise InputError(
            f"{path} stops inside a number, so it is truncated; if it is whole, end it with a line break"
        )


def _poscar(text: str) -> list[Atoms]:
    from ase.io.vasp import read_vasp

    lines = text.rstrip().split("\n")
    if len(lines) < 8:
        raise TruncatedError
    named = not lines[5].split()[0].isdecimal()  # VASP 4 has the symbols in its title, if anywhere
    row = 5 if named else 0
    lines[row] = re.sub(r"\b[A-Za-z]{1,2}(?![A-Za-z])", lambda symbol: symbol[0].capitalize(), lines[row])
    atoms = sum(map(int, re.findall(r"\d+", re.split("[!#]", lines[5 + named])[0])))
    needed = 7 + named + lines[6 + named].strip().lower().startswith("s") + atoms
    if len(lines) < needed or (len(lines) == needed and len(lines[-1].split()) < 3):
        raise TruncatedError
    return [read_vasp(io.StringIO("\n".join(lines) + "\n"))]


def xyz_frames(text: str) -> Iterator[XyzFrame]:
    """The first line's number and the lines of each frame; None if the text stops inside it.

    ASE alone would end the file at an empty line, and lose all frames for one bad one.
    """
    lines, start = text.rstrip().split("\n"), 0
    while start < len(lines):
        if not (line := lines[start].strip()) or line.startswith("#"):
            start += 1
            continue
        if not line.isdecimal():
            raise InputError(f"line {start + 1} should be a frame's number of atoms, and is '{line[:40]}'")
        stop = start + int(line) + 2
        short = stop == len(lines) and stop > start + 3 and len(lines[-1].split()) < len(lines[-2].split())
        yield start + 1, None if stop > len(lines) or short else lines[start:stop]
        start = stop


def read_xyz_frame(first: int, lines: list[str] | None) -> Atoms:
    from ase.io.extxyz import read_xyz

    if lines is None:
        raise TruncatedError
    try:
        return next(read_xyz(io.StringIO("\n".join(lines) + "\n"), 0))
    except (ValueError, KeyError, IndexError, OSError) as error:
        raise InputError(f"the frame from line {first} on cannot be read ({error})") from error
