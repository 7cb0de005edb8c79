"""Reads structure files, and refuses structures that would give a meaningless number."""

import io
import re
import warnings
from pathlib import Path

import ase.io
from ase import Atoms
from ase.formula import Formula
from ase.io.formats import UnknownFileTypeError, filetype, ioformats, open_with_compression

from deltaks.crystals.checks import check_occupancies, partial_sites
from deltaks.errors import InputError

TEXT_FORMATS = "cif", "vasp", "extxyz"  # the ones that people edit by hand
# Older files write symbols in capitals, and ASE would read PB as phosphorus.
CAPITALS = re.compile(r"\b(CS|RB|NA|PB|SN|GE|AG|IN|SB|BI|CL|BR)(?![A-Za-z])")


def _text(path: Path, as_bytes: bool) -> io.StringIO | io.BytesIO:
    with open_with_compression(str(path), "rb") as file:
        text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace").read()
    # Cut inside its last number, a file still parses. The column before shows how long that number should be.
    if (end := re.search(r"\.(\d{5,})[ \t]+-?\d*\.?(\d*)\Z", text[-200:])) and len(end[2]) < len(end[1]) - 1:
        raise InputError(
            f"{path} stops inside a number, so it is truncated; if it is whole, end it with a line break"
        )
    text = CAPITALS.sub(lambda symbol: symbol[0].capitalize(), text)
    return io.BytesIO(text.encode()) if as_bytes else io.StringIO(text)


def read_structures(path: Path, shared_sites: bool = False) -> list[Atoms]:
    """The frames of any file that ASE reads. With `shared_sites`, the caller deals with occupancies."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        kind = "vasp" if path.name.upper() in ("POSCAR", "CONTCAR") else filetype(str(path))
        source = _text(path, ioformats[kind].isbinary) if kind in TEXT_FORMATS else path
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # ASE only warns when it drops a cut-off row, or merges atoms that share a site.
            warnings.filterwarnings("error", ".*(Wrong number|are equivalent|Badly formed)")
            extra = {"store_tags": True} if kind == "cif" else {}
            frames = ase.io.read(source, ":", kind, do_not_split_by_at_sign=True, **extra)
    except InputError:
        raise
    except UnknownFileTypeError as error:
        raise InputError(f"{path} is empty, or of no format that ASE knows by its name ({error})") from error
    except Exception as error:  # each of ASE's readers fails in its own way
        cause = f"{type(error).__name__}: {error}" if str(error) else "it ends too soon"
        raise InputError(f"{path} cannot be read as a structure; is it truncated? ({cause})") from error
    if not frames:
        raise InputError(f"{path} holds no structure; is it truncated?")
    for atoms in frames:
        if not (shared_sites and partial_sites(atoms)):
            _check_formula(path, atoms)
    return list(frames)


def read_structure(path: Path, index: int | None = None, shared_sites: bool = False) -> Atoms:
    frames = read_structures(path, shared_sites)
    if index is None and len(frames) > 1:
        raise InputError(
            f"{path} holds {len(frames)} structures: choose one with --index (0 is the first, -1 the last)"
        )
    if not -len(frames) <= (index or 0) < len(frames):
        raise InputError(f"{path} holds {len(frames)} structures, so there is none at index {index}")
    return frames[index or 0]


def _check_formula(path: Path, atoms: Atoms) -> None:
    """A CIF cut between two atoms still reads; the formula in its header tells."""
    stated = str(atoms.info.get("_chemical_formula_sum", ""))
    try:
        formula = Formula(stated.replace(" ", "").replace("D", "H") if "Dy" not in stated else stated)
    except ValueError:  # fractions or free text, which say nothing of an ordered cell
        return
    if len(formula) and formula.reduce()[0].count() != atoms.symbols.formula.reduce()[0].count():
        check_occupancies(atoms)
        raise InputError(
            f"{path} states the formula {stated} but lists {atoms.get_chemical_formula()}: "
            "it is truncated, or atoms such as hydrogens are missing"
        )
