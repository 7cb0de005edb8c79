import gzip

import ase.io
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from ase.units import Bohr, Hartree
from hypothesis import given
from hypothesis import strategies as st

from deltaks.errors import InputError
from deltaks.training.foreign.bands import MOST_POINTS, Bands
from deltaks.training.foreign.reading import Choices, find_runs, read_run
from deltaks.training.foreign.vasp import check_local_moments

HSE06 = Choices(target="hse06")


def assert_holds(frame, atoms):
    assert not frame.refusal and list(frame.atoms.symbols) == list(atoms.symbols)
    assert frame.energy == pytest.approx(atoms.get_potential_energy(), abs=1e-6)
    np.testing.assert_allclose(frame.atoms.cell, atoms.cell, atol=1e-6)
    np.testing.assert_allclose(frame.atoms.positions, atoms.positions, atol=1e-6)
    np.testing.assert_allclose(frame.forces, atoms.get_forces(), atol=1e-7)
    np.testing.assert_allclose(frame.stress, atoms.get_stress(), atol=1e-8)


@pytest.mark.parametrize(
    ("code", "tags", "target"),
    [
        ("outcar", {}, "HSE06"),
        ("outcar", {"NWRITE": 0}, "HSE06"),
        ("outcar", {"ISPIN": 2}, "HSE06"),
        ("outcar", {"ISPIN": 2, "moments": [0, 0], "incar": {"MAGMOM": "3 -3"}}, "HSE06"),
        ("vasprun", {}, "PBEsol"),
        ("vasprun", {"ISPIN": 2}, "PBEsol"),
        ("vasprun", {"ISPIN": 2, "moments": [0, 0], "initial": [3, -3]}, "PBEsol"),
        ("abacus", {}, "HSE06"),
        ("abacus", {"nspin": 2}, "HSE06"),
        ("abacus", {"later": True}, "HSE06"),
        ("abacus", {"later": True, "nspin": 2, "calculation": "relax"}, "HSE06"),
        ("abacus", {"later": True, "calculation": "md"}, "HSE06"),
    ],
)
def test_each_code_gives_ases_units_and_signs(code, tags, target, made_up, request):
    run = read_run(request.getfixturevalue(code)(**tags))
    (frame,) = run.frames
    assert_holds(frame, made_up)
    assert run.target == target and not run.masks()
    assert frame.bands.occupied == 8 and frame.bands.gap == pytest.approx(3.8 + 0.4)
    assert [0.25, 0.125, 0] in frame.bands.kpoints.tolist()


def test_both_of_vasps_files_are_one_run_of_one_source(outcar, vasprun, made_up, tmp_path):
    text, xml = outcar(), vasprun(PSTRESS=20.0)
    assert read_run(text).source == read_run(xml).source != read_run(outcar(ENCUT=500)).source
    assert_holds(read_run(xml).frames[0], made_up)
    (zipped := tmp_path / "deeper/OUTCAR.gz").parent.mkdir()
    zipped.write_bytes(gzip.compress(text.read_bytes().replace(b"\n", b"\r\n")))
    assert find_runs([tmp_path, text]) == [xml, zipped]
    assert_holds(read_run(zipped).frames[0], made_up)


def test_unconverged_steps_are_named_and_the_rest_keep_their_own_results(outcar, vasprun, abacus):
    flags = True, False, True, True, False
    runs = [
        lambda: outcar([5 if good else 60 for good in flags]),
        lambda: vasprun([3 if good else 6 for good in flags]),
        lambda: abacus("md", flags),
        lambda: abacus("cell-relax", flags),
        lambda: abacus("md", flags, later=True),
        lambda: abacus("cell-relax", flags, later=True),
    ]
    for path in (write() for write in runs):
        run = read_run(path)
        assert run.refusals() == ["frames 1, 4: its electronic steps did not converge"]
        found = [(frame.index, frame.energy, frame.atoms.positions[0, 0]) for frame in run.usable]
        np.testing.assert_allclose(found, [(0, -6, 0), (2, -8, 0.02), (3, -9, 0.03)], atol=1e-6)
        assert [frame.energy for frame in read_run(path, Choices(every=3)).frames] == [-6, -9]


