"""What the TOML files of `iterate` and `campaign` have in common."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from deltaks.errors import InputError
from deltaks.model.catalog import shipped_names

MOST, MOST_BYTES = 100_000, 10**7


def read_toml(path: Path, known: Collection[str]) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is too large for a config file")
    try:
        text = str(from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or "")
        return named(
            tomllib.loads("\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines())),
            known,
            path,
        )
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not a TOML file: {error}") from error


def named(table: dict[str, Any], known: Collection[str], where: object) -> dict[str, Any]:
    """Keys may be in any letter case, and have hyphens."""
    data = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if unknown := sorted(set(data) - set(known)):
        raise InputError(f"{where}: unknown key {', '.join(unknown)}; the keys are {', '.join(known)}")
    if len(data) < len(table):
        raise InputError(f"{where}: a key is given twice, in two spellings")
    return data


def words(name: str, value: Any) -> tuple[str, ...]:
    value = value.replace(",", " ").replace(";", " ").split() if isinstance(value, str) else value
    if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
        raise InputError(f"{name} must be a list of names, not {value!r}")
    return tuple(value)


def whole(name: str, value: Any, least: int) -> int:
    if not (type(value) is int and least <= value <= MOST):
        raise InputError(f"{name} must be a whole number from {least} to {MOST:,}, not {value!r}")
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a name in quotes, not {value!r}")
    return value


def located(config: Path, name: str) -> str:
    """Paths are relative to the config file."""
    return str((config.parent / Path(name).expanduser()).resolve())


def located_model(config: Path, name: str | None) -> str | None:
    return name if name is None or name in shipped_names() else located(config, name)
