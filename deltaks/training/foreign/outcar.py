"""VASP's OUTCAR. dpdata reads each ionic step; the parameters and band energies are read here.

dpdata's `LabeledSystem` is not used, because it rotates the cell, and drops steps without saying which.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from dpdata.formats.vasp.outcar import analyze_block

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes, spin, vasp
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.functionals import known

STEP_END = re.compile(r"free  energy   TOTEN *= *\S+ eV")
SETTING = re.compile(r"(?:^|;) *([A-Za-z][A-Za-z\d_]*) *= *([^\s;][^\n;]*)", re.MULTILINE)
BAND_TABLE = re.compile(r"band No\..*\n((?: *\d+ +\S+ +\S+ *\n)+)")
TOTAL_MOMENT = re.compile(r"number of electron +\S+ magnetization +(\S+)")
MOMENT_TABLE = re.compile(r" magnetization \(x\)\s+# of ion.*\n-+\n((?: *\d+ .*\n)+)")
SWITCHES = {"T": True, "TRUE": True, "F": False, "FALSE": False}
WORDS = "GGA", "METAGGA", "XC", "XC_C", "LIBXC1", "LIBXC2"  # the tags whose value may be several
MOST_SETTINGS = 100_000  # VASP prints about a thousand
ENDING = "General timing"


@dataclass(frozen=True, eq=False)
class Header:
    """What precedes the first step."""

    parameters: dict[str, Any]
    potcars: list[str]
    symbols: list[str]
    kpoints: np.ndarray  # each with its weight
    occupied: int
    initial_moments: list[float] | None


def read_outcar(path: Path, every: int) -> Run:
    pieces = sizes.steps_of(path, STEP_END)
    text, finished = first = next(pieces)
    if not finished:
        raise InputError(_why_no_step(text))
    header = _header(text)
    steps, moments = [], None
    for index, (text, finished) in enumerate(chain([first], pieces)):
        if header.parameters["ISPIN"] == 2 and (found := _local_moments(text)) is not None:
            moments = found
        if finished and index % every == 0:
            sizes.taken(index + 1, every)
            steps.append(_frame(index, text, header))
    if header.parameters["ISPIN"] == 2:
        steps = _without_magnetic(steps, moments, header)
    return vasp.run_of(
        header.parameters, header.potcars, steps, [] if ENDING in text else [frames.UNFINISHED]
    )


def _why_no_step(text: str) -> str:
    if not text:
        return vasp.EMPTY
    if ENDING in text:
        return vasp.NO_DFT_STEP
    if re.search(r"^ *(vasp\.\d|POTCAR:|TITEL)", text[:100_000], re.MULTILINE) and "<modeling" not in text:
        return vasp.NO_STEP
    return "it is not an OUTCAR of VASP's"


def _header(text: str) -> Header:
    if not (listed := re.search(r"ions per type *=([ \d]+)", text)):
        raise InputError("its header lacks the line 'ions per type'")
    counts, parameters = [int(word) for word in listed[1].split()], _parameters(text)
    sizes.check_atom_count(sum(counts))
    # NWRITE = 0 leaves out the POTCARs' own lines, and keeps VASP's summary of them.
    potcars = re.findall(r"TITEL *=(.*)", text) or re.findall(r"POTCAR:(.*)", text)[: len(counts)]
    valences = re.findall(r"; *ZVAL *= *(\S+)", text)
    if not valences and (summary := re.findall(r"^ *ZVAL *=([ \d.]+)$", text, re.MULTILINE)):
        valences = re.findall(r"\d+\.\d\d", " ".join(summary))[-len(counts) :]
    if len(potcars) != len(counts):
        raise InputError(f"it names {len(potcars)} potentials for {len(counts)} species: import vasprun.xml")
    # VASP 6 echoes the INCAR, where a tag that is missing had its default.
    echo = re.search(r"^ INCAR:\n(.*?)^ POTCAR:", text, re.MULTILINE | re.DOTALL)
    incar = echo[1].upper().strip() if echo else ""
    if len(valences) == len(counts):
        neutral = float(np.array(valences, float) @ counts)
    elif incar and "NELECT" not in incar:
        neutral = parameters["NELECT"]
    else:
        raise InputError("it lacks the valences (ZVAL) that tell whether it is neutral: import vasprun.xml")
    elements = [re.split(r"[^A-Za-z]", title.split()[1])[0] for title in potcars]
    table = text.partition("k-points in reciprocal lattice and weights")[2].partition("\n")[2]
    kpoints = np.array(re.findall(r"-?\d+\.\d+", re.split(r"\n *\n", table, maxsplit=1)[0]), float)
    return Header(
        parameters,
        potcars,
        np.repeat(elements, counts).tolist(),
        kpoints.reshape(-1, 4),
        vasp.occupied_bands(parameters, neutral),
        _initial_moments(text, bool(incar)),
    )


def _parameters(header: str) -> dict[str, Any]:
    """The values that VASP used. They follow its echo of the INCAR, and so replace it."""
    parameters: dict[str, Any] = {"LDAU": "LDA+U is selected" in header}
    for setting in islice(SETTING.finditer(header), MOST_SETTINGS):
        tag, text = setting.groups()
        name, word = tag.upper(), text.split()[0]
        value: Any = SWITCHES.get(word.strip(".").upper(), _words(text) if name in WORDS else word)
        if isinstance(value, str) and name not in WORDS:
            with suppress(ValueError):
                value = float(re.split("[!#]", word)[0])
        unnamed = name in ("METAGGA", "XC") and (isinstance(value, bool) or value == "--")
        if not (unnamed and parameters.get(name)):
            parameters[name] = value
    return parameters


def _words(text: str) -> str:
    """A value of several words, without the description that VASP prints after a wide space."""
    first, *others = re.split(r" {2,}", re.split("[!#]", text)[0].strip())
    more = takewhile(lambda part: all(known(w) or re.search(r"[_\d]", w) for w in part.split()), others)
    return " ".join([re.sub(r" (functional|coefficients|GGA type).*", "", first), *more])


def _initial_moments(header: str, echoed: bool) -> list[float] | None:
    if stated := re.search(r"^ *MAGMOM *=((?:[-+\d.*eE ]|\\?\n(?= *[-+\d]))+)", header, re.MULTILINE | re.I):
        return [float(value) for value in re.findall(r"[-+]?[\d.]+(?![\d.]* *\*)", stated[1])]
    return [1.0] if echoed else None


def _local_moments(text: str) -> np.ndarray | None:
    tables = MOMENT_TABLE.findall(text)
    return np.array([row.split()[-1] for row in tables[-1].splitlines()], float) if tables else None


def _frame(index: int, text: str, header: Header) -> Frame:
    # VASP fills a field with stars when a number overflows it, and lets a minus sign touch the field before.
    text = re.sub(r"\*{6,}", " nan ", text)
    lines = [re.sub(r"(?<=\d)-", " -", line) if "in kB" in line else line for line in text.split("\n")]
    try:
        positions, cell, energy, forces, pressure, converged = analyze_block(
            lines, len(header.symbols), int(header.parameters["NELM"])
        )
        if not converged or "EDIFF was not reached" in text:
            raise InputError(frames.UNCONVERGED)
        if not (positions and cell):
            raise InputError("VASP printed no positions for it: import vasprun.xml")
        bands = _bands(text, header)
        if header.parameters["ISPIN"] == 2:
            _check_moments(text, bands)
    except InputError as error:
        return Frame(index, refusal=str(error))
    except (ValueError, IndexError, AssertionError) as error:
        return Frame(index, refusal=f"its tables are damaged ({str(error)[:200]})")
    atoms = Atoms(header.symbols, positions, cell=cell[-3:], pbc=True)
    stress = None if pressure is None else frames.stress_of(pressure * frames.KBAR)
    entropies = re.findall(r"EENTRO *= *(\S+)", text)
    entropy = float(entropies[-1]) if entropies else 0.0
    return Frame(index, atoms, energy, np.array(forces), stress, bands, entropy)


def _bands(text: str, header: Header) -> Bands | None:
    channels, points = int(header.parameters["ISPIN"]), len(header.kpoints)
    # Some versions print the Fermi energy before each channel.
    start = text.rfind("E-fermi", 0, text.rfind("\n spin component 1") if channels == 2 else None)
    tables = BAND_TABLE.findall(text, max(start, 0))[: channels * points]
    if not tables:
        return None
    if len(tables) < channels * points:
        if channels == 2:
            raise InputError("it may be spin-polarised: it lacks the bands of one channel")
        raise ValueError("the bands of some k-points are missing")
    rows = np.array(" ".join(tables).split(), float).reshape(channels, points, -1, 3)
    return vasp.bands_of(header.kpoints, rows[..., 1], rows[..., 2], header.occupied)


def _check_moments(text: str, bands: Bands | None) -> None:
    total, local = TOTAL_MOMENT.findall(text)[-1:], _local_moments(text)
    spin.check_moments(total)
    if local is not None:
        spin.check_moments(local)
    elif not (total or bands):
        raise InputError("it may be spin-polarised: VASP printed neither its moment nor its bands")


def _without_magnetic(steps: list[Frame], moments: np.ndarray | None, header: Header) -> list[Frame]:
    """`moments` are the last that the file gives for the atoms, which may be the only ones."""
    try:
        vasp.check_local_moments(moments, header.initial_moments, header.symbols)
    except InputError as error:
        return [Frame(step.index, refusal=step.refusal or str(error)) for step in steps]
    return steps
