"""Computes labels: HSE06, and PBE at the same settings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np
from ase import Atoms
from ase.geometry import minkowski_reduce
from ase.units import Hartree

from deltaks import defaults
from deltaks.calculation import Calculation
from deltaks.charge_and_spin import electrons_of
from deltaks.engine.lattice.kpoints import gamma_centred, spaced
from deltaks.errors import DeltaKSError, InputError
from deltaks.jobs import Runner, serial
from deltaks.results import ase_results
from deltaks.settings import Settings
from deltaks.training.labels import Label, LabelStore, Provenance, Result, label_key

BAND_SPACING = 0.36  # 1/Å, of the mesh on which bands are stored
NEAR_EDGE = np.array([[0.05, 0.01, 0.02], [-0.02, 0.07, 0.05]])  # 1/Å from an edge; these fix its curvature


def result_of(calculation: Calculation, kpoints: np.ndarray) -> Result:
    """With the filled bands and a third as many empty ones."""
    results, count = ase_results(calculation), calculation.crystal.occupied * 4 // 3 + 1
    bands = calculation.bands(kpoints)[:, :count] * Hartree
    return Result(results["energy"], results["forces"], results["stress"], results["band_gap"], bands)


def key_of(atoms: Atoms, settings: Settings) -> str:
    return label_key(
        atoms, [settings.kpts, settings.kspacing, settings.cutoff, settings.basis, settings.pseudo]
    )


def provenance_of(calculation: Calculation, settings: Settings) -> Provenance:
    return Provenance(
        basis=settings.basis or defaults.basis_name(calculation.crystal.symbols),
        pseudo=settings.pseudo or defaults.PSEUDO,
        fingerprints={species.symbol: species.fingerprint for species in calculation.crystal.species},
        cutoff=calculation.meshes.cutoff * Hartree,
        version=version("deltaks"),
        corrections=calculation.corrections_edition,
    )


def compute_label(atoms: Atoms, settings: Settings) -> Label:
    if (state := electrons_of(atoms)).charge or state.moments:
        raise InputError(
            "it is charged, has magnetic moments or has an odd number of electrons: "
            "labels are of neutral closed shells"
        )
    kpoints, settings = settings.kpoints(atoms), replace(settings, smearing=0)
    pbe = replace(settings, method="pbe", model=None).solve(atoms, kpoints)
    hse06 = replace(settings, method="hse06", model=None).solve(atoms, kpoints, pbe.restart)

    mesh = gamma_centred(2 * spaced(minkowski_reduce(atoms.cell[:])[0], 2 * BAND_SPACING))
    mesh = pbe.crystal.to_user(mesh[pbe.system.operations.reduce(mesh)[1]])
    edges = np.unique(np.round([hse06.edges.valence.kpoint, hse06.edges.conduction.kpoint], 6), axis=0)
    near = edges[:, None] + NEAR_EDGE @ atoms.cell[:].T / (2 * np.pi)
    points = np.vstack([mesh, edges, *near])
    provenance = provenance_of(pbe, settings)
    results = result_of(hse06, points), result_of(pbe, points)
    return Label(
        key_of(atoms, settings), atoms, provenance, kpoints, points, len(mesh), pbe.crystal.occupied, *results
    )


def label_all(
    structures: Sequence[Atoms], settings: Settings, store: LabelStore, runner: Runner = serial
) -> Iterator[tuple[int, Label | DeltaKSError]]:
    """For each structure with no label yet: its index, and its label, now stored, or why it has none."""
    keys = {key_of(atoms, settings): index for index, atoms in enumerate(structures)}
    missing = [index for key, index in keys.items() if key not in store]
    if missing:
        store.check_writable()
    for index, outcome in runner(
        partial(compute_label, settings=settings), [structures[i] for i in missing], "Labels"
    ):
        if isinstance(outcome, Label):
            store.add(outcome)
        yield missing[index], outcome
