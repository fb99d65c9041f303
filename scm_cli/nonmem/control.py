"""A control stream as its own text, cut into records, and edited only by splicing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from scm_cli.errors import InputError
from scm_cli.files import read_input

MAX_MEGABYTES = 2

# A name may be cut to three letters, so of two names with a common start the usual one comes first.
_NAMES = """PROBLEM INPUT DATA SUBROUTINES MODEL PK PRED ERROR DES AES AESINITIAL INFN MIX THETA THETAI
THETAR THETAP THETAPV OMEGA OMEGAP OMEGAPD SIGMA SIGMAP SIGMAPD ESTIMATION COVARIANCE TABLE SCATTERPLOTS
SIMULATION MSFI PRIOR ABBREVIATED SIZES BIND CONTR ETAS PHIS LEVEL NONPARAMETRIC OMIT SUPER TOL WARNINGS
ANNEAL CHAIN DESIGN DEFAULT INDEX""".split()  # noqa: SIM905
_ALIASES = {
    "INFILE": "DATA",
    "SUBS": "SUBROUTINES",
    "THETAS": "THETA",
    "THTA": "THETA",
    "OMEGAS": "OMEGA",
    "SIGMAS": "SIGMA",
    "THI": "THETAI",
    "THR": "THETAR",
    "ESTM": "ESTIMATION",
    "ESTIMATE": "ESTIMATION",
    "COVR": "COVARIANCE",
    "SIML": "SIMULATION",
    "SIMULATE": "SIMULATION",
}
_RECORD_START = re.compile(r"^[ \t]*\$([A-Za-z]+)", re.MULTILINE)
_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|;[^\r\n]*""")


def expand(word: str, names: Iterable[str]) -> str | None:
    """The name that `word` spells out or abbreviates to three letters or more."""
    word = word.upper()
    matches = [name for name in names if name == word or (len(word) >= 3 and name.startswith(word))]
    return word if word in matches else next(iter(matches), None)


class Edit(NamedTuple):
    """Put `text` in the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Record:
    """One `$` record. Offsets count characters of the whole control stream."""

    name: str
    start: int
    body_start: int
    body: str

    @property
    def end(self) -> int:
        return self.body_start + len(self.body)

    @cached_property
    def content(self) -> str:
        """The body with comments turned into blanks, so that offsets still hold."""
        return _COMMENT.sub(lambda match: match[1] or " " * len(match[0]), self.body)

    @property
    def content_end(self) -> int:
        """The offset just after the last character that is neither comment nor blank."""
        return self.body_start + len(self.content.rstrip())


class ControlStream:
    def __init__(self, text: str, path: Path) -> None:
        self.text = text
        self.path = path
        self.newline = "\r\n" if "\r\n" in text else "\n"
        starts = list(_RECORD_START.finditer(text))
        ends = [match.start() for match in starts[1:]] + [len(text)]
        self.all_records = [
            Record(_record_name(match[1]), match.start(), match.end(), text[match.end() : end])
            for match, end in zip(starts, ends, strict=False)
        ]
        problems = [index for index, record in enumerate(self.all_records) if record.name == "PROBLEM"]
        if not problems:
            raise InputError(path, "found no $PROBLEM record", "Give a NONMEM control stream.")
        self.records = self.all_records[: problems[1]] if len(problems) > 1 else self.all_records

    @classmethod
    def read(cls, path: Path, where: object = None) -> "ControlStream":
        return cls(re.sub(r"\r(?!\n)", "\n", read_input(path, "the control stream", MAX_MEGABYTES, where)), path)

    def find(self, *names: str) -> list[Record]:
        """The first problem's records of these names, in order."""
        return [record for record in self.records if record.name in names]

    def require(self, name: str) -> list[Record]:
        if records := self.find(name):
            return records
        raise InputError(self.path, f"found no ${name} record", "Add one to the first $PROBLEM.")

    def where(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}:{line}"

    def insert_lines(self, offset: int, lines: Iterable[str]) -> Edit:
        """An edit that adds whole lines below the line that holds `offset`."""
        text = "".join(line + self.newline for line in lines)
        line_end = self.text.find("\n", offset)
        if line_end < 0:
            return Edit(len(self.text), len(self.text), text and self.newline + text)
        return Edit(line_end + 1, line_end + 1, text)

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text with the edits made. Insertions at one offset keep their order."""
        pieces, position = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            pieces += [self.text[position : edit.start], edit.text]
            position = edit.end
        return "".join(pieces) + self.text[position:]


@lru_cache(maxsize=1000)
def _record_name(word: str) -> str:
    name = expand(word, [*_NAMES, *_ALIASES]) or word.upper()
    return _ALIASES.get(name, name)
