"""Model files: arrays in safetensors with a JSON header, so that opening one runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from deltaks.errors import InputError

FORMAT = 1
Arrays = dict[str, np.ndarray]


def write(path: Path, kind: str, header: dict[str, Any], arrays: Arrays) -> None:
    metadata = {"deltaks": json.dumps({"format": FORMAT, "kind": kind, **header})}
    path.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["deltaks"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a model that deltaks wrote") from error
    if header["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer deltaks (model format {header['format']})")
    if header["kind"] != kind:
        raise InputError(f"{path} holds a model of kind '{header['kind']}', not '{kind}'")
    return header, arrays


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}
