"""The text of a file, as Linux, macOS and Windows programs save it."""

from pathlib import Path

from bs4 import UnicodeDammit

from deltaks.errors import InputError

COMPRESSED = ".gz", ".bz2", ".xz"


def read_bytes(path: Path, most: int) -> bytes:
    """Unpacked, if the name says that it is compressed. Past `most` bytes it is refused."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix in COMPRESSED:
        content = _unpacked(path, most + 1)
    else:
        content = b"" if path.stat().st_size > most else path.read_bytes()
    if max(len(content), path.stat().st_size) > most:
        raise InputError(f"{path} holds more than {most // 10**6} MB, which is the limit for such a file")
    return content


def _unpacked(path: Path, size: int) -> bytes:
    import lzma
    import zlib

    from monty.io import zopen

    try:
        with zopen(path, "rb") as file:
            return file.read(size)
    except EOFError as error:
        raise InputError(f"{path} is truncated: its compressed data stops short") from error
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}") from error


def read_text(path: Path, most: int) -> str:
    """By its byte-order mark, or as UTF-8, or else as Windows-1252. Lines end as they do in the file."""
    text = UnicodeDammit(read_bytes(path, most), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file")
    return text


def with_plain_lines(text: str) -> str:
    """With one kind of line ending, and ordinary spaces in place of those that text was pasted with."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
