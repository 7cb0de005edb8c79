import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyscf import gto
from scipy.spatial.transform import Rotation

from deltaks.engine.eigensolver import orthonormaliser
from deltaks.engine.harmonics import rotation_matrix, solid_harmonics
from deltaks.engine.products import fast_products
from deltaks.engine.radial import Gaussians, Shells
from deltaks.engine.twocentre import TwoCentre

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
