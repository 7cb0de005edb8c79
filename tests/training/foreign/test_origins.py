"""Frames of different methods are not pooled, and `import` knows our own files' methods."""

import json

import ase.db
import ase.io
import pytest
from ase.calculators.singlepoint import SinglePointCalculator

from deltaks.calculators import DeltaKS
from deltaks.errors import InputError
from deltaks.training.foreign.exporting import export
from deltaks.training.foreign.reading import Choices, read_run
from deltaks.workflows.parameters import record


@pytest.fixture
def written(made_up, tmp_path):
    def write(name, *infos):
        frames = [made_up.copy() for _ in infos]
        for atoms, info in zip(frames, infos, strict=True):
            atoms.info, atoms.calc = info, SinglePointCalculator(atoms, **made_up.calc.results)
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        ase.io.write(path, frames)
        return path

    return write


@pytest.fixture
def calculated(made_up, tmp_path):
    """As ASE's dynamics and databases store a calculator's results, with its parameters."""

    def write(name, *settings):
        for parameters in settings:
            atoms = made_up.copy()
            atoms.calc = DeltaKS(**parameters)
            atoms.calc.atoms, atoms.calc.results = atoms.copy(), dict(made_up.calc.results)
            if name.endswith(".db"):
                ase.db.connect(tmp_path / name).write(atoms)
            else:
                with ase.io.Trajectory(tmp_path / name, "a") as file:
                    file.write(atoms)
        return tmp_path / name

    return write


@pytest.fixture
def relaxed(written):
    """A relaxation whose frames name only their job."""

    def write(folder, method, **parameters):
        path = written(f"{folder}/relax-{method}.traj", {"job": folder, "reference_cell": [1.0]})
        summary = {"methods": {method: {"parameters": {"method": method, "dispersion": "d3"} | parameters}}}
        path.with_name("relax.json").write_text(json.dumps(summary))
        return path

    return write


@pytest.mark.parametrize("suffix", ["traj", "extxyz"])
@pytest.mark.parametrize("change", [{"method": "pbe"}, {"method": "hse06"}, {"dispersion": "d3bj"}])
def test_methods_in_the_frames_info(change, suffix, written, tmp_path):
    first = {"method": "delta", "dispersion": "none"}
    one, same = written(f"a.{suffix}", first), written(f"b.{suffix}", first)
    both = written(f"both.{suffix}", first, first | change)
    for paths in [one, written(f"c.{suffix}", first | change)], [both]:
        with pytest.raises(InputError, match="several functionals"):
            export(paths, tmp_path / "out", mix_sources=True)
    with pytest.raises(InputError, match="split the file"):
        read_run(both)
    assert export([one, same], tmp_path / "out").frames == 2


@pytest.mark.parametrize("suffix", ["traj", "db"])
@pytest.mark.parametrize(
    "change", [{"method": "pbe"}, {"dispersion": "d3"}, {"corrections": False}, {"model": "/gone/my-model"}]
)
def test_methods_in_the_calculators_parameters(change, suffix, calculated, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(DeltaKS, "set", lambda self, **parameters: self.parameters.update(parameters))
        one, same = calculated(f"a.{suffix}", {}), calculated(f"b.{suffix}", {"method": "delta"})
        mixed = [one, calculated(f"c.{suffix}", change)], [calculated(f"both.{suffix}", {}, change)]
    for paths in mixed:
        with pytest.raises(InputError, match="the frames are of several"):
            export(paths, tmp_path / "out")
    assert export([one, same], tmp_path / "out").frames == 2


def test_methods_recorded_beside_a_relaxation(relaxed, tmp_path):
    one = relaxed("a", "delta", model="0123")
    for cause, other in {
        "PBE": relaxed("b", "pbe"),
        "functionals": relaxed("c", "delta", model="0123", dispersion=None),
        "models": relaxed("d", "delta", model="4567"),
        "corrections": relaxed("e", "delta", model="0123", corrections=1),
    }.items():
        with pytest.raises(InputError, match=cause):
            export([one, other], tmp_path / "out")
    assert export([one, relaxed("f", "delta", model="0123")], tmp_path / "out").frames == 2
    assert read_run(one).target == "Δ-KS+D3"
    with pytest.raises(InputError, match="computed with Δ-KS"):
        read_run(one, Choices(target="HSE06"))


def test_a_relaxation_goes_with_dynamics_of_its_method(relaxed, calculated, tmp_path):
    paths = [relaxed("a", **record({"dispersion": "d3"})), calculated("md.traj", {"dispersion": "D3"})]
    assert export(paths, tmp_path / "out").frames == 2


def test_what_is_not_recorded_is_not_assumed(relaxed, written, tmp_path):
    known, alone = relaxed("a", "pbe"), relaxed("b", "pbe")
    alone.with_name("relax.json").unlink()
    for other in alone, written("plain.extxyz", {}):
        with pytest.raises(InputError, match="--mix-sources"):
            export([known, other], tmp_path / "out")
        assert export([known, other], tmp_path / "out2", overwrite=True, mix_sources=True).frames == 2
    assert read_run(alone, Choices(target="PBE+D3")).usable
    for choices, cause in (Choices(), "--target"), (Choices(target="HSE06"), "computed with PBE"):
        with pytest.raises(InputError, match=cause):
            read_run(alone, choices)


def test_vasps_functionals_are_not_pooled(outcar, vasprun, tmp_path):
    with pytest.raises(InputError, match=r"several functionals \(HSE06, PBEsol\)"):
        export([outcar(), vasprun()], tmp_path / "out")
