"""Figures of campaigns: `python benchmarks/campaigns.py [PART…]`.

Each part is written to results/campaigns.json as it ends. `disk` mounts a small tmpfs, and so needs root.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any

import ase.db
import numpy as np
import pandas as pd
import psutil
from ase import Atoms

from deltaks.screening.electronic import halides
from deltaks.training.sampling import disturbed
from deltaks.workflows.building import build
from deltaks.workflows.campaign.phases import Phase
from deltaks.workflows.campaign.ranking import ranked
from deltaks.workflows.campaign.store import Store
from deltaks.workflows.campaign.surrogate import Surrogate
from deltaks.workflows.executor import Executor
from deltaks.workflows.properties.single_points import single_point

HERE, BIN = Path(__file__).parent, Path(sys.executable).parent
RESULTS = HERE / "results" / "campaigns.json"
AIMS = {
    "solar": {"experimental_gap": (1.1, 1.6), "decomposition_energy": (-np.inf, 0.0)},
    "tandem": {"experimental_gap": (1.7, 2.1), "decomposition_energy": (-np.inf, 0.0)},
}
STAND_IN = 'a_site = "Cs Rb"\nb_site = "Ge2+ Sn2+ Pb2+ Ag+ Bi3+"\nbudget = 20\nbatch = 4\nprior = false\n'
STAND_IN += "[aim]\nhybrid_gap = [1.5, 2.5]\n"
REAL = 'candidates = ["CsPbI3", "CsSnI3"]\nphases = "cubic"\nprior = false\n'


def replay(_: Path) -> dict[str, Any]:
    """From no prior, in batches of six: the calculations until eight of the ten best have been computed."""
    table, found = halides.table().dropna(subset="decomposition_energy"), {}
    for name, aim in AIMS.items():
        best, spent = ranked(table, aim).index[:10], []
        surrogate = Surrogate(table.index, pd.DataFrame(), aim, 0)
        for surrogate.seed in range(20):
            chosen: list[str] = []
            while best.isin(chosen).sum() < 8:
                chosen += surrogate.choose(table.loc[chosen], 6).index.tolist()
            spent.append(len(chosen))
        found[name] = {"mean": np.mean(spent), "most": max(spent), "random": 8 * (len(table) + 1) / 11}
    return found


def _stand_in(home: Path, folder: Path, seconds: float) -> subprocess.Popen:
    (home / "c.toml").write_text(STAND_IN)
    arguments = home / "c.toml", folder, home / f"{folder.name}.log", "2", str(seconds)
    return subprocess.Popen(
        [sys.executable, HERE / "stand_in.py", *arguments], stdout=DEVNULL, stderr=DEVNULL
    )


def _starts(home: Path, name: str) -> list[str]:
    return (home / f"{name}.log").read_text().splitlines() if (home / f"{name}.log").exists() else []


def _against_plain(home: Path, folder: Path) -> dict[str, Any]:
    assert _stand_in(home, home / "plain", 0).wait() == 0
    keys, plain = [row.key for row in ase.db.connect(folder / "results.db").select()], _starts(home, "plain")
    same = (folder / "table.csv").read_text() == (home / "plain" / "table.csv").read_text()
    return {"same table": same, "jobs": len(plain), "rows": len(keys), "distinct rows": len(set(keys))} | {
        "started": len(_starts(home, folder.name))
    }


def kills(home: Path) -> dict[str, Any]:
    """A stored job must never start again, so the jobs that start after each kill are looked up."""
    rng, folder, counts, repeats, marks = random.Random(0), home / "killed", Counter[str](), 0, []
    driver = _stand_in(home, folder, 0.3)
    while counts.total() < 20 and driver.poll() is None:
        wanted = len(_starts(home, "killed")) + rng.randint(2, 6)
        while len(_starts(home, "killed")) < wanted and driver.poll() is None:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.4))
        stored = {
            f"{r.compound} ({r.form}) {r.kind}"
            for r in ase.db.connect(folder / "results.db", use_lock_file=False).select()
        }
        marks.append((len(_starts(home, "killed")), stored))
        workers = [p for p in psutil.Process(driver.pid).children() if "spawn_main" in " ".join(p.cmdline())]
        victim = rng.choice(["driver", "worker"]) if workers else "driver"
        counts[victim] += 1
        with suppress(psutil.NoSuchProcess):
            (driver if victim == "driver" else rng.choice(workers)).kill()
        if victim == "driver":
            driver.wait()
            driver = _stand_in(home, folder, 0.3)
    assert driver.wait() == 0
    repeats = sum(len(stored & set(_starts(home, "killed")[mark:])) for mark, stored in marks)
    return _against_plain(home, folder) | {"kills": counts, "stored jobs started again": repeats}


def disk(home: Path) -> dict[str, Any]:
    """The disk fills in the middle of a round, and has room again after 5 s."""
    (small := home / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", small], check=True)
    try:
        driver = _stand_in(home, small / "full", 0.2)
        while len(_starts(home, "full")) < 10:
            time.sleep(0.02)
        with suppress(OSError):
            (small / "ballast").write_bytes(bytes(2**24))
        free = shutil.disk_usage(small).free
        time.sleep(5)
        (small / "ballast").unlink()
        stopped = driver.wait() != 0
        assert not stopped or _stand_in(home, small / "full", 0).wait() == 0
        return _against_plain(home, small / "full") | {"free bytes": free, "had to be run again": stopped}
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


def _nothing(_: Any) -> tuple[Atoms, dict[str, float]]:
    return Atoms("CsPbI3", cell=[6] * 3, pbc=True), {"energy": 0.0, "hybrid_gap": 1.0}


def overhead(home: Path) -> dict[str, Any]:
    """Jobs that do nothing, through two workers and into the database."""
    phases, memory = [Phase(f"job{i}", "cubic") for i in range(10_000)], {}
    store = Store(home / "results.db", "none", {}, print)
    with Executor(2, 1).open() as runner:
        list(runner(_nothing, phases[:20], ""))
        start = time.perf_counter()
        for count, (index, outcome) in enumerate(runner(_nothing, phases, ""), 1):
            store.add(phases[index], outcome)
            if count in (1000, 5000, 10_000):
                memory[count] = psutil.Process().memory_info().rss / 1e6
        return {"ms a job": (time.perf_counter() - start) / len(phases) * 1e3, "driver MB": memory}


def _real(home: Path, name: str, *options: str) -> tuple[float, str]:
    (home / "real.toml").write_text(REAL)
    start, command = (
        time.perf_counter(),
        [BIN / "deltaks", "campaign", "real.toml", "-o", name, "--threads", "1"],
    )
    subprocess.run([*command, *options], cwd=home, check=True, capture_output=True)
    return time.perf_counter() - start, (home / name / "table.csv").read_text()


def workers(home: Path) -> dict[str, Any]:
    """A real campaign: in one process, and on two workers of a scheduler that share no folder with it."""
    one, table = _real(home, "one")
    (elsewhere := home / "elsewhere").mkdir()
    address, local = "tcp://127.0.0.1:18786", ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "18786"], *[["worker", address, "--nthreads", "1"]] * 2]
    cluster = [
        subprocess.Popen([BIN / "dask", *c, *local, "--no-dashboard"], cwd=elsewhere, stderr=DEVNULL)
        for c in commands
    ]
    try:
        time.sleep(5)
        two, remote = _real(home, "two", "--cluster", address)
    finally:
        for process in cluster[::-1]:
            process.terminate()
            process.wait()
    rows = [ase.db.connect(home / name / "results.db").select() for name in ("one", "two")]
    seconds = [[row.seconds for row in part] for part in rows]
    found = {"jobs": len(seconds[0]), "one": one, "two": two, "same table": table == remote}
    return found | {"processor seconds in jobs": [sum(part) for part in seconds]}


def scaling(_: Path) -> dict[str, Any]:
    """40 SCFs in this process and on two local workers, once each has run one."""
    rng, found = np.random.default_rng(0), {}
    cells = [disturbed(build("CsPbBr3"), rng, 0.05, 0.01) for _ in range(40)]
    for count in 1, 2:
        with Executor(count, 1).open() as runner:
            list(runner(single_point, cells[: 2 * count], ""))
            start = time.perf_counter()
            list(runner(single_point, cells, ""))
            found[f"seconds on {count}"] = time.perf_counter() - start
    return found


PARTS = {part.__name__: part for part in (replay, kills, disk, overhead, workers, scaling)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    arguments = parser.parse_args()
    for name in arguments.parts:
        with TemporaryDirectory() as scratch:
            found = PARTS[name](Path(scratch))
        print(name, json.dumps(found))
        before = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(before | {name: found}, indent=1) + "\n", encoding="utf-8")
