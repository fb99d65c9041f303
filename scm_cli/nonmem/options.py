"""The `NAME`, `NAME=value` and `NAME(list)` options of a record."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from scm_cli.nonmem.control import ControlStream, Edit, Record, expand

_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
# FORMAT=,1PE13.6 is why a value may start with a comma.
_OPTION = re.compile(
    rf"""(?P<name>{_QUOTED}|\([^)]*\)|[^\s,=(]+)
         (?:\s*=?\s*(?P<list>\([^)]*\)) | \s*=\s*(?P<value>{_QUOTED}|,?[^\s,]*))?""",
    re.VERBOSE,
)
_CONTINUATION = re.compile(r"&(?=\s*$)", re.MULTILINE)


@dataclass(frozen=True)
class Option:
    name: str
    """In full and in upper case if it is one of the known names, else as written."""
    value: str | None
    start: int
    end: int


def read_options(record: Record, flags: Collection[str] = (), valued: Collection[str] = ()) -> list[Option]:
    """The record's options. One of `valued` takes the next word if it has no `=`, as in `MAX 300`."""
    options: list[Option] = []
    for match in _OPTION.finditer(_CONTINUATION.sub(" ", record.content)):
        start, end = record.body_start + match.start(), record.body_start + match.end()
        if options and options[-1].name in valued and options[-1].value is None:
            options[-1] = replace(options[-1], value=unquote(match[0]), end=end)
            continue
        name = expand(match["name"], [*valued, *flags]) or match["name"]
        value = match["list"] or match["value"]
        options.append(Option(name, value and unquote(value), start, end))
    return options


def set_options(control: ControlStream, record: Record, options: list[Option], values: dict[str, object]) -> list[Edit]:
    """Edits that give the record these values, in place where it already has the option."""
    edits = [Edit(old.start, old.end, f"{old.name}={values[old.name]}") for old in options if old.name in values]
    present = {option.name for option in options}
    if added := " ".join(f"{name}={value}" for name, value in values.items() if name not in present):
        # On a line of their own, as NONMEM up to 7.2 reads only 160 characters of a line.
        edits.append(control.insert_lines(record.content_end, [f"  {added}"]))
    return edits


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
