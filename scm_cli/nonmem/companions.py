"""Files that a control stream names besides its data: those it reads, and those it writes."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from scm_cli.nonmem.control import ControlStream, Edit
from scm_cli.nonmem.options import Option, read_options, unquote

_WRITTEN = {"TABLE": ["FILE"], "ESTIMATION": ["MSFO", "FILE"], "COVARIANCE": ["FILE"], "NONPARAMETRIC": ["MSFO"]}
_INCLUDE = re.compile(r"""^[ \t]*"?[ \t]*\$?INCLUDE[ \t]+("[^"]*"|'[^']*'|\S+)""", re.M | re.I)


def files_read(control: ControlStream) -> dict[Path, list[tuple[int, int]]]:
    """Fortran routines, included text and starting ETAs that exist, with the places where they are named."""
    names = [(unquote(match[1]), match.span(1)) for match in _INCLUDE.finditer(control.text)]
    for record in control.find("SUBROUTINES", "ETAS", "PHIS"):
        names += [(option.value, _value_span(control, option)) for option in read_options(record) if option.value]
    files: dict[Path, list[tuple[int, int]]] = {}
    for name, span in names:
        if (path := control.path.parent / name).is_file():
            files.setdefault(path, []).append(span)
    return files


def files_written(control: ControlStream) -> Iterator[str]:
    """The names of the tables."""
    for record in control.find("TABLE"):
        options = read_options(record, valued=["FILE"])
        yield from (PureWindowsPath(each.value).name for each in options if each.name == "FILE" and each.value)


def keep_in_folder(control: ControlStream, stem: str) -> Iterator[Edit]:
    """Edits that make a run read and write in its own folder alone, and name its `.ext` after the control file."""
    for path, spans in files_read(control).items():
        for start, end in spans:
            text = control.text[start:end]
            yield Edit(start, end, text.replace(unquote(text), path.name))
    for record in control.all_records:
        for option in read_options(record, valued=_WRITTEN[record.name]) if record.name in _WRITTEN else ():
            if option.name in _WRITTEN[record.name] and option.value:
                raw_output = (record.name, option.name) == ("ESTIMATION", "FILE")
                name = f"{stem}.ext" if raw_output else PureWindowsPath(option.value).name
                start, end = _value_span(control, option)
                yield Edit(start, end, control.text[start:end].replace(option.value, name))
            elif record.name == "ESTIMATION" and option.name.upper() in ("NOTITLE", "NOLABEL") and option.value:
                yield Edit(*_value_span(control, option), "0")


def _value_span(control: ControlStream, option: Option) -> tuple[int, int]:
    return control.text.rindex(option.value or "", option.start, option.end), option.end
