"""The syntax of a `.scm` file: options, then sections of `key=value` lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scm_cli.config.document import MAX_MEGABYTES
from scm_cli.errors import InputError, did_you_mean
from scm_cli.files import read_input

SECTIONS = (
    *("test_relations", "valid_states", "included_relations", "code", "inits", "lower_bounds", "upper_bounds"),
    *("ofv_forward", "ofv_backward", "ofv_change"),
)


class Setting(NamedTuple):
    value: str
    where: str

    @property
    def items(self) -> list[str]:
        """The value as a list. A comma inside parentheses separates nothing."""
        return [item.strip() for item in re.split(r",(?![^(]*\))", self.value) if item.strip()]


@dataclass
class ScmFile:
    options: dict[str, Setting] = field(default_factory=dict)
    sections: dict[str, dict[str, Setting]] = field(default_factory=lambda: {name: {} for name in SECTIONS})
    """Their keys are in upper case, with no blanks."""


def read_scm_file(path: Path) -> ScmFile:
    file, section = ScmFile(), ""
    for number, line in _lines(read_input(path, "the config", MAX_MEGABYTES)):
        where = f"{path}:{number}"
        if header := re.fullmatch(r"\[\s*(\w*)\s*\]\s*([;#].*)?", line):
            section = header[1].lower()
            if section not in SECTIONS:
                advice = did_you_mean(section, SECTIONS) or f"The sections are: {', '.join(SECTIONS)}."
                raise InputError(where, f"unknown section [{header[1]}]", advice)
            continue
        key, equals, value = line.partition("=")
        if not equals:
            raise InputError(where, f"cannot read {line[:60]!r}", "Write key=value, or end the line above with \\.")
        if section != "code":
            value = " ".join(re.split(r";|\s#", part)[0] for part in value.split("\n"))
        key = "".join(key.split())
        settings, key = (file.sections[section], key.upper()) if section else (file.options, key.lower())
        setting = Setting(value.strip(), where)
        if settings.setdefault(key, setting).value != setting.value:
            if section not in ("test_relations", "included_relations"):
                raise InputError(where, f"{key} is given twice, with different values", "Keep one.")
            settings[key] = Setting(f"{settings[key].value},{setting.value}", where)
    return file


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that says something, joined to those that continue it, with the number of the first."""
    pending: list[str] = []
    first = 0
    for number, raw in enumerate([*re.split(r"\r\n|\r|\n", text), ""], 1):
        line = raw.strip()
        if line.startswith((";", "#")) or not (line or pending):
            continue
        first = first if pending else number
        pending.append(line.removesuffix("\\").rstrip())
        if not line.endswith("\\"):
            yield first, "\n".join(pending).strip()
            pending = []
