import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from e3nn import o3
from hypothesis import given
from hypothesis import strategies as st

from deltaks.engine.basis.harmonics import rotation_matrix
from deltaks.errors import InputError
from deltaks.model.catalog import locate, shipped_elements
from deltaks.model.deepks import DeePKS
from deltaks.model.description import Projectors
from deltaks.model.electronic import Polynomial
from deltaks.model.storage import load_model, save_model

MODEL = load_model()
ELECTRONIC = Polynomial(1, Projectors(), cross=True), DeePKS(Projectors())
seeds = st.integers(0, 2**31)


def draw(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def test_harmonics_are_those_of_e3nn():
    directions = torch.nn.functional.normalize(draw(0, 20, 3))
    for l, values in enumerate(MODEL.geometric.harmonics(directions)):
        np.testing.assert_allclose(values, o3.spherical_harmonics(l, directions, True, "norm"), atol=1e-12)


@given(seeds)
def test_the_geometric_part_ignores_rotations_and_reflections(seed):
    vectors, kinds = 4 * draw(seed, 30, 3), torch.arange(3)
    centres, others = torch.arange(30) % 3, torch.arange(30) // 10
    turned = vectors @ torch.linalg.qr(draw(seed + 1, 3, 3))[0]
    energies = [MODEL.geometric(v, centres, others, kinds).item() for v in (vectors, turned)]
    assert energies[0] == pytest.approx(energies[1], abs=1e-11)


@given(seeds, st.sampled_from(ELECTRONIC))
def test_slopes_are_the_derivatives_of_the_invariants(seed, electronic):
    density, u, v = draw(seed, 2, 45, 45), draw(seed + 1, 2, 45, 1), draw(seed + 2, 2, 45, 1)
    density = density + density.mT
    above, below = (electronic.invariants(density + step * u @ v.mT) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(electronic.slopes(density, u, v)[:, 0], (above - below) / 2e-6, atol=1e-4)


@given(seeds, st.sampled_from(ELECTRONIC))
def test_the_electronic_part_ignores_rotations_and_reflections(seed, electronic):
    rotation = torch.linalg.qr(draw(seed + 1, 3, 3))[0]
    blocks = [
        rotation_matrix(l, rotation) for l in range(len(electronic.spans)) for _ in range(electronic.radial)
    ]
    turn = torch.block_diag(*blocks)
    density = draw(seed, 2, len(turn), len(turn))
    np.testing.assert_allclose(
        electronic.invariants(turn @ density @ turn.T), electronic.invariants(density), atol=1e-9
    )


def test_a_saved_model_loads_unchanged(tmp_path):
    save_model(MODEL, tmp_path)
    loaded = load_model(tmp_path)
    assert loaded.description == MODEL.description
    assert all(torch.equal(value, loaded.state_dict()[name]) for name, value in MODEL.state_dict().items())
    assert shipped_elements() == set(loaded.description.elements) >= {"Cs", "Sn", "Pb", "Cl", "Br", "I"}


def test_damaged_and_newer_models_are_refused(tmp_path):
    folder = shutil.copytree(locate(None), tmp_path / "model")
    (weights := folder / "model.safetensors").write_bytes(weights.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        load_model(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer"):
        load_model(folder)
    (folder / "model.json").write_text("[")
    with pytest.raises(InputError, match="does not hold"):
        load_model(folder)


def test_the_model_knows_nothing_of_its_hosts():
    script = "import sys, deltaks.model.storage; print({'pyscf', 'ase', 'typer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
