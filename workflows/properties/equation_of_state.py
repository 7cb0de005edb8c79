"""Energy, pressure and gap against volume, and the Birch-Murnaghan fit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.eos import EquationOfState, birchmurnaghan

from deltaks.crystals.checks import check_structure
from deltaks.errors import DeltaKSError, InputError, UnfinishedError
from deltaks.io.files import write_json
from deltaks.io.folders import resumable
from deltaks.jobs import Runner, serial
from deltaks.workflows.parameters import job_key, parameters_for, record
from deltaks.workflows.properties.relaxation import relax
from deltaks.workflows.properties.single_points import single_point

SCALES = tuple(np.linspace(0.9, 1.1, 7))
RELAXED = "shape", "positions", "none"
FEWEST, MOST = 5, 200  # volumes; the fit has four parameters
SMALLEST, LARGEST = 0.5, 1.5
FIT = "energy", "bulk_modulus", "bulk_modulus_derivative", "volume"


@dataclass(frozen=True, eq=False)
class Eos:
    """In ASE's units. `summary` holds any fit, the `points`, and those that `failed`."""

    summary: dict[str, Any]

    def column(self, name: str) -> np.ndarray:
        """`scale`, `volume`, `energy`, `pressure` or `band_gap` at each point."""
        return np.array([point[name] for point in self.summary["points"]])

    def fitted(self, volumes: np.ndarray) -> np.ndarray:
        return birchmurnaghan(volumes, *(self.summary[name] for name in FIT))

    def write(self, stem: Path) -> None:
        names = "volume", "energy", "pressure", "band_gap"
        table = np.column_stack([self.column(name) for name in names])
        np.savetxt(f"{stem}.csv", table, "%.7f", ",", header=",".join(names), comments="")


def _point(
    atoms: Atoms, relaxed: str, fmax: float, parameters: dict[str, Any], scale: float
) -> dict[str, Any]:
    atoms = atoms.copy()
    atoms.set_cell(atoms.cell * scale ** (1 / 3), scale_atoms=True)
    if relaxed == "none":
        found = single_point(atoms, **parameters)
    else:
        relaxation = relax(atoms, relaxed == "shape", fmax=fmax, keep_volume=True, **parameters)
        atoms, found = relaxation.atoms, relaxation.summary
    return {
        "scale": scale,
        "volume": atoms.get_volume(),
        "energy": found["free_energy"],
        "pressure": -found["stress"][:3].mean(),
        "band_gap": found["band_gap"],
        "cell": atoms.cell[:].tolist(),
        "positions": atoms.positions.tolist(),
    }


def _fit(found: Eos) -> dict[str, Any]:
    """Nothing, unless the points hold the minimum."""
    volumes, energies, pressures = map(found.column, ("volume", "energy", "pressure"))
    if len(volumes) < FEWEST or not pressures[0] > 0 > pressures[-1]:
        return {}
    curve = EquationOfState(volumes, energies - energies.min(), "birchmurnaghan")
    curve.fit(warn=False)
    fit: dict[str, Any] = dict(zip(FIT, map(float, curve.eos_parameters), strict=True))
    fit["energy"] += energies.min()
    nearest = np.abs(volumes - fit["volume"]).argmin()
    cell = found.column("cell")[nearest] * (fit["volume"] / volumes[nearest]) ** (1 / 3)
    gap = float(np.interp(fit["volume"], volumes, found.column("band_gap")))
    return fit | {"cell": cell, "lattice_constants": np.linalg.norm(cell, axis=1), "band_gap": gap}


def _stored(path: Path | None, key: str) -> dict[float, dict[str, Any]]:
    if path is None or not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        if stored["job"] == key:
            return {point["scale"]: point for point in stored["points"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} does not hold the points of an equation of state") from error
    raise InputError(f"{path} is of another structure or other settings: move it, or write elsewhere")


def eos(
    atoms: Atoms,
    scales: Sequence[float] = SCALES,
    relaxed: str = "shape",
    fmax: float = 0.01,
    store: str | Path | None = None,
    runner: Runner = serial,
    **parameters: Any,
) -> Eos:
    """At `scales` of the volume, on the meshes of `atoms`, with D3 unless `dispersion` says otherwise.

    `relaxed` says what follows the volume: the cell's "shape" and the atoms, the "positions", or "none".
    Each point is kept in the JSON file `store`, and is not computed again. If a point fails, the others are
    still computed, and `UnfinishedError` holds them.
    """
    wanted = sorted({round(float(scale), 9) for scale in scales})
    if not (FEWEST <= len(wanted) <= MOST and all(SMALLEST <= scale <= LARGEST for scale in wanted)):
        raise InputError(f"give {FEWEST} to {MOST} volumes, from {SMALLEST} to {LARGEST} times the cell's")
    if relaxed not in RELAXED:
        raise InputError(f"what is relaxed must be one of {', '.join(RELAXED)}, not '{relaxed}'")
    check_structure(atoms)
    parameters = parameters_for(atoms, parameters, dispersion="d3", reference_cell=atoms.cell[:].tolist())
    recorded, path = record(parameters), Path(store) if store else None
    defining = {name: value for name, value in recorded.items() if name not in ("maxiter", "extrapolate")}
    key = job_key(atoms, defining, relaxed, fmax)
    with resumable(path):
        points, failed = _stored(path, key), []
        missing = [scale for scale in wanted if scale not in points]
        for index, outcome in runner(
            partial(_point, atoms.copy(), relaxed, fmax, parameters), missing, "Volumes"
        ):
            if isinstance(outcome, DeltaKSError):
                failed.append({"scale": missing[index], "error": str(outcome)})
                continue
            points[missing[index]] = outcome
            if path:
                write_json(path, {"job": key, "points": list(points.values())})
    done = [points[scale] for scale in wanted if scale in points]
    summary = {"points": done, "failed": failed, "relaxed": relaxed, "dispersion": recorded["dispersion"]}
    result = Eos(_fit(Eos(summary)) | summary | {"parameters": recorded})
    if failed:
        where = f"{len(failed)} of {len(wanted)} volumes failed, the first at {failed[0]['scale']:.3f} V"
        raise UnfinishedError(f"{where}: {failed[0]['error']}", result if done else None)
    if "volume" not in result.summary:
        side = "above" if done[-1]["pressure"] >= 0 else "below"
        raise UnfinishedError(f"the minimum lies {side} these volumes: relax the cell, or widen them", result)
    return result
