"""NONMEM's table files: `.ext`, `.phi`, `.cov`, and those of `$TABLE`."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scm_cli.arrays import Floats
from scm_cli.files import read_text
from scm_cli.nonmem.numbers import read_number

MAX_MEGABYTES = 1000

FINAL = -1_000_000_000
STANDARD_ERRORS = FINAL - 1
EIGENVALUES = FINAL - 2
CONDITION_NUMBER = FINAL - 3
CORRELATION_FORM = FINAL - 4
FIXED = FINAL - 6
TERMINATION = FINAL - 7
NOT_ESTIMATED = 1e10
"""What stands for the standard error of a parameter that has none."""

_LABEL = re.compile(r"[^\s,;(]+(?:\([^)]*\))?")


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)

    @property
    def problem(self) -> int | None:
        match = re.search(r"Problem=(\d+)", self.title)
        return int(match[1]) if match else None

    def values(self) -> Floats:
        """[row, column], of the whole rows; a run that was killed may have left half of one."""
        rows = (_LABEL.findall(line) if "," in line or ";" in line else line.split() for line in self.lines)
        items = [item for row in rows if len(row) == len(self.labels) for item in row]
        try:
            numbers = np.fromiter(map(float, items), float, len(items))
        except ValueError:
            numbers = np.array(list(map(_value, items)))
        return numbers.reshape(-1, len(self.labels) or 1)

    def column(self, label: str) -> Floats:
        return self.values()[:, self.labels.index(label)]

    def row(self, iteration: int) -> dict[str, float] | None:
        """The row of an `.ext` table with this ITERATION, without that column."""
        lines = [line for line in self.lines if line.lstrip().startswith(str(iteration))]
        rows = [row for row in Table(self.title, self.labels, lines).values().tolist() if row[0] == iteration]
        return dict(zip(self.labels[1:], rows[-1][1:], strict=True)) if rows else None


def read_tables(path: Path) -> list[Table]:
    tables: list[Table] = []
    for line in read_text(path, "the table file", MAX_MEGABYTES).splitlines():
        if line.startswith("TABLE NO."):
            tables.append(Table(line))
        elif line.strip():
            if not tables:
                tables.append(Table(""))
            if tables[-1].labels:
                tables[-1].lines.append(line)
            else:
                tables[-1].labels.extend(_LABEL.findall(line))
    return tables


def last_of_first_problem(tables: list[Table], steps: int | None = None) -> Table | None:
    """The table of the first problem's last step. Before NONMEM 7.2 only the count of `steps` tells."""
    if any(table.problem for table in tables):
        tables = [table for table in tables if table.problem == 1]
    tables = tables[:steps]
    return tables[-1] if tables and (steps is None or len(tables) == steps) else None


def _value(item: str) -> float:
    """Fortran leaves the E out of an exponent of three digits, and fills a field that overflows with stars."""
    try:
        return float(item)
    except ValueError:
        number = read_number(item)
        return math.nan if number is None else number
