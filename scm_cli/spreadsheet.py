"""Tables with a header, as people and their spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from scm_cli.arrays import Floats
from scm_cli.errors import InputError, did_you_mean
from scm_cli.files import read_input, write_text

MAX_MEGABYTES = 100
MAX_COLUMNS = 2000
_ABSENT = frozenset(["", ".", "-", "na", "n/a", "#n/a", "nan", "null"])
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median)\b:?", re.I)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


class Sheet:
    """A row a line of the file, by whose number it is indexed. A cell is its text, or None if it has no value."""

    def __init__(self, path: Path, where: object = None, missing: float | None = None) -> None:
        """`missing` is a number that stands for no value."""
        self.path, self._missing = path, missing
        text = unicodedata.normalize("NFC", read_input(path, "the table", MAX_MEGABYTES, where))
        self._delimiter = _delimiter(text)
        self.cells = _table(path, _rows(path, text, self._delimiter))

    def find(self, name: str) -> str | None:
        """The column's name as the header has it, which may be in another case."""
        alike = [each for each in self.cells.columns if each.lower() == name.lower()]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def column(self, name: str, where: object) -> str:
        if found := self.find(name):
            return found
        names = list(self.cells.columns)
        listed = f"It has: {', '.join(names[:40])}"
        raise InputError(where, f"{name} is not a column of {self.path.name}", listed, did_you_mean(name, names))

    def is_text(self, name: str) -> bool:
        """Whether it holds words. Numbers with a stray word among them are numbers, and an error when they are read."""
        counts = Counter(self.cells[name].dropna())
        numbers = [cell for cell in counts if _NUMBER.fullmatch(cell)]
        return 2 * sum(counts[cell] for cell in numbers) < counts.total()

    def values(self, name: str, categorical: bool | None = None) -> "pd.Series[Any]":
        """Words or numbers. Categories may mix the two, as in 0, 1, 2+; a continuous column has numbers only."""
        mixed = categorical and not all(map(_NUMBER.fullmatch, self.cells[name].dropna().unique()))
        if mixed or (categorical is None and self.is_text(name)):
            return self.words(name)
        return pd.Series(self.numbers(name), self.cells.index, name=name)

    def words(self, name: str) -> "pd.Series[Any]":
        cells, spellings = self.cells[name], dict[str, str]()
        for cell in cells.dropna().unique():
            if (other := spellings.setdefault(cell.lower(), cell)) != cell:
                found = f"{name} is {cell[:60]!r} here and {other[:60]!r} above"
                raise InputError(self.where(name, cell), found, "Spell each category in one way.")
        return cells if self._missing is None else cells.where(cells != f"{self._missing:g}", None)

    def numbers(self, name: str) -> Floats:
        """NaN where there is no value."""
        values: dict[object, float] = {None: math.nan}
        for cell in self.cells[name].dropna().unique():
            if not _NUMBER.fullmatch(cell) or math.isinf(value := float(cell.replace(",", "."))):
                advice = "Write a plain number or leave it empty; or take the row out if it holds units or totals."
                raise InputError(self.where(name, cell), f"{name} is {cell[:60]!r}, which is not a number", advice)
            if ("," in cell or "." in cell) and self._is_ambiguous(cell):
                found = f"{name} is {cell}, where the mark could stand for decimals or for thousands"
                advice = "Save the table with one decimal mark throughout, and no thousands marks."
                raise InputError(self.where(name, cell), found, advice)
            values[cell] = math.nan if value == self._missing else value
        return np.array([values[cell] for cell in self.cells[name]], dtype=float)

    def where(self, name: str, cell: str) -> str:
        return f"{self.path}:{self.cells.index[(self.cells[name] == cell).to_numpy()][0]}"

    def _is_ambiguous(self, cell: str) -> bool:
        """A number such as 1,234 is, unless the file's other numbers or its separator settle what the mark means."""
        if not _THOUSANDS.fullmatch(cell):
            return False
        mark, usual = "," if "," in cell else ".", "," if self._delimiter == ";" else "."
        return (self._decimal_marks or {usual}) != {mark}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        cells = filter(None, pd.unique(self.cells.to_numpy().ravel()))
        plain = [cell for cell in cells if _NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)]
        return {mark for mark in ",." if any(mark in cell for cell in plain)}


def _delimiter(text: str) -> str:
    lines = [line for line in re.sub(r'"[^"]*"', "x", text[:200_000]).splitlines()[:50] if line.strip()]
    return next((mark for mark in "\t;," if 2 * sum(mark in line for line in lines) > len(lines)), " ")


def _rows(path: Path, text: str, delimiter: str) -> dict[int, list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows, begins = {}, 1
    try:
        for row in reader:
            if any(cells := [cell.strip(" \t\xa0\x1a") for cell in row]):
                if any(cell.count("\n") > 5 for cell in cells):
                    raise csv.Error("a quoted cell does not end")
                rows[begins] = cells
            begins = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{begins}", f"cannot read this row: {error}", "Check its quotes.") from None
    return rows


def _table(path: Path, rows: dict[int, list[str]]) -> pd.DataFrame:
    """The header is the first row that is more than half as full as most. Those above it are titles."""
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items() if cells[:2] != ["TABLE", "NO."]}
    top = next((line for line, count in filled.items() if 2 * count > max(median(filled.values()), 2)), 0)
    body = {line: cells for line, cells in rows.items() if line > top}
    if not top or not body:
        raise InputError(
            path, "found no header with rows below it", "Save the table as CSV, with names in a first row."
        )
    header = {place: _unguarded(name) for place, name in enumerate(rows[top]) if name}
    _check_header(f"{path}:{top}", list(header.values()))
    width = max(header) + 1
    for line, cells in body.items():
        if len(cells) < width or any(cells[len(rows[top]) :]):
            found = f"this row has {len(cells)} cells, and the header on line {top} has {width}"
            advice = "Look for a decimal comma, or a cell too few; or take out a row that is a title or a note."
            raise InputError(f"{path}:{line}", found, advice)
    if _SUMMARY.fullmatch(label := next(filter(None, cells))) and sum(label in each for each in body.values()) == 1:
        raise InputError(f"{path}:{line}", f"the last row is headed {label}", "Take it out; each row is one patient.")
    columns = {}
    for place, name in header.items():
        texts = [cells[place] for cells in body.values()]
        meanings = {text: None if text.lower() in _ABSENT else _unguarded(text) for text in set(texts)}
        columns[name] = [meanings[text] for text in texts]
    return pd.DataFrame(columns, list(body), dtype=object)


def _check_header(where: str, names: list[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(where, f"the table has more than {MAX_COLUMNS} columns", "Keep those that are needed.")
    if 2 * sum(bool(_NUMBER.fullmatch(name)) for name in names) >= len(names):
        raise InputError(where, "this row has numbers where the columns' names belong", "Give each column a name.")
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(where, f"two columns are named {name}", "Rename one.")


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def holds_words(values: "pd.Series[Any]") -> bool:
    return not pd.api.types.is_numeric_dtype(values)


def level_name(level: object) -> str:
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it, which `Sheet` takes off again."""

    def guarded(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    safe = table.rename(columns=guarded)
    for name in [name for name, values in safe.items() if holds_words(values)]:
        safe[name] = pd.Series(list(map(guarded, safe[name])), safe.index, dtype=object)
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))
