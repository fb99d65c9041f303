"""What `$INPUT` and `$DATA` say about the data set."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from scm_cli.errors import InputError, did_you_mean
from scm_cli.nonmem.control import ControlStream, Edit
from scm_cli.nonmem.options import Option, read_options, unquote

RESERVED_LABELS = frozenset(
    "ID L1 L2 DV MDV RAW_ MRG_ RPT_ TIME DATE DAT1 DAT2 DAT3 EVID AMT RATE SS II ADDL CMT PCMT CALL CONT".split()  # noqa: SIM905
)
_VALUED = ["IGNORE", "ACCEPT", "NULL", "RECORDS", "NRECORDS", "NRECS", "RECS", "LRECL", "LAST20", "TRANSLATE", "MISDAT"]
_FLAGS = ["NOWIDE", "WIDE", "CHECKOUT", "NOOPEN", "REWIND", "NOREWIND", "BLANKOK", "NOFDATACSV"]
_CONDITION = re.compile(
    r"""\s*(\w+)\s*(\.[A-Z]{2,3}\.|[=/<>]=|[=<>]|(?<=\s))\s*("[^"]*"|'[^']*'|[^\s,]+)\s*,?""", re.IGNORECASE
)
_OPERATORS = {"": "EQ", "=": "EQ", "==": "EQ", "/=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]
    """Its label and its synonym, the reserved one first. A bare DROP has none."""
    dropped: bool


@dataclass(frozen=True)
class Condition:
    column: int
    operator: str
    """EQ and NE compare text; EQN, NEN, LT, LE, GT and GE compare numbers."""
    value: str
    where: str = field(compare=False)


@dataclass(frozen=True)
class DataSpec:
    """Two equal specs read the same table from the same file."""

    path: Path
    columns: tuple[Column, ...]
    comment: str = "#"
    conditions: tuple[Condition, ...] = ()
    accept: bool = False
    null: float = 0.0
    records: int | None = None
    last_year_after_2000: int = 50
    rescale: tuple[tuple[str, float, int], ...] = ()
    """From TRANSLATE: the label, its divisor, and the decimals that are kept."""
    where: str = field(default="", compare=False)

    def position(self, label: str) -> int | None:
        return next((index for index, column in enumerate(self.columns) if label in column.names), None)

    @property
    def labels(self) -> list[str]:
        """The names that abbreviated code can use."""
        return [name for column in self.columns if not column.dropped for name in column.names]


def read_data_spec(control: ControlStream, folder: Path) -> DataSpec:
    columns = _read_columns(control)
    file, *options = _data_options(control)
    names = {name: index for index, column in enumerate(columns) for name in column.names}
    comment, null, records, last_year = "#", 0.0, None, 50
    conditions: list[Condition] = []
    kinds: set[str] = set()
    rescale: list[tuple[str, float, int]] = []
    for option in options:
        where, value = control.where(option.start), option.value or ""
        if option.name in ("IGNORE", "ACCEPT") and value.startswith("("):
            kinds.add(option.name)
            conditions += _read_conditions(value[1:-1], names, where)
        elif option.name == "IGNORE" and len(value) == 1:
            comment = value
        elif option.name == "NULL" and len(value) == 1:
            null = float(value) if value.isdecimal() else 0.0
        elif option.name in ("RECORDS", "NRECORDS", "NRECS", "RECS") and value.isdecimal():
            records = int(value)
        elif option.name == "LAST20" and re.fullmatch(r"-?\d+", value):
            last_year = int(value)
        elif option.name == "TRANSLATE":
            for label, divisor, decimals, digits in re.findall(r"(TIME|II)/(\d+\.?(\d*))(?:/(\d+))?", value.upper()):
                rescale.append((label, float(divisor), int(digits or max(2, len(decimals)))))
        elif option.name not in (*_FLAGS, "LRECL", "MISDAT"):
            raise InputError(
                where,
                f"cannot apply {control.text[option.start : option.end]} in $DATA",
                did_you_mean(option.name, _VALUED),
                "Use IGNORE, ACCEPT, NULL, RECORDS=n, LAST20 or TRANSLATE; quote a file name that has blanks.",
            )
    where = control.where(file.start)
    if len(kinds) > 1:
        raise InputError(where, "$DATA has both an IGNORE list and an ACCEPT list", "Use one kind.")
    path = folder / unquote(file.name).replace("\\", "/")
    accept = "ACCEPT" in kinds
    return DataSpec(path, columns, comment, tuple(conditions), accept, null, records, last_year, tuple(rescale), where)


def set_data_path(control: ControlStream, path: str) -> list[Edit]:
    """Edits that point `$DATA` to another file, in later problems too where they name the same one."""
    text = f'"{path}"' if re.search(r"[\s,;()=]", path) else path
    old = unquote(_data_options(control)[0].name)
    files = [option for record in control.all_records if record.name == "DATA" for option in read_options(record)[:1]]
    end = {file.start: file.start + len(file.name) for file in files if unquote(file.name) == old}
    return [Edit(start, end[start], text) for start in end]


def _data_options(control: ControlStream) -> list[Option]:
    """The file name as written, then the options."""
    records = control.require("DATA")
    first = read_options(records[0])[:1]
    if not first or first[0].value is not None:
        raise InputError(
            control.where(records[0].start),
            "$DATA does not start with a file name, or has a format",
            "Name a delimited file, in quotes if the name has any of , ; ( ) =",
        )
    options = [option for record in records for option in read_options(record, _FLAGS, _VALUED)]
    return first + [option for option in options if option.start > first[0].start]


def _read_columns(control: ControlStream) -> tuple[Column, ...]:
    columns = []
    for record in control.require("INPUT"):
        for option in read_options(record):
            words = [word.upper() for word in (option.name, option.value) if word]
            for word in (word for word in words if not word.isascii()):
                raise InputError(
                    control.where(option.start),
                    f"{word!a} in $INPUT is not a name",
                    "Retype it in plain letters and blanks.",
                )
            names = [word for word in words if word not in ("DROP", "SKIP")]
            names.sort(key=lambda name: name not in RESERVED_LABELS)
            columns.append(Column(tuple(names), dropped=len(names) < len(words)))
    return tuple(columns)


def _read_conditions(text: str, names: dict[str, int], where: str) -> list[Condition]:
    conditions, position = [], 0
    while text[position:].strip():
        match = _CONDITION.match(text, position)
        operator = _OPERATORS.get(match[2], match[2].strip(".").upper()) if match else ""
        joined = match and re.search(r"\.(AND|OR)\.", match[3], re.IGNORECASE)
        if not match or joined or operator not in (*_OPERATORS.values(), "EQN", "NEN"):
            raise InputError(
                where, f"cannot read the condition {text[position:].strip()}", "Write a list such as (A.EQ.1, B.GT.2)."
            )
        if (label := match[1].upper()) not in names:
            raise InputError(where, f"{label} in $DATA is not in $INPUT", did_you_mean(label, names))
        conditions.append(Condition(names[label], operator, unquote(match[3]), where))
        position = match.end()
    return conditions
