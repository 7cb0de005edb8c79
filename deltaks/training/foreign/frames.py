"""What the readers return, in ASE's units and signs, and the checks that hold for every code."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import GPa

from deltaks.crystals.checks import check_structure
from deltaks.errors import InputError
from deltaks.training.foreign.bands import Bands
from deltaks.training.labels import label_key

KBAR = GPa / 10
MOST_ENTROPY = 2e-4  # eV an atom, of T·S
MOST_PROMOTED = 1e-3  # electrons an atom above the gap, which Gaussian smearing reaches at about that entropy
UNCONVERGED = "its electronic steps did not converge"
TRUNCATED = "the file stops before this step ends: it is truncated, or the run was killed"
UNFINISHED = "the file has no ending, so only its finished steps are read"
SPIN_ORBIT = "it is a spin-orbit or non-collinear run, and a Δ-model corrects scalar PBE"
SPIN_POLARISED = "it is spin-polarised, and only closed shells are supported"


@dataclass(frozen=True, eq=False)
class Frame:
    """None stands for what the file does not give."""

    index: int  # in its file, from 0
    atoms: Atoms = field(default_factory=Atoms)
    energy: float | None = None  # the one that the forces are the slope of
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None
    bands: Bands | None = None
    entropy: float = 0.0  # T·S of the smearing
    virial: np.ndarray | None = None  # stands for the stress until `in_cell` knows the volume
    masked: tuple[str, ...] = ()  # what was left out, and why
    refusal: str = ""  # why nothing of it can be used

    @property
    def quantities(self) -> list[str]:
        return [name for name in ("energy", "forces", "stress", "bands") if getattr(self, name) is not None]


@dataclass(frozen=True, eq=False)
class Run:
    """One file or folder."""

    source: str
    target: str | None  # None if the file does not say
    frames: list[Frame]
    notes: tuple[str, ...] = ()

    @property
    def usable(self) -> list[Frame]:
        return [frame for frame in self.frames if not frame.refusal]

    def refusals(self) -> list[str]:
        return by_cause((frame.index, frame.refusal) for frame in self.frames if frame.refusal)

    def masks(self) -> list[str]:
        return [*self.notes, *by_cause((frame.index, why) for frame in self.usable for why in frame.masked)]


def by_cause(causes: Iterable[tuple[int, str]]) -> list[str]:
    """One line for each cause, however many frames share it."""
    frames = defaultdict(list)
    for index, cause in causes:
        frames[cause].append(str(index))
    return [
        f"frame{'s' * (len(found) > 1)} {', '.join(found[:8])}"
        + (f" and {len(found) - 8} more" if len(found) > 8 else "")
        + f": {cause}"
        for cause, found in frames.items()
    ]


def unnamed_source(kind: str, frames: list[Frame]) -> str:
    """A file that does not say how it was computed is a source of its own, known by its first frame."""
    first = next((frame for frame in frames if not frame.refusal), Frame(0))
    return f"{kind} {label_key(first.atoms, first.energy and round(float(first.energy), 4))[1:9]}"


def stress_of(pressure: np.ndarray) -> np.ndarray:
    """From a 3×3 tensor that is positive under compression, as VASP's and a virial over the volume are."""
    return -full_3x3_to_voigt_6_stress(np.reshape(pressure, (3, 3)))


def in_cell(frame: Frame, box: np.ndarray | None = None) -> Frame:
    """With `box` as the cell if it has none, and its virial as a stress."""
    atoms = frame.atoms
    if box is not None and atoms.cell.rank == 0:
        atoms = Atoms(atoms.numbers, atoms.positions, cell=box, pbc=True)
    if frame.virial is None or atoms.cell.volume == 0:
        return replace(frame, atoms=atoms)
    return replace(frame, atoms=atoms, stress=stress_of(frame.virial / atoms.cell.volume), virial=None)


def filled_bands(electrons: float, neutral: float) -> int:
    if abs(electrons - neutral) > 1e-3:
        raise InputError(f"the cell is charged: it has {electrons:g} electrons, and its ions {neutral:g}")
    if abs(electrons / 2 - round(electrons / 2)) > 1e-3:
        raise InputError(f"it has {electrons:g} valence electrons, and only closed shells are supported")
    return round(electrons / 2)


def masked(frame: Frame) -> Frame:
    """Without the quantities that are not numbers."""
    for name in frame.quantities:
        if not np.isfinite(
            frame.bands.energies if frame.bands and name == "bands" else getattr(frame, name)
        ).all():
            frame = replace(frame, masked=(*frame.masked, f"NaN in the {name}, masked"), **{name: None})  # type: ignore[arg-type]
    return frame


def vetted(frame: Frame) -> Frame:
    """The frame with only what may be fitted, or else with its refusal."""
    if frame.refusal:
        return frame
    frame = masked(frame)
    try:
        check_structure(frame.atoms)
        _check_occupations(frame)
    except InputError as error:
        return Frame(frame.index, refusal=str(error))
    if frame.bands and not frame.bands.empty:
        frame = replace(
            frame, bands=None, masked=(*frame.masked, "there is no empty band, so bands are masked")
        )
    if not frame.quantities:
        causes = "".join(f"; {cause}" for cause in frame.masked)
        return Frame(frame.index, refusal=f"it has no usable energy, forces, stress or bands{causes}")
    return replace(frame, bands=frame.bands and frame.bands.thinned(frame.atoms.cell.reciprocal()[:]))


def _check_occupations(frame: Frame) -> None:
    bands, count = frame.bands, len(frame.atoms)
    if bands and bands.empty and bands.gap <= 0:
        raise InputError("it is metallic: its filled and empty bands overlap")
    if abs(frame.entropy) > MOST_ENTROPY * count or (bands and bands.promoted > MOST_PROMOTED * count):
        raise InputError(
            "its occupations are smeared across the gap or metallic: run it again with a narrower smearing"
        )
