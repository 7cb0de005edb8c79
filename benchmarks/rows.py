"""A JSON file of results that grows a row at a time, so that a benchmark resumes and can share its work."""

import fcntl
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def _rounded(value: Any) -> Any:
    return value if isinstance(value, str | bool) else np.round(value, 5).tolist()


def measure(path: Path, keys: tuple[str, ...], compute: Callable[[], dict[str, Any]]) -> None:
    """Computes the row that the nested `keys` name, unless it is stored."""

    def parent(results: dict) -> dict:
        for key in keys[:-1]:
            results = results.setdefault(key, {})
        return results

    path.touch()
    with path.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if keys[-1] in parent(json.loads(file.read() or "{}")):
            return
    row = {key: _rounded(value) for key, value in compute().items()}
    with path.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        parent(results := json.loads(file.read() or "{}"))[keys[-1]] = row
        file.seek(0)
        file.write(json.dumps(results, indent=1) + "\n")
        file.truncate()
    print(*keys, row, flush=True)