def test_the_source_does_not_depend_on_the_wording(outcar, abacus):
    assert read_run(outcar()).source == read_run(outcar(NWRITE=0)).source
    assert read_run(abacus()).source == read_run(abacus(later=True)).source


@pytest.mark.parametrize("code", ["outcar", "vasprun"])
@pytest.mark.parametrize("channels", [1, 2])
def test_electrons_above_the_gap_are_counted_over_both_channels(code, channels, request):
    (frame,) = read_run(request.getfixturevalue(code)(ISPIN=channels, spill=1e-4)).frames
    assert frame.bands.promoted == pytest.approx(2e-4)


def test_a_parameter_that_overflows_its_field_costs_nothing(vasprun):
    path = vasprun(KINTER=123456, ALGO="38")
    path.write_text(path.read_text().replace(">123456<", ">******<"))
    assert read_run(path).usable


def test_bands_go_only_to_the_step_that_they_belong_to(vasprun):
    path = vasprun((3, 3))
    assert [bool(frame.bands) for frame in read_run(path).frames] == [False, True]
    assert read_run(path, Choices(every=2)).frames[0].bands is None


@pytest.mark.parametrize("code", ["outcar", "vasprun"])
def test_a_cut_file_gives_only_finished_steps(code, request, made_up):
    path = request.getfixturevalue(code)((3, 3))
    text, counts = path.read_text(), set()
    for length in [*range(0, len(text) - 50, 211), text.rfind("-7.0") + 2]:
        path.write_text(text[:length])
        try:
            run = read_run(path)
        except InputError as error:
            assert "truncated" in str(error)
            counts.add(0)
        else:
            assert "no ending" in run.masks()[0]
            assert_holds(run.frames[0], made_up)
            counts.add(len(run.frames))
    assert counts == {0, 1}


def test_nan_is_masked_and_a_band_run_gives_only_bands(outcar):
    run = read_run(outcar(forces=np.full((2, 3), np.nan)))
    assert run.frames[0].quantities == ["energy", "stress", "bands"] and "NaN in the forces" in run.masks()[0]
    run = read_run(outcar(ICHARG=11, spill=0.2))
    assert run.frames[0].quantities == ["bands"] and "fixed density" in run.masks()[0]
    assert "no usable" in read_run(outcar(ICHARG=11, bands=[])).refusals()[0]


def test_smeared_and_metallic_frames_are_refused(outcar, vasprun):
    assert "smeared" in read_run(outcar(spill=0.01)).refusals()[0]
    assert read_run(vasprun((3, 3), entropy=0.01)).usable == []
    assert "overlap" in read_run(outcar(bands=np.arange(12) + np.array([[0], [2], [0]]))).refusals()[0]
    assert read_run(outcar(spill=1e-4)).usable


@pytest.mark.parametrize(
    ("code", "tags", "cause"),
    [
        ("outcar", {"LSORBIT": "T"}, "spin-orbit"),
        ("outcar", {"NELECT": 18}, "charged"),
        ("vasprun", {"ISPIN": 2, "splitting": 0.3}, "spin-polarised"),
        ("vasprun", {"NELECT": 14.0}, "charged"),
        ("abacus", {"nspin": 4}, "spin-orbit"),
        ("vasprun", {"ISPIN": 2, "moments": [1, -1]}, "spin-polarised"),
        ("vasprun", {"ISPIN": 2, "initial": [3, -3]}, "antiferromagnet"),
        ("outcar", {"ISPIN": 2, "splitting": 0.3}, "spin-polarised"),
        ("outcar", {"ISPIN": 2, "moment": 2, "bands": []}, "spin-polarised"),
        ("outcar", {"ISPIN": 2, "moments": [1, -1]}, "spin-polarised"),
        ("outcar", {"ISPIN": 2, "incar": {"MAGMOM": "1*3.0 1*-3.0"}}, "antiferromagnet"),
        ("outcar", {"NWRITE": 0, "NELECT": 18}, "charged"),
        ("abacus", {"nspin": 2, "magnetism": 2.8}, "spin-polarised"),
        ("abacus", {"nspin": 2, "magnetism": 2.8, "later": True}, "spin-polarised"),
        ("abacus", {"nelec": 18, "later": True}, "charged"),
        ("abacus", {"nelec_delta": 2}, "charged"),
        ("abacus", {"calculation": "nscf"}, "nscf"),
    ],
)
def test_other_physics_is_refused(code, tags, cause, request):
    with pytest.raises(InputError, match=cause):
        read_run(request.getfixturevalue(code)(**tags))


