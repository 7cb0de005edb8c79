"""Damaged and huge input gives one line, which says "truncated" only of a truncated file."""

import gzip

import ase.io
import numpy as np
import pytest

from deltaks.errors import InputError
from deltaks.training.foreign import sizes
from deltaks.training.foreign.reading import Choices, read_run

NAMES = "OUTCAR", "vasprun.xml", "frames.extxyz"


def complaint(path):
    try:
        return " ".join(read_run(path, Choices(target="HSE06")).refusals())
    except InputError as error:
        return str(error).removeprefix(str(path))


@pytest.mark.parametrize("name", [*NAMES, "frames.traj", "OUTCAR.gz", "frames.xyz.xz"])
@pytest.mark.parametrize("content", [b"Some notes of mine.\n" * 9, bytes(range(256))], ids=["text", "binary"])
def test_another_kind_of_file(name, content, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    assert (line := complaint(path)) and "truncated" not in line and "\n" not in line


def test_whole_files_that_cannot_be_read(outcar, vasprun, made_up, tmp_path):
    assert "without an ionic step" in complaint(outcar(iterations=()))
    assert "without an ionic step" in complaint(vasprun(iterations=()))
    path = vasprun((3, 3))
    before, _, after = path.read_text().rpartition("<scstep>")
    path.write_text(f"{before}<<{after}")
    assert "damaged" in complaint(path)
    path.write_text(f"{before}{' ' * 10**5}<<{after}")  # past the first piece that the XML parser reads
    assert "damaged" in read_run(path).masks()[0]
    ase.io.write(path := tmp_path / "frames.traj", [made_up] * 2)
    path.write_bytes(path.read_bytes().replace(b'"cell":', b'"cell"?'))
    assert "damaged" in complaint(path)
    ase.io.write(path := tmp_path / "frames.extxyz", [made_up] * 2)
    text = path.read_text()
    for damaged in "9" + text[1:], text.replace("0.30000000\n", "abc\n"), text.replace("\n", "\n\n"):
        path.write_text(damaged)
        assert (line := complaint(path)) and "truncated" not in line


def test_truncated_files_are_called_so(outcar, made_up, tmp_path):
    (path := tmp_path / "OUTCAR.gz").write_bytes(gzip.compress(outcar().read_bytes())[:-40])
    assert "truncated" in complaint(path)
    for name in "frames.traj", "frames.extxyz":
        ase.io.write(path := tmp_path / name, [made_up] * 3)
        path.write_bytes(path.read_bytes()[:-35])
        assert "truncated" in complaint(path)
    np.save(path := tmp_path / "atom.npy", np.ones((9, 2, 4)))
    path.write_bytes(path.read_bytes()[:-8])
    assert "truncated" in complaint(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_a_small_file_that_unpacks_to_gigabytes(name, tmp_path):
    (path := tmp_path / f"{name}.gz").write_bytes(gzip.compress(b" " * 10**7) * 100)
    assert "limit" in complaint(path)


def test_steps_are_found_across_the_pieces_that_are_read(outcar, monkeypatch):
    monkeypatch.setattr(sizes, "MB", 7)
    assert [frame.energy for frame in read_run(outcar((5, 5, 5))).frames] == [-6, -7, -8]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["atom", "energy", "unit", "charge"])
def test_a_pickle_is_not_loaded(name, tmp_path):
    np.save(tmp_path / "atom.npy", np.ones((1, 2, 4)))
    np.save(tmp_path / f"{name}.npy", np.array([Trap(tmp_path / "ran")]), allow_pickle=True)
    assert "only plain numbers" in complaint(tmp_path) and not (tmp_path / "ran").exists()
