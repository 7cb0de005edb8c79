"""Who may write where: which command a folder or database belongs to, and the locks of running commands."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from deltaks.errors import InputError
from deltaks.io.files import DRAFT

LOCK = ".lock"
# A folder with one of these files holds hours of work, and belongs to the command that wrote it.
MARKS = {"campaign.json": "campaign", "state.json": "iterate", "model.json": "train"}
MODEL_KINDS = {"regressor": "fit", "piezo": "piezo fit"}
PATIENCE = 0.5  # seconds; a look at a campaign's status holds its lock for a moment


def model_header(path: Path) -> dict:
    """Of a screening model's file; empty for any other. The safetensors format starts with it."""
    with suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
        size = min(int.from_bytes(file.read(8), "little"), path.stat().st_size)
        return json.loads(json.loads(file.read(size))["__metadata__"]["deltaks"])
    return {}


def owner_of(folder: Path) -> str | None:
    marked = next((command for name, command in MARKS.items() if (folder / name).is_file()), None)
    return marked or MODEL_KINDS.get(model_header(folder / "model.safetensors").get("kind", ""))


def is_empty(folder: Path) -> bool:
    """Locks and unfinished drafts do not count."""
    return all(path.name.endswith(LOCK) or path.name.startswith(DRAFT) for path in folder.iterdir())


@contextmanager
def claimed(folder: Path, command: str, guest: bool = False) -> Iterator[None]:
    """Makes the folder and locks it for `command`.

    A `guest` writes only files that are named after it, and so may share a folder with any other command.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the results need a folder")
    _check_owner(folder, None if guest else command)
    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(
            folder / (f".{command}{LOCK}" if guest else LOCK), f"another command is running in {folder}"
        ):
            _check_owner(folder, None if guest else command)
            yield
    except BaseException:
        if made:
            with suppress(OSError):  # unless it holds something by now
                folder.rmdir()
        raise


def _check_owner(folder: Path, command: str | None) -> None:
    if command and (owner := owner_of(folder)) not in (None, command):
        raise InputError(f"{folder} holds the results of `deltaks {owner}`: choose another folder")


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    """The system drops the lock when its process ends, however that happens."""
    lock = FileLock(path)
    try:
        lock.acquire(PATIENCE)
    except Timeout:
        raise InputError(f"{refusal}: wait for it, or write elsewhere") from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def resumable(path: Path | None) -> Iterator[None]:
    """Locks a file that a job adds to as it goes, if there is one."""
    if path is None:
        yield
        return
    with locked(path.with_name(f".{path.name}{LOCK}"), f"another job is writing {path}"):
        yield


def is_running(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True
    except PermissionError:  # another user's folder
        return False


def set_aside(paths: Iterable[Path]) -> Path | None:
    """Moves results that are out of date into a new folder beside them, which is returned."""
    if not (paths := [path for path in paths if path.exists()]):
        return None
    folder = next(
        path for number in count(1) if not (path := paths[0].with_name(f"earlier-{number}")).exists()
    )
    folder.mkdir()
    for path in paths:
        path.rename(folder / path.name)
    return folder
