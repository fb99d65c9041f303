"""Where a fit's files go, and the care that none of NONMEM's is overwritten."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from scm_cli.errors import InputError
from scm_cli.estimator.output.raw import MARK
from scm_cli.files import write_text
from scm_cli.nonmem.listing import OWN_BANNER

_SUFFIXES = (".ext", ".phi", ".cov", ".cor", ".coi")


@dataclass(frozen=True)
class Destination:
    listing: Path
    stem: str
    """The control stream's, which names every file but the listing."""

    def path(self, suffix: str) -> Path:
        return self.listing.with_name(self.stem + suffix)

    def claim(self) -> None:
        """Clear away our own earlier results, lest they pass for this run's. Refuse if anything else is in the way."""
        existing = [path for path in (self.listing, *map(self.path, _SUFFIXES)) if path.is_file()]
        for path in existing:
            content = path.read_bytes()
            if content and not any(mark.encode() in content for mark in (MARK, OWN_BANNER[1:])):
                raise InputError(
                    path,
                    "this file was not written by scmplus and would be overwritten",
                    "Choose another folder (--out).",
                )
        self.listing.parent.mkdir(parents=True, exist_ok=True)
        for path in existing:
            path.unlink()


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "\n".join(lines) + "\n")
