"""ASE databases of one command each, which several processes may write and a kill leaves whole."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import ase.db

from deltaks.errors import InputError
from deltaks.io.files import draft_of
from deltaks.io.folders import owner_of

# The key that marks each kind's rows, and the command that writes them.
KINDS = {"label_format": "label", "campaign_format": "campaign"}


def connect(path: Path, must_exist: bool = False) -> Any:
    if path.suffix != ".db":
        raise InputError(f"{path}: the name of an ASE database ends in .db")
    if must_exist and not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        if not path.exists():  # ASE makes its tables one by one, and a reader must not find half of them
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = draft_of(path)
            try:
                ase.db.connect(draft, use_lock_file=False, append=False).count()
                with suppress(FileExistsError):
                    os.link(draft, path)
            except PermissionError:  # the file system has no links
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        # SQLite locks for itself. ASE's lock file would outlive a killed run and block the next.
        database = ase.db.connect(path, use_lock_file=False)
        database.count()
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be opened as a database: {error}") from error
    return database


def check_writable(database: Any, path: Path, mark: str) -> None:
    """Before anything is computed for it. Its rows must all have the key `mark`."""
    in_campaign = path.name == "results.db" and owner_of(path.parent) == "campaign"
    if database.count(mark) < database.count() or (in_campaign and KINDS[mark] != "campaign"):
        others = [name for key, name in KINDS.items() if key != mark and (in_campaign or database.count(key))]
        held = (
            f"belongs to `deltaks {others[0]}`"
            if others
            else f"has rows that `deltaks {KINDS[mark]}` did not write"
        )
        raise InputError(f"{path} {held}: choose another database")
    try:
        with closing(sqlite3.connect(path, timeout=20)) as connection:
            connection.execute("UPDATE information SET value = value || ''")
            connection.rollback()
    except sqlite3.OperationalError as error:
        raise InputError(f"{path} cannot be written: {error}") from error
