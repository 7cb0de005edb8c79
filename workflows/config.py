"""What the TOML files of `iterate` and `campaign` have in common."""

import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
)

from deltaks.errors import InputError
from deltaks.io.text import read_text, with_plain_lines
from deltaks.model.catalog import shipped_names

MOST, MOST_BYTES = 100_000, 10**7


def _split(value: Any) -> Any:
    return value.replace(",", " ").replace(";", " ").split() if isinstance(value, str) else value


def _located(name: str, info: ValidationInfo) -> str:
    """Paths are relative to the config file."""
    assert isinstance(info.context, Path)
    return str((info.context.parent / Path(name).expanduser()).resolve())


def _located_model(name: str, info: ValidationInfo) -> str:
    return name if name in shipped_names() else _located(name, info)


def _must_be(meaning: str) -> WrapValidator:
    """Words for the user, in place of pydantic's."""

    def check(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"must be {meaning}") from None

    return WrapValidator(check)


Words = Annotated[tuple[str, ...], BeforeValidator(_split), _must_be("a list of names")]
Count = Annotated[StrictInt, Field(ge=0, le=MOST), _must_be(f"a whole number from 0 to {MOST:,}")]
PositiveCount = Annotated[StrictInt, Field(ge=1, le=MOST), _must_be(f"a whole number from 1 to {MOST:,}")]
Number = Annotated[StrictInt | StrictFloat, Field(gt=0), _must_be("a positive number")]
Flag = Annotated[StrictBool, _must_be("true or false")]
File = Annotated[str, AfterValidator(_located)]
Files = Annotated[
    tuple[File, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Model = Annotated[str, AfterValidator(_located_model)]


def read_toml(path: Path, known: Collection[str]) -> dict[str, Any]:
    try:
        return named(tomllib.loads(with_plain_lines(read_text(path, MOST_BYTES))), known, path)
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


def validated[Config](kind: type[Config], data: dict[str, Any], path: Path) -> Config:
    """The dataclass `kind`, whose annotations say what each key may hold."""
    try:
        return TypeAdapter(kind).validate_python(data, context=path)
    except ValidationError as failure:
        error = failure.errors()[-1]
        cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ").replace("tuple", "list")
        raise InputError(f"{path}: {error['loc'][0]} {cause}, not {error['input']!r}") from failure
