import numpy as np
import pytest
from ase.build import bulk
from ase.units import Hartree

from deltaks.calculators import DeltaKS


def test_an_odd_mesh_still_finds_the_edges_at_r(cubic):
    calculator = DeltaKS(method="pbe", kpts=(3, 3, 3))
    gap = calculator.get_property("band_gap", cubic)
    at_r = calculator.calculation.bands(np.full((1, 3), 0.5))[0] * Hartree
    assert gap == pytest.approx(at_r[17] - at_r[16], abs=1e-4)
    assert calculator.results["vbm_kpoint"] == pytest.approx([0.5] * 3)


def test_silicon_has_its_conduction_minimum_85_percent_of_the_way_to_x():
    atoms = bulk("Si", a=5.43)
    calculator = DeltaKS(method="pbe", kpts=(4, 4, 4), basis="gth-dzvp")
    gap = calculator.get_property("band_gap", atoms)
    line = calculator.calculation.bands(np.linspace(0, 1, 201)[:, None] * [0.5, 0, 0.5]) * Hartree
    assert gap == pytest.approx(line[:, 4].min() - line[0, 3], abs=2e-4)
    assert gap == pytest.approx(0.6, abs=0.08)
    assert np.abs(calculator.results["cbm_kpoint"]).max() == pytest.approx(0.425, abs=0.015)
    assert calculator.results["direct_gap"] == pytest.approx(line[0, 4] - line[0, 3], abs=1e-3)


def test_no_random_k_point_beats_the_search(triclinic):
    triclinic.rattle(0.2, seed=1)
    calculator = DeltaKS(method="pbe", kpts=(2, 2, 2))
    calculator.get_potential_energy(triclinic)
    calculation, rng = calculator.calculation, np.random.default_rng(0)
    edges = calculation.edges
    near = edges.valence.kpoint + rng.normal(0, 0.03, (100, 3))
    bands = calculation.bands(np.vstack([rng.uniform(size=(300, 3)), near]))
    assert bands[:, 16].max() < edges.valence.energy + 1e-5
    assert bands[:, 17].min() > edges.conduction.energy - 1e-5
