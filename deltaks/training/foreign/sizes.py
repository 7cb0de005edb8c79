"""The limits on other codes' files, and reading long ones in pieces."""

import lzma
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from monty.io import zopen

from deltaks.errors import InputError
from deltaks.io.text import COMPRESSED, read_text, with_plain_lines

MB = 10**6
MOST_TEXT = 500 * MB  # of a file that is read at once
MOST_LINES = 6_000_000  # of such a file, where it is split into lines
MOST_STREAMED = 20_000 * MB
MOST_STEP = 200 * MB
MOST_STEP_LINES = 4_000_000
MOST_FRAMES = 200_000  # taken from one file
MOST_ATOMS = 20_000
# Real outputs unpack to about ten times their size. Past both of these, a file holds something else.
MOST_RATIO, ALWAYS_UNPACKED = 100, 100 * MB


def _allowed(path: Path, most: int) -> int:
    if path.suffix in COMPRESSED and path.is_file():
        return min(most, max(ALWAYS_UNPACKED, MOST_RATIO * path.stat().st_size))
    return most


def whole_text(path: Path, most: int = MOST_TEXT) -> str:
    return with_plain_lines(read_text(path, _allowed(path, most)))


def _chunks(path: Path) -> Iterator[str]:
    size, most = 0, _allowed(path, MOST_STREAMED)
    try:
        with zopen(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            while chunk := file.read(MB):
                if (size := size + len(chunk)) > most:
                    raise InputError(f"it holds more than {most // MB} MB, the limit for such a file")
                yield with_plain_lines(chunk)
    except EOFError as error:
        raise InputError("it is truncated: its compressed data stops short") from error
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"it cannot be read or unpacked: {error}") from error


def steps_of(path: Path, ending: re.Pattern[str]) -> Iterator[tuple[str, bool]]:
    """The text up to each `ending`, which lies within a line, with True; and at last the rest, with False."""
    parts: list[str] = []
    size, lines, rest = 0, 0, ""
    for chunk in _chunks(path):
        text, start = rest + chunk, 0
        for end in ending.finditer(text):
            yield "".join([*parts, text[start : end.end()]]), True
            parts, size, lines, start = [], 0, 0, end.end()
        stop = max(start, len(text) - 1000)  # an ending may lie across two chunks
        parts.append(text[start:stop])
        size, lines, rest = size + stop - start, lines + parts[-1].count("\n"), text[stop:]
        if size > MOST_STEP or lines > MOST_STEP_LINES:
            raise InputError(
                f"one step fills over {MOST_STEP // MB} MB or {MOST_STEP_LINES:,} lines, which is the limit"
            )
    yield "".join([*parts, rest]), False


def taken(count: int, every: int) -> range:
    """The numbers of the frames to read."""
    if len(indices := range(0, count, every)) > MOST_FRAMES:
        raise InputError(f"it has more than {MOST_FRAMES:,} frames, the limit: take fewer with --every")
    return indices


def check_line_count(text: str) -> None:
    if text.count("\n") > MOST_LINES:
        raise InputError(f"it has more than {MOST_LINES:,} lines, the limit: split the file")


def check_atom_count(count: int) -> None:
    if count > MOST_ATOMS:
        raise InputError(f"it has {count:,} atoms, and the limit is {MOST_ATOMS:,}")


def array_of(path: Path, kinds: str = "biuf") -> np.ndarray:
    """A .npy file's array, which stays on the disk until it is used. Pickles are never loaded."""
    with path.open("rb") as file:
        try:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, kind = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, kind = np.lib.format.read_array_header_2_0(file)
        except ValueError as error:
            raise InputError(f"{path.name} is not a NumPy array, or its header is damaged") from error
        stored = path.stat().st_size - file.tell()
    if kind.kind not in kinds:
        raise InputError(f"{path.name} holds {kind.name} values, and only plain numbers are read")
    if stored < math.prod(shape) * kind.itemsize:
        raise InputError(f"{path.name} is truncated: it is too short for the shape {shape}")
    return np.load(path, mmap_mode="r" if stored else None, allow_pickle=False)
