"""A model on disk: a folder with model.json and model.safetensors. Loading one runs no code."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import safetensors.torch

from deltaks.errors import InputError
from deltaks.io.files import replacing
from deltaks.model.catalog import DESCRIPTION, locate
from deltaks.model.description import Description
from deltaks.model.functional import DeltaModel

FORMAT = 3  # each only adds fields, whose defaults describe a model of an earlier one
WEIGHTS = "model.safetensors"


def save_model(model: DeltaModel, folder: Path) -> None:
    weights = safetensors.torch.save({name: t.contiguous() for name, t in model.state_dict().items()})
    header = {"format": FORMAT, "sha256": hashlib.sha256(weights).hexdigest()} | asdict(model.description)
    folder.mkdir(parents=True, exist_ok=True)
    # Both are written whole before either replaces an older file.
    with replacing(folder / DESCRIPTION) as description, replacing(folder / WEIGHTS) as arrays:
        description.write_text(json.dumps(header, indent=1) + "\n", encoding="utf-8")
        arrays.write_bytes(weights)


def load_model(name: str | Path | None = None) -> DeltaModel:
    """A shipped model by name, or one that `deltaks train` wrote."""
    folder = locate(name)
    try:
        header, weights = json.loads((folder / DESCRIPTION).read_bytes()), (folder / WEIGHTS).read_bytes()
        if (found := header.pop("format")) > FORMAT:
            raise InputError(f"the model in {folder} has format {found}: it needs a newer deltaks")
        if header.pop("sha256") != hashlib.sha256(weights).hexdigest():
            raise InputError(f"the model in {folder} is damaged: its weights do not match their hash")
        model = DeltaModel(Description.from_json(header))
        model.load_state_dict(safetensors.torch.load(weights))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{folder} does not hold a Δ-model ({type(error).__name__}: {error})") from error
    return model
