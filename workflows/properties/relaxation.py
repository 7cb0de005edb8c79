"""Relaxes the atoms of a structure, and its cell."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixSymmetry
from ase.io.trajectory import Trajectory

from deltaks.calculation import strain_between
from deltaks.calculators import DeltaKS
from deltaks.crystals.checks import check_structure
from deltaks.errors import DeltaKSError, InputError, UnfinishedError
from deltaks.io.files import replacing
from deltaks.io.folders import resumable
from deltaks.io.structures import read_structures
from deltaks.results import gaps
from deltaks.workflows.parameters import electronic_state, job_key, parameters_for, record, resolved
from deltaks.workflows.properties.optimiser import free_energy, next_structure

STRESS_VOLUME = 50.0  # Å³; stress times this, or the volume an atom if that is larger, is held to fmax
# Meshes are chosen again past the first strain and, once the forces have converged, past the second.
FAR_STRAIN, SETTLED_STRAIN = 0.15, 0.01
SYMMETRY_TOLERANCE, MOMENT_TOLERANCE = 0.01, 0.05  # Å, μB
MOMENTS = "magmom", "magmoms"


@dataclass(frozen=True, eq=False)
class Relaxation:
    frames: list[Atoms]  # each with its energy, forces and stress
    summary: dict[str, Any]

    @property
    def atoms(self) -> Atoms:
        return self.frames[-1]

    def write(self, stem: Path) -> None:
        """The relaxed structure. One that is not converged is left in the trajectory alone.

        A magnetic or charged cell gets no CIF, which would stand for another state.
        """
        if self.summary["converged"]:
            atoms = self.atoms.copy()
            atoms.calc, atoms.constraints = self.atoms.calc, []
            atoms.info = _origin(self.summary["parameters"])
            for suffix in ["extxyz"] if electronic_state(atoms) else ["cif", "extxyz"]:
                with replacing(Path(f"{stem}.{suffix}")) as draft:
                    ase.io.write(draft, atoms, format=suffix)


def magnetic_symmetry(atoms: Atoms) -> FixSymmetry:
    """Makes the space group exact, and holds those operations that keep or reverse all initial moments."""
    held, moments = FixSymmetry(atoms, SYMMETRY_TOLERANCE), atoms.get_initial_magnetic_moments()
    kept = [
        any(np.allclose(moments[images], sign * moments, atol=MOMENT_TOLERANCE) for sign in (1, -1))
        for images in held.symm_map
    ]
    held.rotations, held.translations = held.rotations[kept], held.translations[kept]
    held.symm_map = list(compress(held.symm_map, kept))
    return held


def largest_force(frame: Atoms) -> float:
    return float(np.linalg.norm(frame.get_forces(), axis=1).max())


def residual(frame: Atoms, cell: str) -> float:
    stress = frame.get_stress(voigt=False) * (cell != "fixed")
    stress -= (cell == "shape") * np.trace(stress) / 3 * np.eye(3)
    volume = max(STRESS_VOLUME, frame.get_volume() / len(frame))
    return max(largest_force(frame), volume * np.linalg.norm(stress, axis=1).max())


def _stored(trajectory: Path | None, key: str) -> list[Atoms]:
    if trajectory is None or not trajectory.exists() or trajectory.stat().st_size == 0:
        return []
    frames = read_structures(trajectory)
    if frames[0].info.get("job") != key:
        raise InputError(
            f"{trajectory} is of another structure or other settings: move it, or write elsewhere"
        )
    return frames


def _origin(recorded: dict[str, Any]) -> dict[str, Any]:
    """What `export` needs to keep the frames of different methods apart."""
    stated = {"corrections": 0} | recorded | {"dispersion": recorded["dispersion"] or "none"}
    return {name: stated[name] for name in ("method", "dispersion", "model", "corrections") if name in stated}


def evaluated(atoms: Atoms, calculator: DeltaKS, key: str = "") -> Atoms:
    frame = atoms.copy()
    frame.info = {"job": key, "reference_cell": calculator.parameters["reference_cell"]}
    names = "energy", "free_energy", "forces", "stress"
    results = {name: calculator.get_property(name, atoms) for name in names}
    if np.any(calculator.results.get("magmoms", 0)):
        results |= {name: calculator.get_property(name, atoms) for name in MOMENTS}
    frame.calc = SinglePointCalculator(frame, **results)
    frame.info |= _origin(resolved(calculator.calculation.options))
    return frame


def descend(
    frames: list[Atoms],
    calculator: DeltaKS,
    freedom: str,
    fmax: float,
    strains: tuple[float, float] = (FAR_STRAIN, SETTLED_STRAIN),
    since: int = 0,
) -> Iterator[Atoms]:
    """The structures to evaluate and add to `frames`, until the last of those has converged.

    The meshes are chosen again past the first of the `strains`, and at the end past the second. Frames
    before `since` teach the optimiser, but their energies are not compared.
    """
    while True:
        last, held = frames[-1], np.array(calculator.parameters["reference_cell"])
        converged = residual(last, freedom) < fmax
        if strain_between(held, last.cell[:]) > (strains[1] if converged else strains[0]):
            calculator.set(reference_cell=last.cell[:])
            yield last.copy()
        elif converged:
            return
        else:
            yield step_from(frames, freedom, since)


def step_from(frames: list[Atoms], freedom: str, since: int = 0) -> Atoms:
    """Only energies on the same meshes can be compared."""
    held = frames[-1].info["reference_cell"]
    comparable = sum(np.array_equal(frame.info["reference_cell"], held) for frame in frames[since:])
    return next_structure(frames, comparable, freedom)


def _result(frames: list[Atoms], recorded: dict[str, Any], converged: bool, **extra: Any) -> Relaxation:
    last = frames[-1]
    summary = {
        "converged": converged,
        "steps": len(frames) - 1,
        "energy": last.get_potential_energy(),
        "free_energy": free_energy(last),
        "fmax": largest_force(last),
        "stress": last.get_stress(),
        "volume": last.get_volume(),
        "cell": last.cell[:],
        "dispersion": recorded["dispersion"],
        "parameters": recorded,
    }
    moments = {name: last.calc.results[name] for name in MOMENTS if name in last.calc.results}
    return Relaxation(frames, summary | moments | extra)


def relax(
    atoms: Atoms,
    cell: bool = False,
    keep_symmetry: bool = False,
    fmax: float = 0.01,
    steps: int = 300,
    trajectory: str | Path | None = None,
    keep_volume: bool = False,
    report: Callable[[int, Atoms], None] | None = None,
    **parameters: Any,
) -> Relaxation:
    """To `fmax` in eV/Å, with D3 unless `dispersion` says otherwise. `atoms` are left as they are.

    Each step is added to `trajectory`, and a later call goes on from there for up to `steps` more.
    A failure raises `UnfinishedError`, which holds the steps before it.
    """
    if not (0 < fmax < math.inf and steps >= 0):
        raise InputError("fmax must be a positive number, and steps 0 or more")
    if trajectory and (trajectory := Path(trajectory)).suffix != ".traj":
        raise InputError(f"the name of the trajectory {trajectory} must end in .traj")
    check_structure(atoms)
    parameters = parameters_for(atoms, parameters, dispersion="d3")
    freedom, recorded = ("shape" if keep_volume else "free") if cell else "fixed", record(parameters)
    # More SCF steps, or leave to extrapolate, are how a failed relaxation is resumed.
    defining = {
        name: value for name, value in recorded.items() if name not in ("maxiter", "extrapolate", "soc")
    }
    key = job_key(atoms, defining, freedom, keep_symmetry)
    path = Path(trajectory) if trajectory else None
    with resumable(path):
        return _relax(atoms, parameters, recorded, freedom, keep_symmetry, fmax, steps, path, key, report)


def _relax(
    atoms: Atoms, parameters: dict[str, Any], recorded: dict[str, Any], freedom: str, keep_symmetry: bool,
    fmax: float, steps: int, path: Path | None, key: str, report: Callable[[int, Atoms], None] | None,
) -> Relaxation:  # fmt: skip
    frames = _stored(path, key)
    current = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True, constraint=atoms.constraints)
    for name in filter(atoms.has, ("initial_magmoms", "initial_charges")):
        current.new_array(name, atoms.arrays[name])
    if keep_symmetry:
        current.constraints = [*current.constraints, magnetic_symmetry(current)]
    for frame in frames:
        frame.constraints = current.constraints
    pinned = parameters.pop("reference_cell", None)
    reference = frames[-1].info["reference_cell"] if frames else current.cell[:] if pinned is None else pinned
    calculator, limit = DeltaKS(reference_cell=reference, **parameters), max(len(frames), 1) + steps
    kept = f", and the steps before it are in {path}" if path else ""
    strains = (FAR_STRAIN, SETTLED_STRAIN) if pinned is None else (math.inf, math.inf)
    try:
        for structure in chain(
            [] if frames else [current], descend(frames, calculator, freedom, fmax, strains)
        ):
            if len(frames) >= limit and residual(frames[-1], freedom) >= fmax:
                break
            frames.append(evaluated(structure, calculator, key))
            if path:
                _append(path, frames[-1])
            if report:
                report(len(frames) - 1, frames[-1])
        else:
            calculator.get_potential_energy(frames[-1])
            return _result(frames, recorded, True, **gaps(calculator.calculation))
    except DeltaKSError as error:
        if not frames:
            raise
        message = f"step {len(frames)} of the relaxation failed{kept}: {error}"
        raise UnfinishedError(message, _result(frames, recorded, False)) from error
    message = f"the relaxation is at {residual(frames[-1], freedom):.3g} eV/Å after {len(frames) - 1} steps"
    message += f", short of {fmax:g}" + (f": run it again to go on from {path}" if path else "")
    raise UnfinishedError(message, _result(frames, recorded, False))


def _append(path: Path, frame: Atoms) -> None:
    plain = frame.copy()
    plain.calc, plain.constraints = frame.calc, []
    with Trajectory(path, "a") as file:
        file.write(plain)
