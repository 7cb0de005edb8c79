"""VASP's vasprun.xml, through pymatgen."""

import re
import warnings
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from monty.io import zopen
from pymatgen.io.vasp import Vasprun

from deltaks.errors import InputError
from deltaks.training.foreign import frames, vasp
from deltaks.training.foreign.frames import Frame, Run

# A row of the table of species: count, element, mass, valence.
SPECIES = re.compile(r"<rc><c> *(\d+)</c><c>[^<]*</c><c>[^<]*</c><c> *([\d.]+)</c>")


def read_vasprun(path: Path, every: int) -> Run:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = Vasprun(path, parse_dos=False, parse_potcar_file=False, exception_on_bad_xml=False)
    whole = not any("XML is malformed" in str(warning.message) for warning in caught)
    if not run.ionic_steps:
        raise InputError("it has no finished ionic step: it is truncated, or the run was killed")
    # Some tags, such as IVDW and the name of a meta-GGA, are only in the echo of the INCAR.
    parameters = {**run.incar, **run.parameters, "ENCUT": run.parameters["ENMAX"]}
    parameters["METAGGA"] = run.incar.get("METAGGA", parameters.get("METAGGA"))
    occupied = vasp.occupied_bands(parameters, _neutral(path))
    steps = [_frame(index, step, parameters) for index, step in list(enumerate(run.ionic_steps))[::every]]
    # The file holds the last step's bands only.
    if whole and run.eigenvalues and steps[-1].index == len(run.ionic_steps) - 1:
        (table,) = run.eigenvalues.values()
        kpoints, weights = np.array(run.actual_kpoints), np.array(run.actual_kpoints_weights)
        bands = vasp.bands_of(kpoints, weights, table[..., 0], 2 * table[..., 1], occupied)
        steps[-1] = replace(steps[-1], bands=bands)
    notes = [] if whole else [frames.UNFINISHED]
    notes += ["the bands at KPOINTS_OPT are not read"] if run.kpoints_opt_props else []
    return vasp.run_of(parameters, run.potcar_symbols, steps, notes)


def _neutral(path: Path) -> float:
    """The electrons of the neutral cell, which pymatgen knows only from a POTCAR."""
    with zopen(path, "rt", encoding="latin-1") as file:
        header = "".join(takewhile(lambda line: "</atominfo>" not in line, file))
    return sum(int(count) * float(valence) for count, valence in SPECIES.findall(header))


def _frame(index: int, step: dict[str, Any], parameters: vasp.Parameters) -> Frame:
    if not 0 < len(step["electronic_steps"]) < parameters["NELM"]:
        return Frame(index, refusal=frames.UNCONVERGED)
    structure, last = step["structure"], step["electronic_steps"][-1]
    atoms = Atoms(structure.atomic_numbers, structure.cart_coords, cell=structure.lattice.matrix, pbc=True)
    # The ionic step's energy has the dispersion, which the electronic steps lack, but also P·V.
    energy = step["e_fr_energy"] - parameters.get("PSTRESS", 0) * frames.KBAR * atoms.cell.volume
    stress = frames.stress_of(np.array(step["stress"]) * frames.KBAR) if "stress" in step else None
    return Frame(
        index, atoms, energy, step.get("forces"), stress, None, last["e_wo_entrp"] - last["e_fr_energy"]
    )
