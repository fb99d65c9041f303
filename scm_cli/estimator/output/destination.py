"""Where a run's files go, and the care that none but our own is overwritten."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from scm_cli.errors import InputError
from scm_cli.estimator.output.raw import MARK
from scm_cli.files import encode, write_text
from scm_cli.nonmem.listing import OWN_BANNER

_SUFFIXES = (".ext", ".phi", ".cov", ".cor", ".coi", ".ets")


class Destination:
    """A table has no room for a mark, so the listing gives each one's checksum to know it by."""

    def __init__(self, listing: Path, stem: str) -> None:
        """`stem` is the control stream's, which names every file but the listing and the tables."""
        self.listing, self._stem = listing, stem
        self._tables: dict[Path, hashlib._Hash] = {}
        self._begun: set[Path] = set()

    def table_path(self, name: str) -> Path:
        """In the run's folder, wherever the control stream would have it."""
        return self.listing.with_name(PureWindowsPath(name).name or "table")

    def claim(self, tables: Iterable[str] = ()) -> None:
        """Clear away our earlier results, lest they pass for this run's. Refuse if anything else is in the way."""
        marked = [self.listing, *(self.listing.with_name(self._stem + suffix) for suffix in _SUFFIXES)]
        existing = {path: path.read_bytes() for path in (*marked, *map(self.table_path, tables)) if path.is_file()}
        checksums = re.findall(rb"^ TABLE SHA256 (\w+)", existing.get(self.listing, b""), re.M)
        for path, content in existing.items():
            has_mark = path in marked and any(mark.encode() in content for mark in (MARK, OWN_BANNER[1:]))
            if content and not has_mark and hashlib.sha256(content).hexdigest().encode() not in checksums:
                found = (
                    "this file would be overwritten, and is not from this model's last run on the built-in estimator"
                )
                raise InputError(path, found, "Move it, or choose another folder with --out.")
        self.listing.parent.mkdir(parents=True, exist_ok=True)
        for path in existing:
            path.unlink()

    def add(self, suffix: str, lines: list[str]) -> None:
        if lines:
            self._append(self.listing.with_name(self._stem + suffix), lines)

    def add_table(self, name: str, lines: list[str]) -> None:
        path = self.table_path(name)
        self._tables.setdefault(path, hashlib.sha256()).update(self._append(path, lines))

    def _append(self, path: Path, lines: list[str]) -> bytes:
        content = encode("".join(line + "\n" for line in lines))
        with path.open("ab" if path in self._begun else "wb") as file:
            file.write(content)
        self._begun.add(path)
        return content

    def finish(self, lines: Iterable[str], closing: Iterable[str] = ()) -> None:
        """The listing comes last, as a whole one is what says that a run is over."""
        checksums = [f" TABLE SHA256 {each.hexdigest()} {path.name}" for path, each in self._tables.items()]
        write_text(self.listing, "\n".join([*lines, *checksums, *closing]) + "\n")