def test_an_antiferromagnet_takes_two_atoms_with_open_shells():
    check_local_moments(None, None, ["Sr", "Ti", "O", "O", "O"])
    with pytest.raises(InputError, match="antiferromagnet"):
        check_local_moments(None, None, ["Ni", "Ni", "O", "O"])


def test_the_functional_is_named_as_it_was_run(outcar, abacus):
    for name, tags in {
        "PBE0": {"HFSCREEN": 0},
        "HSE06+D3": {"IVDW": 11, "HFSCREEN": 0.207},
        "PBE": {"LHFCALC": "F"},
        "r2SCAN": {"LHFCALC": "F", "METAGGA": "R2SCAN"},
        "PBE(0.43 EXACT, 0.2/Å)": {"AEXX": 0.43},
    }.items():
        assert read_run(outcar(**tags)).target == name
    assert read_run(abacus(vdw_method="d3_0")).target == "HSE06+D3"
    with pytest.raises(InputError, match="computed with PBE0, and the target is HSE06"):
        read_run(outcar(HFSCREEN=0), HSE06)
    with pytest.raises(InputError, match="our own labels"):
        Choices(source="deltaks VASP")


def test_deepks_arrays(made_up, tmp_path):
    virial = -made_up.get_stress(voigt=False) * made_up.get_volume()
    np.save(tmp_path / "atom.npy", [np.c_[made_up.numbers, made_up.positions / Bohr]] * 2)
    np.save(tmp_path / "energy.npy", np.full((2, 1), -6 / Hartree))
    np.save(tmp_path / "force.npy", [made_up.get_forces() * Bohr / Hartree] * 2)
    np.save(tmp_path / "stress.npy", [virial.ravel() / Hartree] * 2)
    np.save(tmp_path / "orbital.npy", np.ones((2, 8)))
    with pytest.raises(InputError, match="--target"):
        read_run(tmp_path)
    with pytest.raises(InputError, match="--box"):
        read_run(tmp_path, HSE06)
    assert_holds(read_run(tmp_path, Choices(target="PBE", box=made_up.cell[:].ravel())).frames[1], made_up)
    np.save(tmp_path / "box.npy", [made_up.cell[:].ravel() / Bohr] * 2)
    np.save(tmp_path / "conv.npy", [True, False])
    run = read_run(tmp_path, HSE06)
    assert_holds(run.frames[0], made_up)
    assert "orbital.npy" in run.masks()[0] and "frame 1" in run.refusals()[0]
    np.save(tmp_path / "force.npy", np.zeros((3, 2, 3)))
    with pytest.raises(InputError, match="force.npy has the shape"):
        read_run(tmp_path, HSE06)


@pytest.mark.parametrize("unit", [b"Angstrom\n", b"\xef\xbb\xbfangstrom\r\n", b"A\nA\n"])
def test_deepks_in_angstrom_and_with_charges(unit, made_up, tmp_path):
    virial = -made_up.get_stress(voigt=False) * made_up.get_volume()
    arrays = {
        "atom": np.c_[made_up.numbers, made_up.positions],
        "box": made_up.cell[:],
        "energy": -6 / Hartree,
        "force": made_up.get_forces() / Hartree,
        "stress": virial / Hartree,
    }
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", [values] * 2)
    np.save(tmp_path / "charge.npy", [0, -1])
    (tmp_path / "unit.raw").write_bytes(unit)
    run = read_run(tmp_path, HSE06)
    assert_holds(run.frames[0], made_up)
    assert "frame 1: it is charged" in run.refusals()[0]
    (tmp_path / "unit.raw").write_text("nm")
    with pytest.raises(InputError, match="only Bohr and Angstrom"):
        read_run(tmp_path, HSE06)


