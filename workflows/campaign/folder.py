"""A campaign's folder: its state, and its status."""

import json
from pathlib import Path
from typing import Any

from deltaks.errors import InputError
from deltaks.io.folders import is_running

FORMAT = 1
STATE, DATABASE, TABLE = "campaign.json", "results.db", "table.csv"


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


def status(folder: Path) -> dict[str, Any]:
    """What a campaign has done, whether or not it is running."""
    progress = read_state(folder)["progress"]
    stage = "running" if is_running(folder) else "finished" if progress["finished"] else "stopped"
    return {"state": stage} | {name: value for name, value in progress.items() if name != "finished"}
