"""The folder of an ABACUS run, in the wording of 3.10 and earlier or of later versions.

dpdata reads the tables. Its `LabeledSystem` knows only the older wording, and drops steps in silence.
"""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ase import Atoms
from dpdata.formats.abacus.md import get_coords_from_dump
from dpdata.formats.abacus.scf import bohr2ang, collect_force, collect_stress
from dpdata.formats.abacus.stru import get_frame_from_stru

from deltaks.errors import InputError
from deltaks.training.foreign import frames, sizes, spin
from deltaks.training.foreign.abacus_input import Input, check_input, is_on, read_input, target_of
from deltaks.training.foreign.deepmd import frame_of
from deltaks.training.foreign.frames import Frame, Run

ENERGY = r"(?:final etot is|#TOTAL ENERGY#) +(\S+) eV"
SCF_END = re.compile(
    rf"{ENERGY}|(?:convergence has (?:not|NOT) been achieved|SCF IS NOT CONVERGED)(?:.*\s+{ENERGY})?"
)
COORDINATES = re.compile(r"^ *(DIRECT|CARTESIAN) COORDINATES.*\n.*\n((?: *[A-Za-z]\S* +[-+\d].*\n)+)", re.M)
LATTICE = re.compile(r"Lattice vectors: \(Cartesian coordinate: in unit of a_0\).*\n((?:.*\n){3})")
BAND_TABLE = re.compile(r"(?:kpoint \(Cartesian\)|k-point=\d).*\n((?: *\d+ +[-\d]\S* +[-\d]\S* *\n)+)")
KPOINT_TABLE = re.compile(r"K-POINTS DIRECT COORDINATES *\n.*\n((?: *\d+(?: +\S+){4} *\n)+)")
MOST_ABSOLUTE_MOMENT = 0.2  # bohr magnetons, however many atoms there are
NO_POSITIONS = "the output lacks its positions or forces"


@dataclass(frozen=True)
class Step:
    """The log around the end of one SCF."""

    index: int
    energy: float | None  # None if it did not converge
    before: str
    after: str


def read_abacus(folder: Path, every: int) -> Run:
    given = read_input(folder / "INPUT")
    output = folder / f"OUT.{given.get('suffix', 'ABACUS')}"
    # The run's own copy has what it used, defaults included. A folder that two versions ran in has both.
    copies = [path for name in ("INPUT", "INPUT.info") if (path := output / name).is_file()]
    settings = given | (read_input(max(copies, key=lambda path: path.stat().st_mtime)) if copies else {})
    check_input(settings)
    kind = settings.get("calculation", "scf")
    steps, finished = _steps(sizes.whole_text(output / f"running_{kind}.log"), kind)
    header, stru = steps[0].before, folder / settings.get("stru_file", "STRU")
    occupied, target = _occupied(settings, header), target_of(settings, given, header)
    first = _structure(stru)
    if kind == "md":
        placed = _dumped(steps, first, output / "MD_dump", int(settings.get("md_dumpfreq", 1)), finished)
    elif kind == "scf":
        placed = iter([Frame(0, first)])
    else:
        placed = _relaxed(steps, first, output)
    eigenvalues, found = _eigenvalue_file(output, kind), []
    for number, frame in enumerate(placed):
        if number % every == 0:
            sizes.taken(number + 1, every)
            step = steps[frame.index]
            try:
                frame = _with_results(frame, step, settings, cut=not finished and step is steps[-1])
                tables = BAND_TABLE.findall(step.after) or BAND_TABLE.findall(eigenvalues.get(step.index, ""))
                listed = KPOINT_TABLE.findall(step.before) or KPOINT_TABLE.findall(header)
                found.append(_with_bands(frame, tables, listed, int(settings.get("nspin", 1)), occupied))
            except InputError as error:
                found.append(Frame(frame.index, refusal=str(error)))
    spin.refuse_magnetic_run(found)
    return Run(_source(settings, header, stru), target, found, () if finished else (frames.UNFINISHED,))


