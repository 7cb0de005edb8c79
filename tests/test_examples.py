"""The calculator's examples, at small size."""

import runpy

import numpy as np
import pytest
from ase.build import bulk

COARSE = {"kpts": (2, 2, 2)}


@pytest.fixture
def example(root):
    return lambda name: runpy.run_path(root / "examples" / "calculator" / f"{name}.py")["main"]


def test_relaxation(example):
    results = example("relaxation")("cubic", fmax=0.03, **COARSE)
    assert np.abs(results["stress"]).max() < 8e-4
    assert results["band_gap"] - results["band_gap_soc"] == pytest.approx(1.15, abs=0.2)


def test_phonons(example):
    """Infrared spectra put the transverse optical mode of CsI near 8 meV."""
    energies = example("phonons")(bulk("CsI", "cesiumchloride", 4.57), 1, kpts=(3, 3, 3), method="pbe")
    np.testing.assert_allclose(energies[0], [0, 0, 0, 8, 8, 8], atol=1.5)


def test_dynamics(example):
    _, energies, gaps = example("dynamics")(3, **COARSE).T
    assert np.ptp(energies) < 5e-4 and np.ptp(gaps) > 0.005


def test_bowing(example):
    gaps, bowing = example("bowing")(("CsPbI3", "CsPbI2Br", "CsPbBr3"), "cubic", 1, fmax=1.0, **COARSE)
    assert gaps[0] < gaps[2] and 0 < bowing < 2


def test_mean_field(example):
    scalar, coupled = example("mean_field")(2)
    assert scalar - coupled == pytest.approx(1.15, abs=0.15)
