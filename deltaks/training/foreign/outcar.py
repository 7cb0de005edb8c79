"""VASP's OUTCAR. dpdata reads each ionic step; the parameters and band energies are read here.

dpdata's `LabeledSystem` is not used, because it rotates the cell, and drops steps without saying which.
"""

import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from dpdata.formats.vasp.outcar import analyze_block, get_outcar_block, system_info
from monty.io import zopen

from deltaks.errors import InputError
from deltaks.training.foreign import frames, vasp
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import Frame, Run

STEP_END = re.compile(r"free  energy   TOTEN\s*=\s*\S+ eV")
SETTING = re.compile(r"^ *([A-Z_]+) *= *([^\s;]+)", re.MULTILINE)
BAND_TABLE = re.compile(r"band No\..*\n((?: *\d+ +\S+ +\S+ *\n)+)")
SWITCHES = {"T": True, "TRUE": True, "F": False, "FALSE": False}


def read_outcar(path: Path, every: int) -> Run:
    with zopen(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        lines = _next_step(file)
        header = "\n".join(lines)
        if not lines or not STEP_END.search(lines[-1]):
            raise InputError("it has no finished ionic step: it is truncated, or the run was killed")
        names, counts, kinds, _, _ = system_info(lines, type_idx_zero=True)
        symbols, parameters = [names[kind].split("/")[0] for kind in kinds], _parameters(header)
        valences = np.array(re.findall(r"; *ZVAL *= *(\S+)", header), float)
        occupied = vasp.occupied_bands(parameters, valences @ counts)
        listed = header.partition("k-points in reciprocal lattice and weights")[2].partition("\n")[2]
        kpoints = np.array(re.findall(r"-?\d+\.\d+", re.split(r"\n *\n", listed, maxsplit=1)[0]), float)
        steps, most_steps = [], int(parameters["NELM"])
        for index in count():
            if not lines or not STEP_END.search(lines[-1]):
                break
            if index % every == 0:
                steps.append(_frame(index, lines, symbols, most_steps, kpoints.reshape(-1, 4), occupied))
            lines = _next_step(file)
    notes = [] if any("General timing" in line for line in lines) else [frames.UNFINISHED]
    return vasp.run_of(parameters, re.findall(r"TITEL *=(.*)", header), steps, notes)


def _next_step(file: Any) -> list[str]:
    return [line.replace("\N{NO-BREAK SPACE}", " ") for line in get_outcar_block(file)]


def _parameters(header: str) -> dict[str, Any]:
    """The values that VASP used. They follow its echo of the INCAR, and so replace it."""
    parameters: dict[str, Any] = {"LDAU": "LDA+U is selected" in header}
    for name, text in SETTING.findall(header):
        value = SWITCHES.get(text.strip(".").upper(), text)
        if isinstance(value, str) and name != "GGA":
            with suppress(ValueError):
                value = float(text)
        if not (name == "METAGGA" and isinstance(value, bool) and parameters.get(name)):  # keep its name
            parameters[name] = value
    return parameters


def _frame(
    index: int, lines: list[str], symbols: list[str], most_steps: int, kpoints: np.ndarray, occupied: int
) -> Frame:
    # VASP fills a field with stars when a number overflows it, and lets a minus sign touch the field before.
    lines = [re.sub(r"\*{6,}", " nan ", line) if "******" in line else line for line in lines]
    lines = [re.sub(r"(?<=\d)-", " -", line) if "in kB" in line else line for line in lines]
    try:
        positions, cell, energy, forces, pressure, converged = analyze_block(lines, len(symbols), most_steps)
    except (ValueError, IndexError) as error:
        return Frame(index, refusal=f"its tables are damaged ({error})")
    text = "\n".join(lines)
    if not converged or "EDIFF was not reached" in text:
        return Frame(index, refusal=frames.UNCONVERGED)
    if not (positions and cell):
        return Frame(index, refusal="VASP printed no positions for it: import vasprun.xml")
    atoms = Atoms(symbols, positions, cell=cell[-3:], pbc=True)
    stress = None if pressure is None else frames.stress_of(pressure * frames.KBAR)
    entropy = float([0, *re.findall(r"EENTRO *= *(\S+)", text)][-1])
    return Frame(index, atoms, energy, np.array(forces), stress, _bands(text, kpoints, occupied), entropy)


def _bands(text: str, kpoints: np.ndarray, occupied: int) -> Bands | None:
    tables = BAND_TABLE.findall(text[max(text.rfind("E-fermi"), 0) :])[: len(kpoints)]
    if not tables:
        return None
    rows = np.array(" ".join(tables).split(), float).reshape(len(kpoints), -1, 3)
    return vasp.bands_of(kpoints[:, :3], kpoints[:, 3], rows[..., 1], rows[..., 2], occupied)
