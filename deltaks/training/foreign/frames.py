"""What the readers return, in ASE's units and signs, and the checks that hold for every code."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import GPa

from deltaks.charge_and_spin import net_charge
from deltaks.crystals.checks import check_structure
from deltaks.errors import InputError
from deltaks.training.foreign.bands import Bands
from deltaks.training.labels import label_key

KBAR = GPa / 10
MOST_ENTROPY = 2e-4  # eV an atom, of T·S
MOST_PROMOTED = 1e-3  # electrons an atom above the gap, which Gaussian smearing reaches at about that entropy
SMALLEST_CHARGE = 1e-3  # of a cell, in elementary charges
CHARGED = "it is charged, and only neutral cells are supported"
UNCONVERGED = "its electronic steps did not converge"
TRUNCATED = "the file stops before this step ends: it is truncated, or the run was killed"
UNFINISHED = "the file has no ending, so only its finished steps are read"
SPIN_ORBIT = "it is a spin-orbit or non-collinear run, and a Δ-model corrects scalar PBE"
SPIN_POLARISED = "it is spin-polarised, and only closed shells are supported"


@dataclass(frozen=True)
class Origin:
    """The method that made a frame. None stands for what is not recorded."""

    functional: str | None = None  # with its dispersion
    complete: bool = True  # False if it is not known whether there was dispersion
    model: str | None = None  # of Δ-KS: the hash of its weights
    corrections: int | None = None  # the edition of deltaks's fixed corrections; 0 for none
    source: str = ""  # what else tells it from other frames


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
    origin: Origin = Origin()  # for files whose frames may differ in it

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
    return [f"{_listed(found)}: {cause}" for cause, found in frames.items()]


def _listed(indices: list[str]) -> str:
    if len(indices) == 1:
        return f"frame {indices[0]}"
    more = f" and {len(indices) - 8} more" if len(indices) > 8 else ""
    return f"frames {', '.join(indices[:8])}{more}"


def cause_of(error: Exception) -> str:
    """A library's complaint, as a short line."""
    return " ".join(f"{type(error).__name__}: {error}"[:200].split())


def check_one_method(origins: Iterable[Origin], advice: str) -> None:
    distinct = set(origins)
    # Where the dispersion is not known, the rest can still be compared.
    bare = {origin.functional.partition("+")[0] for origin in distinct if origin.functional}
    functionals = {origin.functional for origin in distinct if origin.functional and origin.complete}
    editions = {origin.corrections for origin in distinct if origin.corrections is not None}
    differences = {
        "functionals": functionals if len(functionals) > 1 else bare,
        "Δ-models": {origin.model for origin in distinct if origin.model},
        "corrections": {f"edition {edition}" if edition else "none" for edition in editions},
    }
    for what, names in differences.items():
        if len(names) > 1:
            raise InputError(f"the frames are of several {what} ({', '.join(sorted(names))}): {advice}")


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
    if abs(electrons - neutral) > SMALLEST_CHARGE:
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
        if frame.atoms.get_initial_magnetic_moments().any():
            raise InputError("the structure has magnetic moments, and labels are of closed shells")
        if net_charge(frame.atoms):
            raise InputError(CHARGED)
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
