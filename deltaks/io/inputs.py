"""The structures in the input files of ABACUS and of Quantum ESPRESSO's pw.x."""

import io
import re
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian
from ase.data import atomic_numbers
from ase.units import Bohr

from deltaks.errors import InputError, TruncatedError

STRU_BLOCKS = (
    "ATOMIC_SPECIES", "NUMERICAL_ORBITAL", "NUMERICAL_DESCRIPTOR", "ABFS_ORBITAL", "LATTICE_CONSTANT",
    "LATTICE_VECTORS", "LATTICE_PARAMETERS", "ATOMIC_POSITIONS",
)  # fmt: skip


def _element(label: str) -> str:
    """A species may be called I1 or Pb_a."""
    letters = re.split("[^A-Za-z]", label)[0].capitalize()
    if letters not in atomic_numbers:
        raise InputError(f"the species '{label}' names no element")
    return letters


def read_stru(text: str) -> list[Atoms]:
    blocks: dict[str, list[list[str]]] = {}
    rows: list[list[str]] = []
    for line in text.split("\n"):
        if (words := re.split("#|//", line)[0].split()) and words[0].upper() in STRU_BLOCKS:
            rows = blocks[words[0].upper()] = []
        elif words:
            rows.append(words)
    if "ATOMIC_POSITIONS" in blocks and "LATTICE_VECTORS" not in blocks:
        raise InputError("it has no LATTICE_VECTORS: a lattice that INPUT names with latname is not read")
    if missing := [name for name in ("LATTICE_CONSTANT", "ATOMIC_POSITIONS") if name not in blocks]:
        raise InputError(f"it has no {missing[0]}")
    try:
        constant = float(blocks["LATTICE_CONSTANT"][0][0]) * Bohr
        cell = constant * np.array([row[:3] for row in blocks["LATTICE_VECTORS"]], float).reshape(3, 3)
        return [
            _stru_atoms(blocks["ATOMIC_POSITIONS"], cell, constant, len(blocks.get("ATOMIC_SPECIES", [])))
        ]
    except (IndexError, StopIteration) as error:
        raise TruncatedError from error


def _stru_atoms(rows: list[list[str]], cell: np.ndarray, constant: float, species: int) -> Atoms:
    lines = iter(rows)
    kind = re.sub("_center.*", "", next(lines)[0].lower())  # centring only moves all atoms together
    units: dict[str, Any] = {
        "direct": cell,
        "cartesian": constant,
        "cartesian_au": Bohr,
        "cartesian_angstrom": 1.0,
    }
    if kind not in units:
        raise InputError(f"its coordinates are '{kind}', and only Direct and Cartesian ones are read")
    symbols, places, moments, fixed = [], [], [], []
    for label, *_ in lines:
        shared_moment, species = float(next(lines)[0]), species - 1
        for _ in range(int(next(lines)[0])):
            words = next(lines)
            symbols.append(_element(label))
            places.append([float(words[axis]) for axis in range(3)])
            rest = " ".join(words[3:])
            moves = re.search(r"(?:^|\bm )([01]) ([01]) ([01])\b", rest)
            fixed.append([flag == "0" for flag in moves.groups()] if moves else [False] * 3)
            moment = re.search(r"\bmag(?:mom)?((?: [-+.\d]\S*)+)", rest)
            own = np.array(moment[1].split() if moment else [shared_moment], float)
            moments.append(own[0] if len(own) == 1 else np.linalg.norm(own))
    if species > 0:
        raise TruncatedError
    atoms = Atoms(symbols, np.dot(places, units[kind]), cell=cell, pbc=True, magmoms=moments)
    held = np.array(fixed)
    partly = [FixCartesian(index, held[index]) for index in np.flatnonzero(held.any(1) & ~held.all(1))]
    atoms.constraints = [FixAtoms(mask=held.all(1)), *partly] if held.all(1).any() else partly
    return atoms


def read_espresso(text: str) -> list[Atoms]:
    """ASE reads only ibrav = 0, so qe-tools gives any other lattice as its three vectors first."""
    from ase.io.espresso import read_espresso_in, read_fortran_namelist
    from qe_tools.parsers import PwInputFile

    namelists, cards = read_fortran_namelist(io.StringIO(text))
    system = dict(namelists.get("system", {}))
    if "space_group" in system:
        raise InputError("it gives a space_group and its asymmetric unit: list all the atoms")
    unit = system["celldm(1)"] * Bohr if "celldm(1)" in system else system.get("a")
    if system.get("ibrav"):
        lattice = {
            key: value for key, value in system.items() if re.fullmatch(r"ibrav|celldm.*|[abc]|cos..", key)
        }
        bare = "".join(f" {key} = {value!r}\n" for key, value in lattice.items())
        bare = f"&control\n/\n&system\n{bare} nat = 1\n/\nATOMIC_SPECIES\nH 1 H.upf\n"
        bare += "ATOMIC_POSITIONS crystal\nH 0 0 0\nK_POINTS gamma\n"
        vectors = np.array(PwInputFile(bare).structure["cell"]) / unit
        cards = ["CELL_PARAMETERS alat", *(" ".join(map(repr, row)) for row in vectors.tolist()), *cards]
    kept = {key: value for key, value in system.items() if re.match("nat|ntyp|starting_magnetization", key)}
    kept |= {"ibrav": 0} | ({"celldm(1)": unit / Bohr} if unit else {})
    plain = "&system\n" + "".join(f" {key} = {value}\n" for key, value in kept.items()) + "/\n"
    atoms = read_espresso_in(io.StringIO(plain + "\n".join(cards) + "\n"))
    if charge := system.get("tot_charge"):
        atoms.set_initial_charges(np.full(len(atoms), charge / len(atoms)))
    return [atoms]
