"""Makes labels of other codes' frames, by adding our own PBE of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from deltaks.engine.scf.filling import gap_of
from deltaks.errors import DeltaKSError
from deltaks.jobs import Runner, serial
from deltaks.settings import Settings
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.functionals import spelled
from deltaks.training.labelling import key_of, provenance_of, result_of
from deltaks.training.labels import Label, LabelStore, Result, label_key


@dataclass(frozen=True, eq=False)
class Candidate:
    """A usable frame, with all that another process needs to make it a label."""

    path: Path
    frame: Frame
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.path}, frame {self.frame.index} ({self.frame.atoms.get_chemical_formula('metal')})"

    def key(self, settings: Settings) -> str:
        """Two runs of one structure, such as an SCF and its band run, are two labels."""
        frame = self.frame
        content = [frame.quantities, frame.energy and round(float(frame.energy), 6)]
        points = frame.bands and frame.bands.kpoints.round(6) + 0.0
        return label_key(
            frame.atoms, [key_of(frame.atoms, settings), self.source, self.target, content, points]
        )


def candidates_of(path: Path, run: Run) -> list[Candidate]:
    return [Candidate(path, frame, run.source, str(run.target)) for frame in run.usable]


def import_label(candidate: Candidate, settings: Settings) -> Label:
    frame, atoms, bands = candidate.frame, candidate.frame.atoms.copy(), candidate.frame.bands
    atoms.info["family"] = "imported"
    kpoints = settings.kpoints(atoms)
    calculation = replace(settings, method="pbe", model=None).solve(atoms, kpoints)
    occupied, points = calculation.crystal.occupied, bands.kpoints if bands else np.zeros((0, 3))
    pbe = result_of(calculation, points if bands else np.zeros((1, 3)))
    pbe = replace(pbe, gap=gap_of(pbe.bands, occupied)) if bands else replace(pbe, bands=pbe.bands[:0])
    theirs = Result(
        energy=np.nan if frame.energy is None else float(frame.energy),
        forces=np.full((len(atoms), 3), np.nan) if frame.forces is None else np.array(frame.forces, float),
        stress=np.full(6, np.nan) if frame.stress is None else np.array(frame.stress, float),
        gap=bands.gap if bands else np.nan,
        bands=bands.aligned(occupied, pbe.bands.shape[1]) if bands else pbe.bands,
    )
    provenance = replace(
        provenance_of(calculation, settings), source=candidate.source, target=candidate.target
    )
    return Label(
        candidate.key(settings), atoms, provenance, kpoints, points, len(points), occupied, theirs, pbe
    )


def import_all(
    candidates: Sequence[Candidate], settings: Settings, store: LabelStore, runner: Runner = serial
) -> Iterator[tuple[Candidate, Label | DeltaKSError | None]]:
    """Each candidate with its new label, already stored; why it has none; or None if it had one before."""
    waiting: dict[str, Candidate] = {}
    # A label's key holds its target as it was spelled then, such as PZ for LDA.
    spellings = {label.provenance.target for label in store.read()}
    for candidate in candidates:
        names = {candidate.target, *(name for name in spellings if spelled(name) == candidate.target)}
        stored = any(replace(candidate, target=name).key(settings) in store for name in names)
        if (key := candidate.key(settings)) in waiting or stored:
            yield candidate, None
        else:
            waiting[key] = candidate
    if jobs := list(waiting.values()):
        store.check_writable()
    for index, outcome in runner(partial(import_label, settings=settings), jobs, "PBE") if jobs else ():
        if isinstance(outcome, Label):
            store.add(outcome)
        yield jobs[index], outcome
