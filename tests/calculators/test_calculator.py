import json
import shutil

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.calculator import PropertyNotPresent
from ase.dft.bandgap import bandgap
from ase.dft.dos import DOS
from ase.io import read
from ase.optimize import BFGS

from deltaks.calculators import DeltaKS
from deltaks.errors import ConvergenceError, InputError, NoGapError
from deltaks.model.catalog import locate
from deltaks.settings import Settings


def test_moving_an_atom_reuses_the_last_solution(triclinic):
    triclinic.positions[1] = 0.004  # so that the move crosses the cell's boundary
    triclinic.calc = calculator = DeltaKS(kpts=(2, 2, 2))
    triclinic.get_forces()
    first = calculator.calculation.solution.steps
    triclinic.positions[1] -= 0.008
    forces = triclinic.get_forces()
    assert calculator.calculation.solution.steps <= first - 2
    np.testing.assert_allclose(forces, DeltaKS(kpts=(2, 2, 2)).get_forces(triclinic), atol=5e-4)


def test_one_calculator_serves_different_structures(cubic, triclinic):
    calculator, bromide = DeltaKS(method="pbe", kspacing=0.5), triclinic.copy()
    bromide.symbols[2] = "Br"
    for atoms in triclinic, bromide, triclinic[::-1]:
        expected = DeltaKS(method="pbe", kspacing=0.5).get_potential_energy(atoms)
        assert calculator.get_potential_energy(atoms) == pytest.approx(expected, abs=1e-4)


def test_ase_tools_read_the_scf_mesh(cubic):
    cubic.calc = calculator = DeltaKS(kpts=(2, 2, 2))
    gap = calculator.get_property("band_gap", cubic)
    assert bandgap(calculator)[0] == pytest.approx(gap, abs=1e-4)
    # Tetrahedra make spikes of the flat core bands, so they get only the 18 p electrons of iodine.
    for width, bottom, electrons, error in (0.1, -25, 34, 0.1), (0, -5.5, 18, 0.5):
        dos = DOS(calculator, width=width, window=(bottom, 0), npts=5000)
        assert np.trapezoid(dos.get_dos(), dos.get_energies()) == pytest.approx(electrons, abs=error)
    calculator.set(method="pbe")
    pbe = DeltaKS(method="pbe", kpts=(2, 2, 2)).get_property("band_gap", cubic)
    assert calculator.get_property("band_gap", cubic) == pytest.approx(pbe, abs=1e-4) and pbe < gap - 0.4


def test_an_optimiser_writes_a_trajectory(triclinic, tmp_path):
    triclinic.calc = DeltaKS(kpts=(2, 2, 2))
    with BFGS(triclinic, trajectory=str(tmp_path / "run.traj"), logfile=None) as optimiser:
        optimiser.run(steps=3)
    energies = [atoms.get_potential_energy() for atoms in ase.io.read(tmp_path / "run.traj", ":")]
    assert len(energies) == 4 and energies[3] < energies[0] - 0.02


def test_a_tin_iodide_with_almost_no_gap_converges(cubic):
    cubic.symbols[1] = "Sn"
    cubic.set_cell([6.13] * 3, scale_atoms=True)
    assert 0 < DeltaKS(method="pbe").get_property("band_gap", cubic) < 0.3


