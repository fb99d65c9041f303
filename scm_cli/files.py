"""Reading and writing text so that bytes we do not understand survive."""

import os
from pathlib import Path

from scm_cli.errors import InputError

MEGABYTE = 2**20


def read_text(path: Path, what: str, max_megabytes: int, where: object = None) -> str:
    """The file's text with its line ends as they are; `where` is the place that named the file."""
    try:
        if path.stat().st_size > max_megabytes * MEGABYTE:
            raise InputError(
                where, f"{what} {path} is larger than {max_megabytes} MB", "Check that it is the right file."
            )
        return path.read_bytes().decode("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise InputError(where, f"cannot read {what} {path}: {error.strerror}", "Check the path.") from None


def read_input(path: Path, what: str, max_megabytes: int, where: object = None) -> str:
    """As `read_text`, for a file that a person wrote and may have saved in the wrong format."""
    text = read_text(path, what, max_megabytes, where)
    if "\0" in text:
        raise InputError(where, f"{what} {path} is not plain text", "Save it as UTF-8 text (not UTF-16).")
    return text


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, encode(text))


def write_bytes(path: Path, content: bytes, durable: bool = False) -> None:
    """Write the whole file or leave the old one, whenever the process is stopped; if `durable`, the machine too."""
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.write(content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)
