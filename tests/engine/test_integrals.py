import numpy as np
import pytest
import torch
from ase.build import bulk
from hypothesis import given
from hypothesis import strategies as st
from pyscf import gto
from pyscf.dft import libxc
from scipy.spatial.transform import Rotation

from deltaks.calculators import DeltaKS
from deltaks.engine.basis.harmonics import rotation_matrix, solid_harmonics
from deltaks.engine.basis.radial import Gaussians, Shells
from deltaks.engine.basis.two_centre import TwoCentre
from deltaks.engine.grid import meshes
from deltaks.engine.grid.products import fast_products
from deltaks.engine.scf.eigensolver import orthonormaliser
from deltaks.terms import xc
from deltaks.terms.density import DensityFunctionals

vectors = st.tuples(*[st.floats(-4, 4)] * 3)
shells = st.tuples(st.integers(0, 3), st.floats(0.1, 6))


@given(shells, shells, vectors, st.booleans())
def test_two_centre_integrals_match_libcint(left, right, vector, kinetic):
    basis = {
        name: [[l, [exponent, 1.0]]] for name, (l, exponent) in zip(["He", "Ne"], [left, right], strict=True)
    }
    molecule = gto.M(atom=[("He", (0, 0, 0)), ("Ne", vector)], unit="Bohr", basis=basis)
    expected = molecule.intor("int1e_kin" if kinetic else "int1e_ovlp")[: 2 * left[0] + 1, 2 * left[0] + 1 :]
    sides = [Shells.tabulate([[Gaussians(l, (a,), (gto.gto_norm(l, a),))]], 1e-7) for l, a in (left, right)]
    zero = torch.zeros(1, dtype=torch.long)
    found = TwoCentre(*sides, torch.device("cpu"), kinetic)(
        torch.tensor([vector], dtype=torch.float64), zero, zero
    )
    np.testing.assert_allclose(
        found[0, left[0] ** 2 :, right[0] ** 2 :], expected, atol=2e-4 if kinetic else 1e-5
    )


@given(vectors, vectors, st.integers(0, 3), st.sampled_from([1, -1]))
def test_rotation_matrices_rotate_harmonics(axis, vector, l, parity):
    rotation, vector = (
        parity * torch.tensor(Rotation.from_rotvec(axis).as_matrix()),
        torch.tensor(vector).double(),
    )
    rotated, plain = (solid_harmonics(v[:, None], l)[l] for v in (rotation @ vector, vector))
    np.testing.assert_allclose(rotation_matrix(l, rotation) @ plain, rotated, atol=1e-10)


def test_a_linearly_dependent_function_is_left_out():
    functions = torch.randn(8, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    functions = torch.cat([functions, functions[:, :1] + 1e-6], 1)
    overlap = (functions.T @ functions)[None]
    basis = orthonormaliser(overlap)
    assert torch.linalg.eigvalsh(basis.mT @ overlap @ basis)[0].tolist() == pytest.approx([0, 1, 1, 1, 1])


def test_fast_products_keep_single_precision_and_restore_the_setting():
    before = torch.backends.mkldnn.matmul.fp32_precision
    a = torch.rand(4, 200, 300, generator=torch.Generator().manual_seed(0))
    with fast_products():
        np.testing.assert_allclose(a @ a.mT, a.double() @ a.double().mT, rtol=5e-6)
    assert torch.backends.mkldnn.matmul.fp32_precision == before


def test_a_second_mesh_for_hard_atoms_changes_nothing(monkeypatch):
    atoms = bulk("AgCl", "rocksalt", 5.7)
    atoms.rattle(0.1, 1)
    split, whole = (DeltaKS(method="pbe", kpts=(2, 2, 2)) for _ in range(2))
    forces = split.get_forces(atoms)
    monkeypatch.setattr(meshes, "LEAST_SAVING", 100)
    np.testing.assert_allclose(forces, whole.get_forces(atoms), atol=3e-3)
    assert split.get_potential_energy(atoms) == pytest.approx(whole.get_potential_energy(atoms), abs=3e-4)
    assert [len(c.calculation.term(DensityFunctionals).collocation.levels) for c in (split, whole)] == [2, 1]


@given(st.sampled_from(["PBE", "HSE06 - PBE"]), st.integers(0, 2**31))
def test_the_tabulated_functionals_are_libxcs(functional, seed):
    rng = np.random.default_rng(seed)
    density = 10 ** rng.uniform(-4, 0.5, 200)
    fields = np.vstack([density, rng.normal(0, 5, (3, 200)) * density ** (4 / 3)])
    per_electron, (by_density, by_sigma, *_), *_ = libxc.eval_xc(functional, fields)
    slopes = torch.empty(4, 200)
    found = xc.energy_density(xc._table(functional, slopes.device), torch.tensor(fields).float(), slopes)
    np.testing.assert_allclose(found.numpy() / density ** (4 / 3), per_electron / np.cbrt(density), atol=1e-5)
    np.testing.assert_allclose(slopes[0].numpy() / np.cbrt(density), by_density / np.cbrt(density), atol=2e-3)
    np.testing.assert_allclose(slopes[1:], 2 * by_sigma * fields[1:], atol=2e-4)
