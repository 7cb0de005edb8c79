"""Bands, densities of states, relaxations and equations of state."""

import json

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.constraints import FixAtoms
from monty.serialization import loadfn
from pymatgen.electronic_structure.core import OrbitalType

from deltaks.calculators import DeltaKS
from deltaks.errors import ConvergenceError, InputError, UnfinishedError
from deltaks.jobs import serial
from deltaks.workflows import bands, dos, eos, relax

COARSE = {"method": "pbe", "kpts": (2, 2, 2)}
OPTIONS = "--method", "pbe", "--kpts", 2, 2, 2


@pytest.fixture
def salt():
    return bulk("CsI", "cesiumchloride", 4.6)


def test_bands_overlay_methods_and_export(run, cubic, tmp_path):
    ase.io.write(file := tmp_path / "a.cif", cubic)
    status, output = run("bands", file, "-o", tmp_path, *OPTIONS, "--method", "delta", "--soc", "--json")
    found = json.loads(output)["methods"]
    assert status == 0 and found["delta"]["band_gap"] > found["pbe"]["band_gap"] + 0.3
    exported = loadfn(tmp_path / "bands-delta.pymatgen.json")
    assert exported.get_band_gap()["energy"] == pytest.approx(found["delta"]["band_gap"], abs=2e-3)
    assert [branch["name"] for branch in exported.branches][:2] == ["\\Gamma-X", "X-M"]
    table = np.loadtxt(tmp_path / "bands-delta.csv", delimiter=",", skiprows=1)
    assert len(table) == 200 and table[:, 4 + 33].max() == pytest.approx(0, abs=1e-3)
    assert (tmp_path / "bands.png").stat().st_size > 0 < (tmp_path / "bands.pdf").stat().st_size


def test_masses_and_dos_of_a_cubic_cell(cubic):
    cubic.calc = DeltaKS(**COARSE)
    found, states = bands(cubic, "Γ-x-m|m-r", 30), dos(cubic, width=0.02)
    spectrum = cubic.calc.calculation.spectrum
    curvature = spectrum.solvers[0].at(spectrum.extrema.valence.kpoint)[2][0]  # from perturbation theory
    np.testing.assert_allclose(found.summary["hole_mass"]["principal"], -1 / curvature[0, 0], rtol=0.01)
    assert found.path.path == "GXM,MR" and found.summary["electron_mass"]["bands"] == 3

    energies, gap = states.energies - states.zero, found.summary["band_gap"]
    assert states.total[energies < gap / 2].sum() * 0.01 == pytest.approx(34, abs=0.01)
    assert states.total[(energies > 0.1) & (energies < gap - 0.1)].max() < 1e-6
    top, bottom = np.abs(energies + 0.5) < 0.5, np.abs(energies - gap - 0.5) < 0.5
    assert [max(states.by_orbital, key=lambda n: states.by_orbital[n][w].sum()) for w in (top, bottom)] == [
        "I p",
        "Pb p",
    ]
    exported = states.to_pymatgen()
    exported = type(exported).from_dict(json.loads(exported.to_json()))
    lead = exported.get_element_spd_dos("Pb")[OrbitalType.p].get_densities()
    np.testing.assert_allclose(lead, states.by_orbital["Pb p"], atol=1e-4)


def test_symmetry_does_not_change_the_projections():
    atoms = bulk("CsI", "wurtzite", 6.0)  # screw axes, and rotations that mix the harmonics
    atoms.calc = DeltaKS(method="pbe", kpts=(1, 1, 1), cutoff=800, soc=True)
    reduced = dos(atoms, width=0.2, spacing=0.35)
    system = atoms.calc.calculation.system
    system.operations = system.operations.identity()
    whole = dos(atoms, width=0.2, spacing=0.35)
    low = whole.energies < whole.zero + 1
    np.testing.assert_allclose(
        reduced.projected[low].sum(0) / 100, whole.projected[low].sum(0) / 100, atol=1e-3
    )
    assert whole.total[low].sum() * 0.01 == pytest.approx(32, abs=0.01)


def test_a_metal_has_a_dos_and_no_gap(run, tmp_path):
    ase.io.write(file := tmp_path / "a.cif", bulk("Pb"))
    status, output = run("dos", file, "-o", tmp_path, *OPTIONS, "--smearing", 0.2, "--spacing", 0.3)
    energies, total = np.loadtxt(tmp_path / "dos-pbe.csv", delimiter=",", skiprows=1).T[:2]
    assert status == 0 and "Band gap  none" in output and np.interp(0, energies, total) > 0.2