def _steps(log: str, kind: str) -> tuple[list[Step], bool]:
    """Each SCF, and whether the run came to its end."""
    ends = list(SCF_END.finditer(log))
    if kind == "scf":
        ends = ends[-1:]
    finished = bool(re.search("Finish +Time", log[ends[-1].end() if ends else 0 :]))
    if not ends and (finished or (log and not re.search("ABACUS|lattice constant", log, re.IGNORECASE))):
        raise InputError("its log reports no SCF in any wording of ABACUS's that we know")
    if not ends or (kind == "scf" and not finished):
        raise InputError("its log has no ending: it is truncated, or the run was killed")
    starts, stops = [0, *(end.end() for end in ends)], [*(end.start() for end in ends), len(log)]
    between = [log[start:stop] for start, stop in zip(starts, stops, strict=True)]
    energies = [float(end[1]) if end[1] else None for end in ends]
    return [Step(i, energy, between[i], between[i + 1]) for i, energy in enumerate(energies)], finished


def _numbers(name: str, text: str) -> np.ndarray:
    return np.array(re.findall(rf"^ *{name} *= *(\S+)", text, re.MULTILINE | re.IGNORECASE), float)


def _occupied(settings: Input, header: str) -> int:
    counts, valences = (
        _numbers("number of atoms? for this type", header),
        _numbers("valence electrons", header),
    )
    if not 0 < len(counts) == len(valences):
        raise InputError("its log does not give the number of atoms and valence electrons of each species")
    neutral = float(counts @ valences)
    electrons = (float(settings.get("nelec", 0)) or neutral) + float(settings.get("nelec_delta", 0))
    return frames.filled_bands(electrons, neutral)


def _source(settings: Input, header: str, stru: Path) -> str:
    files = re.findall(r"(?:Read in pseudopotential file is|Pseudopotential file =) +(\S+)", header)
    if (basis := settings.get("basis_type", "pw")) != "pw":
        files += re.findall(r"[^\s/]+\.orb", sizes.whole_text(stru))
    return f"ABACUS, {basis}, ecutwfc {settings.get('ecutwfc', 'default')}, {', '.join(sorted(set(files)))}"


def _structure(stru: Path) -> Atoms:
    sizes.whole_text(stru, 10 * sizes.MB)  # dpdata opens it by name, so it is only vetted here
    with redirect_stdout(io.StringIO()):
        return frame_of(get_frame_from_stru(str(stru)), 0).atoms


def _relaxed(steps: list[Step], first: Atoms, output: Path) -> Iterator[Frame]:
    """The structure of each step. The log prints the cell only when it has changed."""
    (scale,) = _numbers(r"lattice constant \(Bohr\)", steps[0].before)[:1]
    cell = first.cell[:]
    for step in steps:
        if lattices := LATTICE.findall(step.before):
            cell = np.array(lattices[-1].split(), float).reshape(3, 3) * scale * bohr2ang
        if tables := COORDINATES.findall(step.before):
            system, table = tables[-1]
            sites = np.array([row.split()[1:4] for row in table.splitlines()[: len(first)]], float)
            positions = sites @ cell if system == "DIRECT" else sites * scale * bohr2ang
            yield Frame(step.index, Atoms(first.numbers, positions, cell=cell, pbc=True))
        elif (stru := output / f"STRU_ION{step.index}_D").is_file():  # some optimisers write only these
            yield Frame(step.index, _structure(stru))
        else:
            yield Frame(step.index, refusal=NO_POSITIONS)


