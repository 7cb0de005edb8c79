"""Model files: arrays in safetensors with a JSON header, so that opening one runs no code."""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load, save

from deltaks.errors import InputError
from deltaks.io.files import write_whole
from deltaks.io.folders import model_header

FORMAT = 2  # each only adds fields
FILE_NAME = "model.safetensors"  # in the folder that a fit writes
PARTS: dict[str, type] = {}
Arrays = dict[str, np.ndarray]


def part[Kind: type](name: str) -> Callable[[Kind], Kind]:
    """Registers a dataclass for `pack`. Its fields are the file format: only add some, with a default."""

    def register(kind: Kind) -> Kind:
        PARTS[name] = kind
        return kind

    return register


def write(path: Path, kind: str, header: dict[str, Any], arrays: Arrays) -> None:
    metadata = {"deltaks": json.dumps({"format": FORMAT, "kind": kind, **header})}
    write_whole(path, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, metadata))


def read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """From a model file, or the folder that holds one."""
    if not (path := path / FILE_NAME if path.is_dir() else path).is_file():
        raise InputError(f"{path}: no such file")
    if not {"format", "kind"} <= (header := model_header(path)).keys():
        raise InputError(f"{path} is not a model that deltaks wrote")
    try:
        arrays = load(path.read_bytes())
    except SafetensorError as error:
        raise InputError(f"the model in {path} is damaged") from error
    if header["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer deltaks (model format {header['format']})")
    if header["kind"] != kind:
        raise InputError(f"{path} holds a model of kind '{header['kind']}', not '{kind}'")
    return header, arrays


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


def pack(value: Any, arrays: Arrays) -> Any:
    """As JSON, with its arrays added to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, pd.DataFrame):
        cells = value.to_numpy()
        return {
            "columns": list(value),
            "cells": cells.tolist() if cells.dtype == object else pack(cells, arrays),
        }
    if is_dataclass(value):
        return {"part": next(name for name, kind in PARTS.items() if kind is type(value))} | pack(
            {f.name: getattr(value, f.name) for f in fields(value)}, arrays
        )
    if isinstance(value, dict):
        return {"items": {key: pack(item, arrays) for key, item in value.items()}}
    return [pack(item, arrays) for item in value] if isinstance(value, list) else value


def unpack(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return [unpack(item, arrays) for item in value] if isinstance(value, list) else value
    if "array" in value:
        return arrays[value["array"]]
    if "columns" in value:
        cells = unpack(value["cells"], arrays)
        return pd.DataFrame(
            cells, columns=value["columns"], dtype=object if isinstance(cells, list) else float
        )
    items = {key: unpack(item, arrays) for key, item in value["items"].items()}
    return PARTS[value["part"]](**items) if "part" in value else items