@pytest.mark.parametrize("suffix", ["extxyz", "traj"])
def test_charged_frames_are_refused(suffix, made_up, tmp_path):
    def frame(info=None, initial=None, **results):
        atoms = made_up.copy()
        atoms.info |= info or {}
        atoms.set_initial_charges(initial)
        atoms.calc = SinglePointCalculator(atoms, **made_up.calc.results, **results)
        return atoms

    charged = [frame({key: -1}) for key in ("charge", "total_charge", "Net_Charge", "charge_state")]
    charged += [frame({"charge": "2+"}), frame(initial=[1, 0]), frame(charges=[0.8, 0.2])]
    neutral = [frame({"charge": 0, "spin": 1}), frame(initial=[1, -1]), frame(charges=[0.801, -0.8])]
    ase.io.write(path := tmp_path / f"frames.{suffix}", charged + neutral)
    causes = [frame.refusal for frame in read_run(path, HSE06).frames]
    assert all("charged" in cause for cause in causes[:7]) and causes[7:] == ["", "", ""]


def test_extxyz_under_other_names_with_empty_lines_and_a_cut_end(made_up, tmp_path):
    renamed = made_up.copy()
    virial = -made_up.get_stress(voigt=False) * made_up.get_volume()
    renamed.info |= {"REF_energy": -6.0, "Virial": virial.ravel(), "functional": "hse06"}
    renamed.arrays["force"] = made_up.get_forces()
    ase.io.write(path := tmp_path / "frames.xyz", [made_up, renamed, made_up.copy(), made_up])
    path.write_text(path.read_text().replace("\n2\n", "\n\n2\n").rstrip().rpartition("\n")[0] + "\n")
    run = read_run(path)
    assert run.target == "HSE06" and len(run.usable) == 2
    for frame in run.usable:
        assert_holds(frame, made_up)
    assert "frame 2: it has no usable" in run.refusals()[0] and "truncated" in run.refusals()[1]


@pytest.mark.parametrize(
    ("info", "cause"),
    [({"REF_energy": -7.0}, "differ"), ({"virial": np.eye(3)}, "sign"), ({"energy_unit": "Ry"}, "only eV")],
)
def test_ambiguous_extxyz_is_refused(info, cause, made_up, tmp_path):
    made_up.info |= info
    ase.io.write(path := tmp_path / "frames.extxyz", made_up)
    assert cause in read_run(path, HSE06).refusals()[0]


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 12), st.integers(1, 12))
def test_thinning_and_aligning_keep_the_gap(seed, points, theirs, ours):
    rng = np.random.default_rng(seed)
    energies = np.sort(rng.uniform(-9, 0, (points, theirs + 5))) + 10 * (np.arange(theirs + 5) >= theirs)
    bands = Bands(rng.uniform(-0.5, 0.5, (points, 3)), energies, theirs)
    aligned = bands.thinned(np.eye(3)).aligned(ours, ours + 4)
    assert aligned.shape == (min(points, MOST_POINTS), ours + 4) and np.isnan(aligned[:, -1]).all()
    assert aligned[:, ours].min() - aligned[:, ours - 1].max() == bands.gap


def test_the_published_outputs(structures):
    folder = structures.parent / "reference"
    hybrid, semilocal = (read_run(folder / f"MAPbI3_{name}.OUTCAR.gz") for name in ("HSE06", "PBEsol"))
    assert (hybrid.target, hybrid.frames[0].quantities) == ("HSE06", ["energy", "bands"])
    assert (semilocal.target, semilocal.frames[0].quantities) == ("PBEsol", ["bands"])
    assert [run.frames[0].bands.gap for run in (hybrid, semilocal)] == pytest.approx([2.032, 1.484], abs=1e-3)
    for name in "HSE06", "PBEsol":
        with pytest.raises(InputError, match="spin-orbit"):
            read_run(folder / f"MAPbI3_{name}_SOC.OUTCAR.gz")
    (frame,) = read_run(path := folder / "Cs2SnI6_HSE06.vasprun.xml.gz").frames
    np.testing.assert_allclose(frame.stress, ase.io.read(path).get_stress(), atol=1e-8)
    assert frame.bands.gap == pytest.approx(2.1554 - 1.4439)  # bands 38 and 37 at Γ
    water = read_run(folder / "deepks_water", Choices(target="PBE", box=[28 * Bohr])).usable
    assert len(water) == 100 and np.mean([f.atoms.get_distance(0, 1) for f in water]) == pytest.approx(
        0.98, abs=0.03
    )