def _dumped(steps: list[Step], first: Atoms, path: Path, interval: int, finished: bool) -> Iterator[Frame]:
    """The structure, forces and stress of each step of molecular dynamics that was dumped."""
    blocks, dumped = sizes.whole_text(path).split("MDSTEP")[1:], steps[::interval]
    if len(blocks) > len(dumped) or (finished and len(blocks) < len(dumped)):
        raise InputError(f"MD_dump has {len(blocks)} steps and the log {len(dumped)}, so they do not match")
    for number, step in enumerate(dumped):
        block = blocks[number] if number < len(blocks) else ""
        lines = f"MDSTEP{block}".rstrip().split("\n")
        complete = block.endswith("\n") and len(lines) == len(first) + (11 if "VIRIAL" in block else 7)
        if not complete:
            cut = not finished and number >= len(blocks) - 1
            yield Frame(step.index, refusal=frames.TRUNCATED if cut else NO_POSITIONS)
            continue
        positions, cells, forces, pressures = get_coords_from_dump([*lines, "", ""], [len(first)])
        yield Frame(
            step.index,
            Atoms(first.numbers, positions[0], cell=cells[0], pbc=True),
            forces=None if forces is None else forces[0],
            stress=frames.stress_of(pressures[0]) if pressures.any() else None,
        )


def _with_results(frame: Frame, step: Step, settings: Input, cut: bool) -> Frame:
    """`cut` says that the log stops somewhere after this step's SCF."""
    if step.energy is None or frame.refusal:
        raise InputError(frames.UNCONVERGED if step.energy is None else frame.refusal)
    if settings.get("nspin") == "2":
        moments = _numbers(r"absolute magnetism \(Bohr mag/cell\)", step.before)[-1:]
        if not len(moments):
            raise InputError(
                "it may be spin-polarised (nspin 2): its log does not give the absolute magnetism"
            )
        spin.check_moments(moments, min(spin.SMALLEST_MOMENT * len(frame.atoms), MOST_ABSOLUTE_MOMENT))
    lines = [*step.after.split("\n")[:-1], *[""] * 11]  # dpdata looks ten lines past a table's title
    forces = [table for table in collect_force(lines) if len(table) == len(frame.atoms)]
    pressures = [table for table in collect_stress(lines) if len(table) == 3]
    if frame.forces is None and forces:
        frame = replace(frame, forces=np.array(forces[-1]))
    if frame.stress is None and pressures:
        frame = replace(frame, stress=frames.stress_of(np.array(pressures[-1]) * frames.KBAR))
    lost = [
        f"the {name} in the log cannot be read as numbers, masked"
        for name, switch in (("forces", "cal_force"), ("stress", "cal_stress"))
        if is_on(settings, switch) and getattr(frame, name) is None
    ]
    if cut and (lost or frame.forces is None):
        raise InputError(frames.TRUNCATED)
    entropies = re.findall(r"E_entropy\(-TS\) +\S+ +(\S+)", step.before)
    entropy = float(entropies[-1]) if entropies else 0.0
    return replace(frame, energy=step.energy, entropy=entropy, masked=tuple(lost))


def _eigenvalue_file(output: Path, kind: str) -> dict[int, str]:
    """The text for each step. After 3.10 the bands have a file of their own."""
    if not (path := output / "eig_occ.txt").is_file():
        return {}
    _, *parts = re.split(r"^ *(\d+) +# ionic step", sizes.whole_text(path), flags=re.MULTILINE)
    sections = zip(parts[::2], parts[1::2], strict=True)
    return {0 if kind == "scf" else int(number) - 1: text for number, text in sections}


def _with_bands(frame: Frame, tables: list[str], listed: list[str], channels: int, occupied: int) -> Frame:
    if not (tables and listed):
        return frame
    kpoints = np.array(listed[-1].split(), float).reshape(-1, 5)[:, 1:4]
    if channels == 2 and np.array_equal(kpoints[: len(kpoints) // 2], kpoints[len(kpoints) // 2 :]):
        kpoints = kpoints[: len(kpoints) // 2]  # they are listed once for each channel
    if len(tables) != channels * len(kpoints) or len({table.count("\n") for table in tables}) > 1:
        return replace(frame, masked=(*frame.masked, "the log has the bands of only some k-points, masked"))
    rows = np.array(" ".join(tables).split(), float).reshape(channels, len(kpoints), -1, 3)
    return replace(frame, bands=spin.paired(kpoints, rows[..., 1], rows[..., 2], occupied))
