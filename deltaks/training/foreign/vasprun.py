"""VASP's vasprun.xml, through pymatgen."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from pymatgen.io.vasp import Vasprun

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes, spin, vasp
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.vasp_functionals import Parameters

# A row of the table of species: count, element, mass, valence.
SPECIES = re.compile(r"<rc>\s*<c> *(\d+) *</c>(?:\s*<c>[^<]*</c>){2}\s*<c> *([\d.]+) *</c>")
STEP_END = re.compile("</calculation>")
DAMAGED = "its XML is damaged, so only the steps before the damage are read"
NO_READABLE_STEP = "its XML is damaged, and no step can be read"
LAST_SPIN = "only the last step shows that it has no moments, and the earlier ones are taken to have none"


@dataclass(frozen=True)
class Survey:
    """What pymatgen does not tell."""

    neutral: float  # the electrons of the neutral cell
    channels: int
    has_ending: bool


class TolerantVasprun(Vasprun):
    """pymatgen's reader, without its failures on parameters that we have no use for."""

    @property
    def converged(self) -> bool:
        """Each step is judged in `_frame`. pymatgen's own test fails where ALGO is a number."""
        return True

    def _parse_params(self, elem: Any) -> Any:
        """VASP writes stars for a number that overflows its field."""
        for child in list(elem):
            if "***" in (child.text or ""):
                elem.remove(child)
        return super()._parse_params(elem)


def read_vasprun(path: Path, every: int) -> Run:
    survey = _survey(path, every)
    run, whole = _parsed(path, survey)
    parameters = _parameters(run)
    occupied = vasp.occupied_bands(parameters, survey.neutral)
    if not any(step["electronic_steps"] for step in run.ionic_steps):
        raise InputError(vasp.NO_DFT_STEP)
    steps = [_frame(index, step, parameters) for index, step in list(enumerate(run.ionic_steps))[::every]]
    bands = _bands(run, occupied) if whole else None  # the file holds the last step's only
    if steps[-1].index == len(run.ionic_steps) - 1 and not steps[-1].refusal:
        steps[-1] = replace(steps[-1], bands=bands)
    notes = []
    if not whole:
        notes.append(DAMAGED if survey.has_ending else frames.UNFINISHED)
    if parameters["ISPIN"] == 2:
        _check_spin(run, bands, parameters)
        notes += [LAST_SPIN] if len(run.ionic_steps) > 1 else []
    if run.kpoints_opt_props:
        notes.append("the bands at KPOINTS_OPT are not read")
    return vasp.run_of(parameters, run.potcar_symbols, steps, notes)


def _parsed(path: Path, survey: Survey) -> tuple[Vasprun, bool]:
    """With False if the XML breaks off."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run = TolerantVasprun(
                path,
                parse_dos=False,
                parse_projected_eigen=survey.channels == 2,
                parse_potcar_file=False,
                exception_on_bad_xml=False,
            )
        except AttributeError as error:  # it stopped before a part that it needs
            raise InputError(NO_READABLE_STEP) from error
    if not run.ionic_steps:
        raise InputError(NO_READABLE_STEP)
    return run, not any("XML is malformed" in str(warning.message) for warning in caught)


def _survey(path: Path, every: int) -> Survey:
    """It also refuses a file that pymatgen would run out of memory on."""
    header, count, elements = "", 0, 0
    for text, finished in sizes.steps_of(path, STEP_END):
        header = header or text
        if finished:
            count += 1
        sizes.taken(count, every)
        elements += (in_step := text.count("<") - text.count("</"))
        # However well it is compressed, a real file takes several bytes for each element.
        if in_step > sizes.MOST_STEP_LINES or elements > max(sizes.MOST_STEP_LINES, path.stat().st_size):
            raise InputError(f"it has over {sizes.MOST_STEP_LINES:,} XML elements, past the limit")
    has_ending = "</modeling>" in text
    if not header:
        raise InputError(vasp.EMPTY)
    if "<modeling" not in header[:1000]:
        raise InputError("it is not a vasprun.xml of VASP's")
    if not count:
        raise InputError(vasp.NO_DFT_STEP if has_ending else vasp.NO_STEP)
    species = SPECIES.findall(header.partition("</atominfo>")[0])
    if not species:
        raise InputError("its table of species is missing or damaged")
    neutral = sum(int(atoms) * float(valence) for atoms, valence in species)
    return Survey(neutral, 2 if re.search(r'name="ISPIN *"> *2', header) else 1, has_ending)


def _parameters(run: Vasprun) -> Parameters:
    # Some tags, such as IVDW and the name of a meta-GGA, are only in the echo of the INCAR.
    parameters = {**run.incar, **run.parameters, "ENCUT": run.parameters["ENMAX"]}
    for tag in "METAGGA", "XC":
        if tag in run.incar:
            parameters[tag] = run.incar[tag]
    return parameters


def _bands(run: Vasprun, occupied: int) -> Bands | None:
    if not run.eigenvalues:
        return None
    table = np.array(list(run.eigenvalues.values()))
    kpoints = np.column_stack([run.actual_kpoints, run.actual_kpoints_weights])
    # Here a full band has the occupation 1, with one channel as with two.
    return vasp.bands_of(kpoints, table[..., 0], table[..., 1] * 2 / len(table), occupied)


def _check_spin(run: Vasprun, bands: Bands | None, parameters: Parameters) -> None:
    if bands is None or len(channels := run.eigenvalues or {}) != 2:
        raise InputError(
            "it may be spin-polarised (ISPIN = 2), and it lacks the bands of both channels: import its OUTCAR"
        )
    weights, local = np.array(run.actual_kpoints_weights), None
    electrons = {channel: table[..., 1] * weights[:, None] for channel, table in channels.items()}
    if parameters.get("ICHARG", 0) < 10:  # a band run's occupations did not make its density
        spin.check_moments(sum(int(channel) * filled.sum() for channel, filled in electrons.items()))
    if run.projected_eigenvalues:
        by_channel = [
            int(channel) * np.einsum("kb,kbao->a", filled, run.projected_eigenvalues[channel])
            for channel, filled in electrons.items()
        ]
        local = np.sum(by_channel, axis=0)
    vasp.check_local_moments(local, parameters.get("MAGMOM"), run.atomic_symbols)


def _frame(index: int, step: dict[str, Any], parameters: Parameters) -> Frame:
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
