import json
import os
import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from functools import partial

import ase.db
import ase.io
import pandas as pd
import pytest
from ase.units import GPa

from deltaks.errors import DeltaKSError, InputError, LostJobError, NotEnoughMemoryError
from deltaks.jobs import serial
from deltaks.model.catalog import locate
from deltaks.screening import screen
from deltaks.workflows import build
from deltaks.workflows.campaign import folder, store
from deltaks.workflows.campaign.config import read_config
from deltaks.workflows.campaign.loop import Campaign
from deltaks.workflows.campaign.phases import Phase

HOSTILE = "=1+1<script>document.title='run'</script>"
CONFIG = f"""
candidates = ["RbSnI3", "Cs2TiBr6", "{HOSTILE}"]
a_site = "Cs Rb"
b_site = "Sn Ge Pb"
families = "single"
budget = 12
batch = 5
finalists = 1
prior = false
[aim]
lead_free = true
stable = true
hybrid_gap = [1.5, 2.5]
"""


@pytest.fixture(scope="module")
def campaign(root, tmp_path_factory):
    home, compute = (
        tmp_path_factory.mktemp("campaign"),
        runpy.run_path(root / "benchmarks" / "stand_in.py")["compute"],
    )
    (home / "c.toml").write_text(CONFIG)

    def make(path, **changes):
        config = replace(read_config(home / "c.toml"), **changes)
        return Campaign(config, path, compute=partial(compute, path.with_suffix(".log"), 0))

    return make


@pytest.fixture(scope="module")
def finished(campaign, tmp_path_factory):
    campaign(path := tmp_path_factory.mktemp("finished") / "run").run()
    return path


def started(path):
    return Counter(path.with_suffix(".log").read_text().splitlines())


def same_table(first, second):
    return (first / "table.csv").read_text() == (second / "table.csv").read_text()


def test_what_a_campaign_leaves(finished, run):
    table = pd.read_csv(finished / "table.csv", index_col="formula")
    assert table.index[:2].tolist() == ["CsSnCl3", "RbSnCl3"] and len(table) == 12
    assert table.decomposition_energy["CsSnCl3"] == pytest.approx(-0.012)
    assert table.hse06_gap.notna().tolist() == [True] + [False] * 11
    assert "no band gap" in table.note["RbSnI3"] and table.loc["RbSnI3", "form":"energy"].isna().all()
    others = pd.read_csv(finished / "not_computed.csv", index_col="formula").left_out
    assert others["Cs2TiBr6"] == "the Δ-model never saw Ti" and others["CsPbI3"] == "it holds lead"
    assert not others.index.str.startswith("=").any()
    assert set(started(finished).values()) == {1}
    row = ase.db.connect(finished / "results.db").get(compound="CsSnCl3", kind="candidate")
    assert row.model.startswith("sha256:") and row.version.startswith("deltaks ") and "fmax" in row.settings
    assert len(ase.io.read(finished / "structures" / "CsSnCl3.cif")) == row.natoms
    refitted = screen(["CsSnCl3"], models=[finished / "models" / "hybrid_gap.safetensors"])
    assert refitted.hybrid_gap_predicted[0] == pytest.approx(2.1, abs=0.1)
    assert (finished / "models" / "formation_energy.safetensors").exists()
    status = json.loads(run("campaign", "--status", "-o", finished, "--json")[1])
    assert (status["state"], status["computed"], status["failed"]) == ("finished", 11, 1)


def test_nothing_is_computed_twice(campaign, finished, tmp_path):
    shared = shutil.copy(finished / "results.db", tmp_path / "shared.db")
    campaign(tmp_path / "other", database=str(shared), budget=6, finalists=0).run()
    campaign(tmp_path / "other", database=str(shared)).run()
    assert not (tmp_path / "other.log").exists() and same_table(tmp_path / "other", finished)
    with pytest.raises(InputError, match="other phases"):
        campaign(tmp_path / "other", phases=("cubic",)).run()
    with pytest.raises(InputError, match="not empty"):
        campaign(tmp_path).run()


def test_a_campaign_of_the_last_releases_model_goes_on_with_todays(campaign, tmp_path):
    earlier = campaign(tmp_path / "run", budget=2, finalists=0)
    earlier.hash = "802e248b19c6"
    earlier.run()
    assert campaign(tmp_path / "run", budget=2, finalists=0).run()["computed"] == 2
    models = Counter(row.model for row in ase.db.connect(tmp_path / "run" / folder.DATABASE).select())
    assert len(models) == 2 and len(set(models.values())) == 1


