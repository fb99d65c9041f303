"""The data set as NM-TRAN reads it."""

import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scm_cli.arrays import Bools, Floats, Ints
from scm_cli.errors import InputError
from scm_cli.files import read_input
from scm_cli.nonmem.clock import DATE_ORDERS, read_day, read_hours
from scm_cli.nonmem.data_spec import Condition, DataSpec
from scm_cli.nonmem.numbers import read_number

MAX_MEGABYTES = 500
_SEPARATOR = re.compile(r" *[,\t] *| +")
_LINE_END = re.compile(r"\r\n|\r|\n")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"?')
_NULLS = frozenset(["", "."])
_NOT_AVAILABLE = frozenset(["NA", "NaN", "N/A", "#N/A", "na", "nan", "n/a", "NULL", "null"])
_COMPARE: dict[str, Callable[[float, float], bool]] = {
    "EQN": operator.eq,
    "NEN": operator.ne,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}

Row = tuple[int, list[str]]
"""A line number and the items on that line."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """The records that pass the filters, one array a column."""

    spec: DataSpec
    columns: dict[str, Floats]
    """By label and by synonym."""
    nulls: dict[str, Bools]
    lines: Ints

    def __len__(self) -> int:
        return len(self.lines)

    def get(self, label: str) -> Floats:
        """The column, or zeros if there is none."""
        return self.columns[label] if label in self.columns else np.zeros(len(self))

    def where(self, record: int) -> str:
        return f"{self.spec.path}:{self.lines[record]}"

    @cached_property
    def first(self) -> Bools:
        """Whether each record starts a subject. A subject is a run of one ID, not all records of that ID."""
        ids = self.get("L1" if "L1" in self.columns else "ID")
        return np.concatenate([[True], ids[1:] != ids[:-1]])

    @cached_property
    def subject(self) -> Ints:
        return np.cumsum(self.first) - 1

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.first)

    @property
    def newind(self) -> Floats:
        """0 on the first record of all, 1 on the first of each later subject, and else 2."""
        return np.where(self.first, np.minimum(self.subject, 1.0), 2.0)

    @cached_property
    def evid(self) -> Floats:
        """EVID, or what NM-TRAN supplies to PREDPP in its place."""
        if "EVID" in self.columns:
            return self.columns["EVID"]
        dose = np.any([self.get(label) != 0 for label in ("AMT", "RATE", "SS")], axis=0)
        return np.where(dose, 1.0, np.where(self.get("MDV") != 0, 2.0, 0.0))


def read_dataset(spec: DataSpec, text: str | None = None, may_be_missing: Collection[str] = ()) -> Dataset:
    """Read the file, or `text` in its place. In the `may_be_missing` columns NA is a null, not an error."""
    if text is None:
        text = read_data_text(spec)
    rows = [(number, items) for number, _, items in records(spec, text) if items][: spec.records]
    if not rows:
        hint = "IGNORE=@ skips each line that starts with a letter." if spec.comment == "@" else ""
        raise InputError(spec.path, "found no data records", hint, "Check the file and IGNORE in $DATA.")
    rows = _filter(spec, rows)
    lines = np.array([number for number, _ in rows])
    table = list(zip(*(items for _, items in rows), strict=False))
    columns: dict[str, Floats] = {}
    nulls: dict[str, Bools] = {}
    for column, items in zip(spec.columns, table, strict=False):
        if not column.dropped and column.names[0] not in DATE_ORDERS:
            label = column.names[0]
            absent = _NULLS | _NOT_AVAILABLE | {"-"} if set(column.names) & set(may_be_missing) else _NULLS
            read = read_hours if label in ("TIME", "II") else read_number
            values = _convert(spec, label, items, lines, read, absent)
            nulls |= dict.fromkeys(column.names, np.isnan(values))
            columns |= dict.fromkeys(column.names, np.nan_to_num(values, nan=spec.null))
    dataset = Dataset(spec, columns, nulls, lines)
    if "ID" in nulls and nulls["ID"].any():
        advice = "Fill it in, or take the row out if it holds units or totals. NONMEM would read it as a subject 0."
        raise InputError(dataset.where(int(np.argmax(nulls["ID"]))), "this row has no ID", advice)
    _translate_times(dataset, table)
    return dataset


def read_data_text(spec: DataSpec) -> str:
    return read_input(spec.path, "the data file", MAX_MEGABYTES, spec.where)


def clean_text(spec: DataSpec, text: str, fills: Mapping[str, Mapping[int, str]]) -> str:
    """The file as NM-TRAN can read it, with new items for some labels and line numbers, and no empty rows."""
    positions = {spec.position(label): by_line for label, by_line in fills.items()}
    lines = []
    for number, line, items in records(spec, text):
        if items and any(number in by_line for by_line in positions.values()):
            lines.append(",".join(positions.get(index, {}).get(number, item) for index, item in enumerate(items)))
        elif items or _is_comment(spec, line):
            lines.append(line)
    return "\n".join(lines) + "\n"


def _is_comment(spec: DataSpec, line: str) -> bool:
    if spec.comment != "@":
        return line.startswith(spec.comment)
    first = line.lstrip(" \t")[:1]
    return first.isalpha() or first in ("@", "#")


def records(spec: DataSpec, text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each line's number, its text as NM-TRAN needs it, and its items, padded with nulls. A comment has no items."""
    lines = _LINE_END.split(text)
    if '"' in text:
        lines = [_QUOTED.sub(lambda match: re.sub(r"[,;\s]+", "_", match[1].strip()), line) for line in lines]
    first = next((line for line in lines if line.strip(" \t,;") and not _is_comment(spec, line)), "")
    if first.count(";") >= max(len(spec.columns) // 2, 1):
        lines = _without_semicolons(spec, lines)
    for number, line in enumerate(lines, 1):
        if _is_comment(spec, line) or not line.strip(" \t,\x1a"):
            yield number, line, []
        else:
            items = _SEPARATOR.split(line.strip(" "))
            yield number, line, items + [""] * (len(spec.columns) - len(items))


def _without_semicolons(spec: DataSpec, lines: list[str]) -> list[str]:
    """Where semicolons separate the items, a comma is the decimal mark, unless other numbers have a point."""
    rows = [(number, line) for number, line in enumerate(lines, 1) if not _is_comment(spec, line)]
    commas, points = (
        [number for number, line in rows if re.search(rf"(^|;) *[-+]?\d*{mark}\d+([Ee][-+]?\d+)? *(;|$)", line)]
        for mark in (",", r"\.")
    )
    if commas and points:
        found = f"this line has a decimal comma, and line {points[0]} a decimal point; one may mark thousands"
        raise InputError(f"{spec.path}:{commas[0]}", found, "Save the file with decimal points and no thousands marks.")
    return [line.replace(",", ".").replace(";", ",") for line in lines]


def _filter(spec: DataSpec, rows: list[Row]) -> list[Row]:
    """Conditions apply in turn, so a row that one has settled may hold text where the next wants a number."""
    unsettled = rows
    for condition in spec.conditions:
        holds = {item: _holds(condition, item) for item in {items[condition.column] for _, items in unsettled}}
        for number, items in unsettled:
            if holds[items[condition.column]] is None:
                raise _not_a_number(spec, number, spec.columns[condition.column].names[0], items[condition.column])
        unsettled = [row for row in unsettled if not holds[row[1][condition.column]]]
    if spec.accept:
        rejected = {number for number, _ in unsettled}
        unsettled = [row for row in rows if row[0] not in rejected]
    if not unsettled:
        raise InputError(
            spec.where,
            "IGNORE or ACCEPT leaves no data records",
            ".EQ. and .NE. compare text, so 1 is not 1.0; .EQN. and .NEN. compare numbers.",
        )
    return unsettled


def _holds(condition: Condition, item: str) -> bool | None:
    if condition.operator in ("EQ", "NE"):
        return (item == condition.value) == (condition.operator == "EQ")
    if (limit := read_number(condition.value)) is None:
        raise InputError(condition.where, f"{condition.value} in $DATA is not a number", "Compare text with .EQ.")
    value = 0.0 if item in _NULLS else read_number(item)
    return None if value is None else _COMPARE[condition.operator](value, limit)


def _convert(
    spec: DataSpec,
    label: str,
    items: tuple[str, ...],
    lines: Ints,
    read: Callable[[str], float | None],
    absent: frozenset[str],
) -> Floats:
    """The items as numbers, with NaN for those that are absent."""
    values = {"+": 0.0, "-": 0.0} | dict.fromkeys(absent, math.nan)
    for item in dict.fromkeys(items):
        if item not in values:
            if (value := read(item)) is None or math.isinf(value):
                raise _not_a_number(spec, lines[items.index(item)], label, item)
            values[item] = value
    return np.fromiter(map(values.__getitem__, items), float, len(items))


def _not_a_number(spec: DataSpec, line: int, label: str, item: str) -> InputError:
    if ";" in item:
        advice = "Semicolons separate the items here but not on the first row. Save the file with commas throughout."
    elif item in _NOT_AVAILABLE:
        advice = f"NONMEM has no {item}. Write a number or a dot, or DROP the column in $INPUT."
    elif re.fullmatch(r"[-+]?[\d.]+(_[\d.]+)+", item):
        item, advice = item.replace("_", ","), "Write it with a decimal point, and no mark or blank for thousands."
    elif spec.position(label) == 0 and item[:1].isalpha():
        advice = f"If this line is a header, add IGNORE=@ to $DATA. If the column is text, write {label}=DROP."
    else:
        advice = f"Write a number or a dot; or take the row out if it is not data; or, for text, write {label}=DROP."
    return InputError(f"{spec.path}:{line}", f"{label} is {item[:60]!r}, which is not a number", advice)


def _translate_times(dataset: Dataset, table: list[tuple[str, ...]]) -> None:
    """With a date column or any clock time, TIME becomes hours since the subject's first record or reset."""
    spec = dataset.spec
    if "TIME" in dataset.columns:
        time = dataset.columns["TIME"]
        relative = any(":" in item for item in table[spec.position("TIME") or 0])
        for label, order in DATE_ORDERS.items():
            if (position := spec.position(label)) is not None:

                def read(text: str, order: str = order) -> float | None:
                    return read_day(text, order, spec.last_year_after_2000)

                time += 24 * np.nan_to_num(_convert(spec, label, table[position], dataset.lines, read, _NULLS))
                relative = True
        if relative:
            origin = np.where(dataset.first | (dataset.evid >= 3), np.arange(len(time)), 0)
            time[:] = np.round(time - time[np.maximum.accumulate(origin)], 2)
    for label, divisor, decimals in spec.rescale:
        if label in dataset.columns and divisor:
            dataset.columns[label][:] = np.round(dataset.columns[label] / divisor, decimals)