def test_a_relaxation_resumes_and_keeps_its_steps(run, salt, tmp_path):
    salt.positions[1] += 0.1, 0.05, 0
    salt.constraints = FixAtoms([0])
    ase.io.write(file := tmp_path / "POSCAR", salt)
    command = "relax", file, "-o", tmp_path, "--method", "pbe", "--kpts", 3, 3, 3, "--cell", "--json"
    message, output = run(*command, "--steps", 1)
    assert "after 1 steps" in message and output == "" and not (tmp_path / "relax-pbe.cif").exists()
    assert "step 2 of the relaxation failed" in (cause := run(*command, "--maxiter", 1)[0]) and "SCF" in cause
    assert "other settings" in run(*command, "--dispersion", "none")[0]
    first = [frame.get_potential_energy() for frame in ase.io.read(tmp_path / "relax-pbe.traj", ":")]
    found = json.loads(run(*command)[1])
    energies = [frame.get_potential_energy() for frame in ase.io.read(tmp_path / "relax-pbe.traj", ":")]
    assert len(first) == 2 and energies[:2] == first and found["converged"] and found["dispersion"] == "d3"
    relaxed = ase.io.read(tmp_path / "relax-pbe.extxyz")
    np.testing.assert_allclose(relaxed.get_scaled_positions(False), [[0] * 3, [0.5] * 3], atol=5e-3)
    relaxed.calc = DeltaKS(method="pbe", kpts=(3, 3, 3), dispersion="d3")
    assert relaxed.get_potential_energy() == pytest.approx(found["energy"], abs=1e-3)
    assert np.abs(relaxed.get_stress()).max() < 3e-4


def test_keeping_symmetry_removes_noise(salt):
    salt.rattle(0.001)
    relaxed = relax(salt, keep_symmetry=True, **COARSE).atoms
    np.testing.assert_allclose(np.diff(relaxed.get_scaled_positions(False), axis=0), 0.5, atol=1e-9)


def test_an_eos_keeps_its_points_and_agrees_with_the_pressure(salt, tmp_path):
    asked, scales = [], np.linspace(0.88, 1.16, 5)

    def runner(function, items, name):
        asked.append(len(items))
        yield from serial(function, items[:4])
        yield from [(4, ConvergenceError("no luck"))][: len(items) // 5]

    job = {"store": tmp_path / "points.json", "runner": runner, "method": "pbe", "kpts": (3, 3, 3)}
    with pytest.raises(UnfinishedError, match="1 of 5 volumes failed.*1.160.*no luck") as stop:
        eos(salt, scales, **job)
    assert len(stop.value.partial.column("energy")) == 4 and "volume" not in stop.value.partial.summary
    found = eos(salt, scales, **job)
    volumes = found.column("volume")
    slopes = (found.fitted(volumes + 0.01) - found.fitted(volumes - 0.01)) / 0.02
    np.testing.assert_allclose(-slopes, found.column("pressure"), atol=3e-4)
    assert asked == [5, 1] and found.summary["dispersion"] == "d3"
    with pytest.raises(InputError, match="another structure"):
        eos(salt * (2, 1, 1), scales, **job)


def test_scf_on_several_orderings(run, salt, tmp_path):
    salt.symbols[0] = "Rb"
    strained = salt.copy()
    strained.set_cell(salt.cell * 1.03, scale_atoms=True)
    ase.io.write(file := tmp_path / "a.extxyz", [salt, strained])
    found = json.loads(run("scf", file, "--all", *OPTIONS, "--json")[1])
    gaps = [row["band_gap"] for row in found["structures"]]
    assert [found["band_gap_mean"], found["band_gap_std"]] == pytest.approx(
        [np.mean(gaps), np.ptp(gaps) / 2**0.5]
    )
    message, output = run("scf", file, "--all", *OPTIONS, "--maxiter", 1)
    assert "2 of 2 structures failed" in message and "mean" not in output


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["bands", "--path", "GQ"], "points: G, M, R, X"),
        (["bands", "--points", 0], "from 2 to"),
        (["bands", "--method", "pbe,b3lyp"], "unknown method"),
        (["dos", "--width", -1], "width"),
        (["relax", "--fmax", 0], "fmax"),
        (["eos", "--volumes", 90, 110], "times the cell's"),
        (["eos", "--relaxed", "all"], "shape, positions, none"),
    ],
)
def test_bad_options(run, root, tmp_path, arguments, cause):
    message, output = run(*arguments, root / "examples/CsPbI3.cif", "-o", tmp_path)
    assert cause in message and output == "" and not any(tmp_path.iterdir())
