"""Where models are found. Light enough for the screening layer to import."""

import json
from pathlib import Path

from deltaks.errors import InputError

SHIPPED = Path(__file__).parent / "shipped"
DEFAULT = "default"
DESCRIPTION = "model.json"


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{DESCRIPTION}"))


def locate(model: str | Path | None) -> Path:
    """The folder of a shipped model's name, or of a path that `deltaks train` wrote."""
    name = DEFAULT if model is None else model
    if isinstance(name, str) and name in shipped_names():
        return SHIPPED / name
    path = Path(name).expanduser()
    folder = path.parent if path.is_file() else path
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"no model at '{name}': give a folder that `deltaks train` wrote, or one of {shipped_names()}"
        )
    return folder


def shipped_elements() -> frozenset[str]:
    """The elements that the default model was trained on."""
    return frozenset(json.loads((locate(None) / DESCRIPTION).read_text(encoding="utf-8"))["elements"])
