from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from hypothesis import settings
from pyscf.pbc import gto

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def structures():
    folder = ROOT.parent / "shared" / "data" / "structures"
    if not folder.is_dir():
        pytest.skip("the published structures are not here")
    return folder


@pytest.fixture
def cubic():
    sites = np.vstack([[0.5] * 3, [0] * 3, np.eye(3) / 2])
    return Atoms("CsPbI3", scaled_positions=sites, cell=[6.29] * 3, pbc=True)


@pytest.fixture
def triclinic(cubic):
    """Cubic cells and real k-points hide errors of sign and conjugation."""
    cubic.symbols[1] = "Sn"
    strain = np.array([[0.02, 0.03, -0.01], [0.0, 0.01, 0.025], [0.015, 0.0, 0.03]])
    cubic.set_cell(cubic.cell @ (np.eye(3) + strain), scale_atoms=True)
    cubic.rattle(0.1, seed=5)
    return cubic


@pytest.fixture(scope="session")
def silicon():
    """Triclinic, and with an atom outside the cell. Small enough for stock PySCF."""
    lattice = [[0.1, 2.75, 2.65], [2.7, 0.05, 2.8], [2.72, 2.6, -0.15]]
    atom = "Si 0.05 -0.02 0.0; Si 4.15 4.0 1.2"
    return gto.M(a=lattice, atom=atom, basis="gth-szv", pseudo="gth-pbe", ke_cutoff=40, verbose=0)
