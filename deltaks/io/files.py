"""Writing a file so that an interruption or a full disk leaves the older one whole."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deltaks.errors import InputError

DRAFT = ".deltaks-draft-"  # how the name of an unfinished file begins


def draft_of(path: Path) -> Path:
    """It keeps the name's ending, from which libraries take the format."""
    return path.with_name(f"{DRAFT}{os.getpid()}-{path.name[-100:]}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write to, which takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file() or str(path).startswith(("/dev/", "/proc/")):  # a pipe or stream
        yield path
        return
    draft = draft_of(target := path.resolve())
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)) or error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def to_json(data: Any, **style: Any) -> str:
    """With arrays as lists."""
    return json.dumps(
        data, default=lambda array: array.tolist() if hasattr(array, "tolist") else list(array), **style
    )


def write_json(path: Path, data: Any, indent: int | None = None) -> None:
    write_whole(path, to_json(data, indent=indent) + "\n")


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(f"{output} is an input: choose another name for the output")
