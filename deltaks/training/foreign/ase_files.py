"""The frames of extended XYZ files, ASE trajectories and ASE databases. A damaged one costs no other."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from ase import Atoms
from ase.io import ulm
from ase.io.trajectory import TrajectoryReader

from deltaks.errors import InputError
from deltaks.io.database import connect
from deltaks.io.structures import read_structures, read_xyz_frame, refuse_cut_number, xyz_frames
from deltaks.training.foreign import frames, sizes

XYZ = re.compile(r"\.(ext)?xyz(\.(gz|bz2|xz))?$", re.IGNORECASE)
MOST_FRAME_TEXT = 10 * sizes.MB
Numbered = Iterator[tuple[int, Atoms | InputError]]


def numbered_frames(path: Path, every: int) -> Numbered:
    if path.stat().st_size == 0:
        raise InputError("it is empty")
    if XYZ.search(path.name):
        return _xyz(path, every)
    if path.suffix.lower() == ".traj":
        return _trajectory(path, every)
    if path.suffix == ".db":
        return _database(path, every)
    return iter(list(enumerate(read_structures(path)))[::every])


def _xyz(path: Path, every: int) -> Numbered:
    text = sizes.whole_text(path)
    refuse_cut_number(path, text)
    sizes.check_line_count(text := text.rstrip())
    wanted = []
    for index, (first, lines) in enumerate(xyz_frames(text)):
        if index % every == 0 or lines is None:
            sizes.taken(index + 1, every)
            wanted.append((index, first, lines))
    for index, first, lines in wanted:
        if lines is None:
            if any(line.strip().isdecimal() for line in text.split("\n")[first + 1 :]):
                raise InputError(f"the frame at line {first} lists fewer atoms than it says")
            yield index, InputError(frames.TRUNCATED)
        else:
            yield index, _parsed(first, lines)


def _parsed(first: int, lines: list[str]) -> Atoms | InputError:
    try:
        sizes.check_atom_count(len(lines) - 2)
        if sum(map(len, lines)) > MOST_FRAME_TEXT:
            raise InputError(f"it fills over {MOST_FRAME_TEXT // sizes.MB} MB, the limit for one frame")
        return read_xyz_frame(first, lines)
    except InputError as error:
        return InputError(textwrap.shorten(str(error)[:1000], 300, placeholder="…"))
    except Exception as error:  # ASE's reader fails in many ways
        return InputError(f"it cannot be read from line {first} on ({frames.cause_of(error)})")


def _trajectory(path: Path, every: int) -> Numbered:
    cut = _stops_short(path)
    try:
        reader = TrajectoryReader(path)
    except Exception as error:  # ASE's reader fails in many ways
        raise InputError("it is truncated" if cut else f"it is damaged ({frames.cause_of(error)})") from error
    with reader:
        for index in sizes.taken(len(reader), every):
            try:
                yield index, reader[index]
            except Exception as error:
                cause = frames.TRUNCATED if cut else f"it is damaged ({frames.cause_of(error)})"
                yield index, InputError(cause)


def _stops_short(path: Path) -> bool:
    """Whether a trajectory ends before its table of frames does, or the last frame in that table."""
    with path.open("rb") as file:
        try:
            offsets = ulm.read_header(file)[-1]
            if len(offsets) == 0:
                return False
            file.seek(offsets[-1])
            (length,) = ulm.readints(file, 1)
        except ulm.InvalidULMFileError as error:
            raise InputError("it is not a trajectory of ASE's") from error
        except ValueError as error:  # NumPy's, for fewer bytes than it was to read, unless the tag is damaged
            return not isinstance(error, UnicodeError)
        return bool(file.tell() + length > path.stat().st_size)


def _database(path: Path, every: int) -> Numbered:
    database = connect(path, must_exist=True)
    indices = sizes.taken(database.count(), every)
    for index, row in enumerate(database.select(include_data=False)):
        if index in indices:
            atoms = row.toatoms()
            atoms.info |= row.key_value_pairs
            if atoms.calc:  # ASE leaves the parameters behind
                atoms.calc.parameters.update(row.get("calculator_parameters") or {})
            yield index, atoms