def test_a_killed_driver_resumes(campaign, finished, root, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    path, script = tmp_path / "run", root / "benchmarks" / "stand_in.py"
    driver = subprocess.Popen(
        [sys.executable, script, tmp_path / "c.toml", path, tmp_path / "run.log", "1", "0.1"]
    )
    try:
        while not (tmp_path / "run.log").exists() or len(started(path)) < 12:
            assert driver.poll() is None
            time.sleep(0.03)
        assert folder.status(path)["state"] == "running"
        with pytest.raises(InputError, match="is running"):
            campaign(path).run()
    finally:
        driver.kill()
        driver.wait()
    assert folder.status(path)["state"] == "stopped"
    campaign(path).run()
    assert same_table(path, finished) and started(path).total() <= started(finished).total() + 1


def test_a_full_disk_and_a_lost_job_spoil_nothing(campaign, finished, tmp_path, monkeypatch):
    job, write, calls = campaign(tmp_path / "run"), ase.db.sqlite.SQLite3Database._write, []

    def crowded(*arguments):
        calls.append(1)
        if len(calls) in (3, 4) or 10 <= len(calls) < 10 + store.WRITE_TRIES:
            raise sqlite3.OperationalError("database or disk is full")
        return write(*arguments)

    monkeypatch.setattr(store, "WRITE_PAUSE", 0)
    monkeypatch.setattr(ase.db.sqlite.SQLite3Database, "_write", crowded)
    with pytest.raises(DeltaKSError, match="make room"):
        job.run()
    assert started(tmp_path / "run").total() == 8
    job.runner = lambda *task: ((i, outcome if i else LostJobError("died")) for i, outcome in serial(*task))
    with pytest.raises(LostJobError, match="run the campaign again"):
        job.run()
    campaign(tmp_path / "run").run()
    assert same_table(tmp_path / "run", finished)


PROBE = """<script>addEventListener("load", () => {
  const gaps = () => [...document.querySelectorAll("#ranking tbody tr")].map(r => +r.cells[5].textContent);
  const button = document.querySelectorAll("#ranking th button")[5];
  const found = {title: document.title, rising: (button.click(), gaps()), falling: (button.click(), gaps()),
    images: [...document.images].map(image => image.naturalWidth), missing: missing.textContent,
    cif: atob(document.querySelector("a[download]").href.split(",")[1]),
    requests: performance.getEntriesByType("resource").length};
  document.body.textContent = "FOUND" + encodeURIComponent(JSON.stringify(found));
})</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(finished, tmp_path):
    from urllib.parse import unquote

    (tmp_path / "alone.html").write_text((finished / "report.html").read_text("utf-8") + PROBE, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", tmp_path / "alone.html"]
    page = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    found = json.loads(unquote(re.search("FOUND([^<]*)", page)[1]))
    assert found["title"] == "deltaks campaign" and HOSTILE in found["missing"] and found["requests"] == 0
    assert len(found["rising"]) == 11 and found["rising"] == sorted(found["rising"]) == found["falling"][::-1]
    assert len(found["images"]) == 4 and min(found["images"]) > 300 and "_cell_length_a" in found["cif"]


def test_the_real_calculation_against_an_equation_of_state():
    from deltaks.model.storage import load_model
    from deltaks.workflows import eos
    from deltaks.workflows.campaign.computing import Protocol, compute
    from deltaks.workflows.campaign.phases import Phase

    atoms, found = compute(Protocol(), load_model(None), "cpu", (Phase("CsPbBr3", "cubic"), None))
    curve = eos(atoms, [0.94, 0.97, 1, 1.03, 1.06], "none").summary
    assert atoms.get_volume() == pytest.approx(curve["volume"], rel=0.006)
    assert found["energy"] == pytest.approx(curve["energy"], abs=2e-3)
    assert found["bulk_modulus"] == pytest.approx(curve["bulk_modulus"], abs=1.5 * GPa)
    assert found["hybrid_gap"] == pytest.approx(curve["band_gap"], abs=0.03)
    assert 0.9 < found["hybrid_gap"] - found["hybrid_gap_soc"] < 1.3


def test_lack_of_memory_is_tried_again_and_a_failure_meets_no_aim(campaign, tmp_path):
    def crowded(*_):
        raise NotEnoughMemoryError("this job needs about 9.0 GB of memory and 1.0 GB is free")

    changes = {"b_site": (), "candidates": ("CsSnI3",), "aim": {}, "finalists": 0}
    replace(campaign(tmp_path / "run", **changes), compute=crowded).run()
    assert pd.read_csv(tmp_path / "run/table.csv").meets_aim.tolist() == [False]
    assert campaign(tmp_path / "run", **changes).run()["meet_aim"] == 1


def test_an_alloy_stored_in_a_cell_with_chains_is_computed_again(tmp_path):
    phase, chains = Phase("CsPbI2Br", "cubic"), build("CsPbI3")
    chains.symbols[4] = "Br"
    for atoms, current in (chains, False), (phase.atoms(), True):
        store.Store(tmp_path / "r.db", "m", {}, print).add(phase, (atoms, {"energy": 0.0}))
        assert (phase in store.Store(tmp_path / "r.db", "m", {}, print)) == current


def test_the_prior_stays_with_a_copy_of_the_shipped_model_and_otherwise_says_why_not(
    campaign, root, tmp_path
):
    changes, said = {"b_site": (), "candidates": ("CsSnI3",), "prior": True}, []
    for name, model in ("copy", locate(None)), ("other", root / "tests/training/format-1/model"):
        job = replace(campaign(tmp_path / name, model=str(model), **changes), say=said.append)
        job.path.mkdir()
        job._open()
        assert job.surrogate.prior.empty == bool(said) == (name == "other")
