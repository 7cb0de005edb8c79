"""Reads structure files, and refuses structures that would give a meaningless number."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.formula import Formula
from ase.geometry import minkowski_reduce
from ase.io.formats import UnknownFileTypeError, filetype, ioformats, open_with_compression
from ase.neighborlist import primitive_neighbor_list

from deltaks.errors import InputError
from deltaks.limits import MOST_ATOMS

TEXT_FORMATS = "cif", "vasp", "extxyz"  # the ones that people edit by hand
# Older files write symbols in capitals, and ASE would read PB as phosphorus.
CAPITALS = re.compile(r"\b(CS|RB|NA|PB|SN|GE|AG|IN|SB|BI|CL|BR)(?![A-Za-z])")
ROUNDED_CHARGE = 0.05  # a net charge below this comes of rounding partial charges
OVERLAP = 0.55  # atoms closer than this share of their covalent radii overlap


def check_structure(atoms: Atoms) -> None:
    if not 0 < len(atoms) <= MOST_ATOMS:
        raise InputError(f"the structure has {len(atoms)} atoms, and must have from 1 to {MOST_ATOMS}")
    if not (np.isfinite(atoms.positions).all() and np.isfinite(atoms.cell[:]).all()):
        raise InputError("the structure has a position or lattice vector that is not a number")
    if atoms.cell.rank < 3 or atoms.cell.volume < 1e-6:
        raise InputError("the structure has no cell: three independent lattice vectors are needed")
    if not atoms.pbc.all():
        raise InputError("the structure is not periodic in all three directions: set pbc=True")
    if (atoms.numbers == 0).any():
        raise InputError("the structure has a dummy atom (X)")
    _check_occupancies(atoms)
    _check_distances(atoms)
    if atoms.get_initial_magnetic_moments().any():
        raise InputError("the structure has magnetic moments, and only closed shells are supported")
    if abs(charge := atoms.get_initial_charges().sum()) > ROUNDED_CHARGE:
        raise InputError(
            f"the atoms' initial charges add up to {charge:+.3g}, and only neutral cells are supported"
        )
    if {"C", "N"} <= (symbols := set(atoms.symbols)) and "H" not in symbols and symbols & {"Cl", "Br", "I"}:
        raise InputError("this halide has C and N but no H: add the organic cation's missing hydrogens")


def _shares(site: dict[str, Any]) -> dict[str, float]:
    return {
        symbol: 1.0 if isinstance(share, str) else share for symbol, share in site.items()
    }  # CIF's ? and .


def partial_sites(atoms: Atoms) -> dict[int, dict[str, float]]:
    """The occupancies of each atom's site, where it is shared or not full."""
    kinds, sites = atoms.arrays.get("spacegroup_kinds", atoms.get_tags()), {}
    if listed := atoms.info.get("occupancy"):
        sites = {i: _shares(listed[str(kind)]) for i, kind in enumerate(kinds) if str(kind) in listed}
    elif "occupancy" in atoms.arrays:
        sites = {i: {atoms.symbols[i]: share} for i, share in enumerate(atoms.arrays["occupancy"])}
    return {i: site for i, site in sites.items() if _is_partial(site)}


def _is_partial(site: dict[str, float]) -> bool:
    return len(site) > 1 or any(abs(share - 1) > 1e-3 for share in site.values())


def _check_occupancies(atoms: Atoms) -> None:
    # Some formats keep the table of occupancies and lose which atom each row belongs to.
    listed = map(_shares, atoms.info.get("occupancy", {}).values())
    for site in filter(_is_partial, [*listed, *partial_sites(atoms).values()]):
        shares = ", ".join(f"{symbol} {share}" for symbol, share in site.items())
        raise InputError(f"a site has partial occupancies ({shares}): `deltaks build` makes ordered cells")


def _check_distances(atoms: Atoms) -> None:
    radii, lattice = OVERLAP * covalent_radii[atoms.numbers], minkowski_reduce(atoms.cell[:])[0]
    if (shortest := np.linalg.norm(lattice, axis=1).min()) < 2 * radii.max():
        raise InputError(f"atoms overlap their own images: the cell is only {shortest:.2f} Å across")
    first, second, distance = primitive_neighbor_list("ijd", atoms.pbc, lattice, atoms.positions, radii)
    if len(distance):
        i, j = first[distance.argmin()], second[distance.argmin()]
        raise InputError(
            f"atoms {i + 1} ({atoms.symbols[i]}) and {j + 1} ({atoms.symbols[j]}) overlap: "
            f"they are {distance.min():.2f} Å apart"
        )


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
        _check_occupancies(atoms)
        raise InputError(
            f"{path} states the formula {stated} but lists {atoms.get_chemical_formula()}: "
            "it is truncated, or atoms such as hydrogens are missing"
        )
