"""Structure files as candidates."""

import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deltaks.errors import InputError
from deltaks.screening.chemistry.connectivity import neighbours, octahedral_species
from deltaks.screening.chemistry.notation import Amounts, gather_organics
from deltaks.screening.chemistry.sites import Sites, assign

if TYPE_CHECKING:
    from ase import Atoms

MOST_ATOMS = 20_000
_FORMATS = {".cif": "cif", ".vasp": "vasp", ".poscar": "vasp", ".xyz": "extxyz", ".extxyz": "extxyz"}


def structure_format(path: Path) -> str | None:
    name = path.name.lower().removesuffix(".gz")
    suffix = Path(name).suffix
    named = ("poscar" in name or "contcar" in name) and suffix not in (".csv", ".tsv", ".xlsx")
    return _FORMATS.get(suffix, "vasp" if named else None)


def read_structures(path: Path) -> list[Atoms]:
    import ase.io
    from ase.io.formats import open_with_compression

    # Read whole: ASE seeks back for each frame, which restarts a gzip stream.
    with open_with_compression(str(path), "rb") as file:
        text = file.read().decode("utf-8-sig", errors="replace")
    try:
        frames = list(ase.io.read(io.StringIO(text, newline=None), ":", format=structure_format(path)))
    except Exception as error:  # ASE's parsers raise every kind, assertions included
        raise InputError(f"{path} cannot be read as a structure: {error or type(error).__name__}") from error
    if not frames:
        raise InputError(f"{path} holds no structure")
    return frames


def composition(atoms: Atoms) -> Amounts | InputError:
    """What the cell holds, shared sites included, or why it cannot be screened."""
    if not atoms.pbc.all() or atoms.cell.rank < 3:
        return InputError("the structure has no periodic cell")
    if not 0 < len(atoms) <= MOST_ATOMS:
        return InputError(f"a structure may have 1 to {MOST_ATOMS} atoms")
    if atoms.get_volume() < 2 * len(atoms) or len(neighbours(atoms, 0.5)[0]):
        return InputError("atoms of the structure overlap")
    amounts: Counter = Counter(atoms.get_chemical_symbols())
    if is_disordered(atoms):
        amounts = Counter()
        for kind in atoms.arrays["spacegroup_kinds"]:
            amounts.update(atoms.info["occupancy"][str(kind)])
    if {"C", "N"} <= amounts.keys() and "H" not in amounts:
        return InputError("the structure has C and N but no H: the organic cation's hydrogens are missing")
    try:
        return gather_organics({symbol: float(n) for symbol, n in amounts.items() if n > 0})
    except InputError as error:
        return error


def is_disordered(atoms: Atoms) -> bool:
    shares = (share for site in atoms.info.get("occupancy", {}).values() for share in site.values())
    return "spacegroup_kinds" in atoms.arrays and any(share < 0.999 for share in shares)


def structure_sites(structures: Sequence[Atoms | InputError]) -> tuple[list[str], Sites, np.ndarray]:
    """Formulas, sites, and whether each structure is a net of corner-sharing octahedra."""
    sites = assign([s if isinstance(s, InputError) else composition(s) for s in structures])
    formulas, perovskite = [""] * len(sites), np.zeros(len(sites), dtype=bool)
    for row, atoms in enumerate(structures):
        if isinstance(atoms, InputError):
            continue
        if not sites.valid[row]:
            formulas[row] = atoms.get_chemical_formula("metal")
            continue
        ions = sites.describe(row)
        double = len(ions["B"]) == 2 and all(abs(n - 0.5) < 1e-6 for n, _ in ions["B"].values())
        parts = [
            (s, n * (1 + double)) for site in ions.values() for s, (n, _) in site.items() if s != "vacancy"
        ]
        formulas[row] = "".join(
            ("(NH4)" if s == "NH4" else s) + f"{n:.4g}" * (abs(n - 1) > 1e-6) for s, n in parts
        )
        perovskite[row] = bool(octahedral_species(atoms, set(ions["X"])))
    return formulas, sites, perovskite
