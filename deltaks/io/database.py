"""ASE databases that several processes may write, and that a kill leaves whole."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

import ase.db

from deltaks.errors import InputError
from deltaks.io.files import draft_of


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