def test_the_forms_of_kpts(cubic):
    def points(**parameters):
        return {tuple(k) for k in Settings(**parameters).kpoints(cubic).round(6) % 1}

    assert points(kpts=(2, 2, 2)) == points(kpts={"size": (2, 2, 2), "gamma": True}) == points(kspacing=0.5)
    assert points(kpts={"size": (2, 1, 1)}) == points(kpts=[[0.25, 0, 0], [-0.25, 0, 0]])
    assert len(points(kpts=3.0)) == len(points(kpts={"density": 3.0})) == 27


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"method": "b3lyp"}, "unknown method"),
        ({"xc": "pbe"}, "unknown parameter"),
        ({"cutoff": 40}, "in eV"),
        ({"kspacing": float("nan")}, "positive"),
        ({"kpts": (0, 1, 1)}, "three positive"),
        ({"kpts": {"path": "GX"}}, "whole zone"),
        ({"kpts": (500, 500, 500)}, "limit"),
        ({"cutoff": 3e6}, "GB of memory"),
        ({"model": "no such model"}, "no model"),
        ({"method": "pbe", "model": "default"}, "goes with method"),
        ({"basis": "gth-dzvp-molopt-sr"}, "trained with basis"),
        ({"pseudo": "gth-pade"}, "trained with basis"),
        ({"method": "pbe", "basis": "nonsense"}, "cannot find"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_bad_parameters(cubic, parameters, message):
    with pytest.raises(InputError, match=message):
        DeltaKS(**parameters).get_potential_energy(cubic)


def test_structures_that_get_no_number(cubic):
    with pytest.raises(InputError, match="never saw Li"):
        DeltaKS().get_potential_energy(bulk("LiCl", "rocksalt", 5.1))
    with pytest.raises(InputError, match="27 valence electrons, an odd number"):
        DeltaKS(spinpol=False).get_potential_energy(cubic[:4])
    with pytest.raises(InputError, match="GB of memory"):
        DeltaKS().get_potential_energy(cubic * (7, 7, 7))
    with pytest.raises(NoGapError):
        DeltaKS(method="pbe", kpts=(3, 3, 3)).get_potential_energy(bulk("Pb"))


def test_bands_that_touch_between_the_k_points_are_no_gap():
    graphene = Atoms(
        "C2", scaled_positions=[(0, 0, 0), (1 / 3, 2 / 3, 0)], cell=[2.46, 2.46, 5, 90, 90, 120], pbc=True
    )
    with pytest.raises(NoGapError):
        DeltaKS(method="pbe", kpts=(4, 4, 1), cutoff=2000).get_property("band_gap", graphene)


def test_bonding_unlike_the_training_set_is_refused_unless_asked_for():
    chlorine = Atoms("Cl2", [(0, 0, 0), (0, 0, 2.0)], cell=[4.0, 4.0, 5.5], pbc=True)
    with pytest.raises(InputError, match="no Cl-Cl bond"):
        DeltaKS(kpts=(3, 3, 2)).get_potential_energy(chlorine)
    crushed = Atoms("CsCl", scaled_positions=[[0] * 3, [0.5] * 3], cell=[3.0] * 3, pbc=True)
    with pytest.raises(InputError, match="as far out"):
        DeltaKS(kpts=(4, 4, 4)).get_potential_energy(crushed)
    assert DeltaKS(kpts=(3, 3, 2), extrapolate=True).get_potential_energy(chlorine) < 0


@pytest.mark.parametrize("name", ["Cl2", "I2"])
def test_a_bond_between_halogens_is_refused_before_the_scf(name):
    atoms = Atoms(name, [[-0.9, 0, 0], [1.1 if name == "Cl2" else 1.8, 0, 0]], cell=[7, 6, 6], pbc=True)
    with pytest.raises(InputError, match=f"no {name[:-1]}-{name[:-1]} bond"):
        DeltaKS(progress=pytest.fail).get_potential_energy(atoms)


def test_so_is_an_organic_cation_that_no_label_had(root):
    atoms = read(root / "tests" / "calculators" / "ethylammonium.vasp")
    with pytest.raises(InputError, match="no C-C bond.*organic cation"):
        DeltaKS(kpts=(1, 1, 1), progress=pytest.fail).get_potential_energy(atoms)


@pytest.mark.parametrize("form", ["text", "file", "uncontracted file", "by element"])
def test_a_models_basis_runs_no_code(cubic, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    text = "".join(f"{symbol} S\n 1.0 open('ran','w').write('1')\n" for symbol in ("Cs", "Pb", "I"))
    (tmp_path / "mine").write_text(text)
    basis = {
        "text": text,
        "file": "mine",
        "uncontracted file": "uncmine@1s",
        "by element": {"default": [text]},
    }
    description = shutil.copytree(locate(None), tmp_path / "model") / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"basis": basis[form]}))
    with pytest.raises(InputError, match="names"):
        DeltaKS(model=description.parent).get_potential_energy(cubic)
    assert not (tmp_path / "ran").exists()


def test_the_charge_is_the_sum_of_the_initial_charges(cubic):
    cubic.set_initial_charges([1, 2, -1, -1, -1])
    cubic.calc = DeltaKS(method="pbe", kpts=(1, 1, 1))
    for electrons in 34, 33:
        cubic.get_potential_energy()
        assert cubic.calc.export_properties()["occupations"].sum() == pytest.approx(electrons)
        cubic.set_initial_charges([2, 2, -1, -1, -1])


def test_a_cutoff_meant_for_vasp_is_refused(cubic):
    with pytest.raises(InputError, match="at least 800.*ENCUT"):
        DeltaKS(cutoff=500, progress=pytest.fail).get_potential_energy(cubic)


def test_a_coarse_mesh_is_not_mistaken_for_strange_bonding(cubic):
    assert DeltaKS(kpts=(1, 1, 1)).get_potential_energy(cubic) < 0


def test_a_failure_leaves_no_stale_result(cubic):
    cubic.calc = calculator = DeltaKS(method="pbe", kpts=(2, 2, 2))
    cubic.get_potential_energy()
    calculator.set(maxiter=2)
    for _ in range(2):
        with pytest.raises(ConvergenceError, match="did not converge in 2 steps"):
            cubic.get_forces()
    with pytest.raises(PropertyNotPresent):
        calculator.get_eigenvalues()


def test_a_steady_path_is_extrapolated(triclinic):
    calculator, move = (
        DeltaKS(method="pbe", kpts=(2, 2, 2)),
        np.random.default_rng(0).normal(0, 0.004, (5, 3)),
    )
    for _ in range(5):
        triclinic.positions += move
        forces = calculator.get_forces(triclinic)
    assert calculator.calculation.solution.steps <= 2
    np.testing.assert_allclose(forces, DeltaKS(method="pbe", kpts=(2, 2, 2)).get_forces(triclinic), atol=1e-3)


def test_uncertainties_come_with_delta_alone_and_grow_away_from_the_labels(cubic):
    calculator, squeezed = DeltaKS(kpts=(3, 3, 3)), cubic.copy()
    squeezed.set_cell(cubic.cell * 0.95, scale_atoms=True)
    squeezed.rattle(0.15, 1)
    against_our_hse06 = DeltaKS(kpts=(3, 3, 3), corrections=False)
    for name in "band_gap_uncertainty", "force_uncertainty":
        usual, unusual = (np.max(calculator.get_property(name, atoms)) for atoms in (cubic, squeezed))
        assert 0 < np.max(against_our_hse06.get_property(name, cubic)) < 0.05 < usual < unusual
    with pytest.raises(InputError, match="calibrated"):
        DeltaKS(method="pbe", kpts=(1, 1, 1)).get_property("band_gap_uncertainty", cubic)
