"""A campaign's folder: its state, the lock of the process that runs it, and its status."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deltaks.errors import InputError

FORMAT = 1
STATE, LOCK, DATABASE, TABLE = "campaign.json", ".lock", "results.db", "table.csv"


def read_state(folder: Path) -> dict[str, Any]:
    try:
        state = json.loads((folder / STATE).read_bytes())
        newer = state["format"] > FORMAT
    except FileNotFoundError:
        raise InputError(f"{folder} holds no campaign") from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / STATE} was not written by `deltaks campaign`") from error
    if newer:
        raise InputError(f"{folder} has campaign format {state['format']}: it needs a newer deltaks")
    return state


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, however that happens."""
    ours = folder.exists() and (folder / STATE).exists()
    if folder.exists() and not ours and {path.name for path in folder.iterdir()} - {LOCK, f"{STATE}.new"}:
        raise InputError(f"{folder} is not empty, and holds no campaign to resume")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("a") as file:
        for _ in range(5):  # a look at the status holds it for a moment
            if _takes(file, fcntl.LOCK_EX):
                yield
                return
            time.sleep(0.1)
        raise InputError(f"a campaign is running in {folder}: see it with --status")


def _takes(file: Any, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def status(folder: Path) -> dict[str, Any]:
    """What a campaign has done, whether or not it is running."""
    state, running = read_state(folder), False
    if (folder / LOCK).exists():
        with (folder / LOCK).open() as file:
            running = not _takes(file, fcntl.LOCK_SH)
    progress = state["progress"]
    stage = "running" if running else "finished" if progress["finished"] else "stopped"
    return {"state": stage} | {name: value for name, value in progress.items() if name != "finished"}
