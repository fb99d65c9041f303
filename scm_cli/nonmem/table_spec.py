"""What a `$TABLE` record asks for."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from scm_cli.errors import InputError
from scm_cli.nonmem.control import ControlStream, Record, expand
from scm_cli.nonmem.data_spec import RESERVED_LABELS
from scm_cli.nonmem.options import read_options
from scm_cli.nonmem.replacements import read_replacements

_FLAGS = """PRINT NOPRINT APPEND NOAPPEND ONEHEADER ONEHEADERALL ONEHEADERPERFILE NOHEADER NOTITLE NOLABEL FIRSTONLY
FIRSTRECORDONLY FIRSTRECONLY LASTONLY FIRSTLASTONLY FORWARD NOFORWARD CONDITIONAL UNCONDITIONAL OMITTED WRESCHOL BY
EXCLUDE_BY""".split()  # noqa: SIM905
_VALUED = """FILE FORMAT LFORMAT RFORMAT IDFORMAT ESAMPLE SEED CLOCKSEED RANMETHOD NOSUB NPDTYPE INTERPTYPE VARCALC
FIXEDETAS PARAFILE""".split()  # noqa: SIM905
_APPENDED = ["DV", "PRED", "RES", "WRES"]
_FORMAT = re.compile(r"([st,qc]|\W)?(?:1P)?([EFG])(\d{1,2})\.(\d{1,2})(?:E\d)?", re.IGNORECASE)


@dataclass(frozen=True)
class TableSpec:
    file: str | None
    columns: list[tuple[str, ...]]
    """The heading of each, then the names that it may go by, as in `IPRE=CIPRED`."""
    flags: frozenset[str]
    sort_by: list[str]
    exclude_by: list[str]
    delimiter: str
    layout: str
    """Of one number, for Python's % operator."""
    where: str


def read_table_spec(control: ControlStream, record: Record, names: Collection[str], etas: int) -> TableSpec:
    """`names` are the model's variables and data items, which a word is before it is an abbreviated option."""
    lists: dict[str, list[tuple[str, ...]]] = {"": [], "BY": [], "EXCLUDE_BY": []}
    current, flags, values = lists[""], set(), {}
    replacements, where = read_replacements(control), control.where(record.start)
    options = iter(read_options(record))
    for option in options:
        name, value = option.name.upper(), (option.value or "").upper()
        known = None if name in (*names, "WRES") else expand(name, [*_FLAGS, *_VALUED])
        if known in _VALUED:
            values[known] = option.value or next(options, option).name
        elif known in lists:
            current = lists[known]
        elif known:
            flags |= set() if value == "0" else {"FIRSTONLY" if known.startswith("FIRSTREC") else known}
        elif value.startswith("("):
            element = name + value.replace(" ", "")
            current += _etas(value, etas) if name == "ETAS" else [(element, replacements.get(element, element))]
        else:
            current.append((option.name, name, value or name))
    columns = lists[""]
    if "NOAPPEND" not in flags:
        columns = [each for each in columns if each[-1] not in _APPENDED[1:]] + [(name,) for name in _APPENDED]
    headings = _headings(control)
    columns = [(headings.get(each[0].upper(), each[0]), *each) for each in columns]
    layout = _FORMAT.fullmatch(values.get("FORMAT", "s1PE11.4"))
    if layout is None:
        raise InputError(where, f"cannot read FORMAT={values['FORMAT']}", "Write one such as s1PE11.4 or ,F12.4")
    delimiter = {"s": " ", "t": "\t", "q": ",", "c": ","}.get((layout[1] or "s").lower(), layout[1])
    sort_by, exclude_by = ([each[-1] for each in lists[name]] for name in ("BY", "EXCLUDE_BY"))
    number = f"%{int(layout[3])}.{layout[4]}{layout[2].upper()}"
    return TableSpec(values.get("FILE"), columns, frozenset(flags), sort_by, exclude_by, delimiter, number, where)


def _headings(control: ControlStream) -> dict[str, str]:
    """A data item is headed as `$INPUT` writes it; one with a synonym, by the name that is not reserved."""
    headings: dict[str, str] = {}
    for option in (each for record in control.find("INPUT") for each in read_options(record)):
        words = [word for word in (option.name, option.value) if word]
        if not {"DROP", "SKIP"} & {word.upper() for word in words}:
            headings |= dict.fromkeys(
                map(str.upper, words), min(words, key=lambda word: word.upper() in RESERVED_LABELS)
            )
    return headings


def _etas(text: str, count: int) -> list[tuple[str, ...]]:
    numbers: list[int] = []
    for first, last, step in re.findall(
        r"(\d+)(?:\s*(?::|TO)\s*(\d+)(?:\s*BY\s*(\d+))?)?", text.replace("LAST", str(count))
    ):
        numbers += range(int(first), min(int(last or first), count) + 1, int(step or 1) or 1)
    return [(f"ETA{number}",) for number in numbers]
